//go:build engines

package engines

import (
	"context"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

type pod struct {
	Metadata struct {
		Name, UID, DeletionTimestamp string
		Annotations                  map[string]string
	}
	Spec struct {
		TerminationGracePeriodSeconds int
		Volumes                       []struct{ ConfigMap struct{ Name string } }
		Containers                    []struct {
			Lifecycle struct {
				PreStop struct{ Exec struct{ Command []string } }
			}
		}
	}
	Status struct{ PodIP string }
}

// kubelet runs a real Trino worker for each pod, on a loopback address of its own. The files and the hook are the pod's.
// Only /etc/trino, localhost, the readiness probe and the properties in trino.launch are the lab's.
type kubelet struct {
	t       *testing.T
	cluster *cluster
	trino   *trino
	dir     string
	// port is every worker's.
	port string

	mu      sync.Mutex
	workers map[string][]*process // by pod name, with each restart
}

func newKubelet(t *testing.T, c *cluster, engine *trino, port string) *kubelet {
	k := &kubelet{t: t, cluster: c, trino: engine, dir: t.TempDir(), port: port, workers: map[string][]*process{}}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		deleted := map[string]context.CancelFunc{}
		for ; t.Context().Err() == nil; time.Sleep(250 * time.Millisecond) {
			var list struct{ Items []pod }
			k.report(c.call(http.MethodGet, core+"pods", "", &list))
			for _, p := range list.Items {
				if deleted[p.Metadata.UID] == nil {
					wanted, cancel := context.WithCancel(t.Context())
					deleted[p.Metadata.UID] = cancel
					address := fmt.Sprintf("127.0.1.%d", len(deleted))
					running.Go(func() { k.run(wanted, p, address) })
				}
				if p.Metadata.DeletionTimestamp != "" {
					deleted[p.Metadata.UID]()
				}
			}
		}
	})
	return k
}

func (k *kubelet) report(err error) {
	if err != nil && k.t.Context().Err() == nil {
		k.t.Errorf("kubelet: %v", err)
	}
}

// runs lists a pod's processes, oldest first.
func (k *kubelet) runs(name string) []*process {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.workers[name]
}

func (k *kubelet) run(wanted context.Context, p pod, address string) {
	name, dir := p.Metadata.Name, filepath.Join(k.dir, p.Metadata.Name)
	inPod := strings.NewReplacer("/etc/trino/", dir+"/etc/", "localhost", address)
	var config struct{ Data map[string]string }
	k.report(k.cluster.call(http.MethodGet, core+"configmaps/"+p.Spec.Volumes[0].ConfigMap.Name, "", &config))
	config.Data["node.properties"] += fmt.Sprintf("\nnode.id=%s\nnode.internal-address=%s", name, address)
	for file, text := range config.Data {
		write(dir, "etc/"+file, inPod.Replace(text))
	}
	k.report(k.cluster.schedule(name, address))
	var worker *process
	for ready := false; worker == nil || wanted.Err() == nil; time.Sleep(500 * time.Millisecond) {
		if worker == nil || !worker.alive() {
			worker, ready = k.trino.launch(dir, address), false
			k.mu.Lock()
			k.workers[name] = append(k.workers[name], worker)
			k.mu.Unlock()
			k.report(k.cluster.setReady(name, false))
		}
		if !ready && k.trino.says("http://"+address+":"+k.port+"/v1/info", `"starting":false`) {
			ready = true
			k.report(k.cluster.setReady(name, true))
		}
	}
	grace, cancel := context.WithTimeout(k.t.Context(), time.Duration(p.Spec.TerminationGracePeriodSeconds)*time.Second)
	defer cancel()
	hook := p.Spec.Containers[0].Lifecycle.PreStop.Exec.Command
	for i, word := range hook {
		hook[i] = inPod.Replace(word)
	}
	k.report(exec.CommandContext(grace, hook[0], hook[1:]...).Run())
	_ = worker.cmd.Process.Signal(syscall.SIGTERM) // it may have ended
	select {
	case <-worker.ended:
		k.report(k.cluster.finish(name))
	case <-grace.Done():
		worker.kill()
	}
}
