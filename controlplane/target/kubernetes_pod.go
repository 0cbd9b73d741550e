package target

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"highwater/internal/warehouse"
)

// kubernetesDrains on a pod is its author's word that the preStop hook waits for the pod's work. Many hooks only sleep.
const kubernetesDrains = "highwater/prestop-drains"

type kubernetesPod struct {
	Metadata kubernetesMeta
	Spec     struct {
		Subdomain, NodeName           string
		TerminationGracePeriodSeconds int64
		Containers                    []struct {
			Lifecycle struct{ PreStop *kubernetesHook }
		}
	}
	Status struct {
		Phase                                    string
		PodIPs                                   []struct{ IP string }
		Conditions                               []struct{ Type, Status, Message string }
		InitContainerStatuses, ContainerStatuses []struct {
			State struct {
				Waiting struct{ Reason, Message string }
			}
		}
	}
}

type kubernetesHook struct{ Exec struct{ Command []string } }

// ownedBy knows a Deployment's pods by their ReplicaSet's name, which ends in the hash of their template.
func (p kubernetesPod) ownedBy(kind, name string) bool {
	if kind == "Deployment" {
		kind, name = "ReplicaSet", name+"-"+p.revision()
	}
	return slices.Contains(p.Metadata.OwnerReferences, struct{ Kind, Name string }{kind, name})
}

func (p kubernetesPod) revision() string { return p.Metadata.Labels["pod-template-hash"] }

func (p kubernetesPod) ending() bool { return !p.Metadata.DeletionTimestamp.IsZero() }

// ready is false of a pod that is ending, though it still passes its probe.
func (p kubernetesPod) ready() bool {
	for _, c := range p.Status.Conditions {
		if c.Type == "Ready" {
			return c.Status == "True" && !p.ending()
		}
	}
	return false
}

// running is true if a process of the pod may have work, whether it is ready or not.
func (p kubernetesPod) running() bool {
	for _, c := range p.Status.ContainerStatuses {
		if c.State.Waiting.Reason == "" {
			return true
		}
	}
	return len(p.Status.ContainerStatuses) == 0 && p.Status.Phase != "Pending"
}

// preStop is the text of the pod's hooks.
func (p kubernetesPod) preStop() (script string, hooked bool) {
	for _, c := range p.Spec.Containers {
		if hook := c.Lifecycle.PreStop; hook != nil {
			script, hooked = script+strings.Join(hook.Exec.Command, " "), true
		}
	}
	return script, hooked
}

// chartHook recognises worker.gracefulShutdown of trinodb/charts, which asks once for a shutdown and then waits for
// the process. Its first releases did not wait, so SIGTERM followed at once (trinodb/charts 308).
func (p kubernetesPod) chartHook() bool {
	script, _ := p.preStop()
	return strings.Contains(script, `"SHUTTING_DOWN"`) && strings.Contains(script, "tail --pid=1 ")
}

// graceful says whether a pod outlives its queries when it is deleted, and why not if it claims to.
func (p kubernetesPod) graceful(longestQuery time.Duration) (ok bool, whyNot string) {
	_, hooked := p.preStop()
	switch grace := p.Spec.TerminationGracePeriodSeconds; {
	case !strings.EqualFold(p.Metadata.Annotations[kubernetesDrains], "true") && !p.chartHook():
		return false, ""
	case !hooked:
		return false, "its pods are marked " + kubernetesDrains + ", but have no preStop hook"
	case float64(grace) < longestQuery.Seconds():
		return false, fmt.Sprintf("its preStop hook is not relied on: terminationGracePeriodSeconds is %d, and longest_query is %s",
			grace, longestQuery)
	}
	return true, ""
}

func (p kubernetesPod) member(coordinator bool) warehouse.Member {
	m := warehouse.Member{Name: p.Metadata.Name, Coordinator: coordinator, Ready: p.ready()}
	for _, address := range p.Status.PodIPs {
		m.Hosts = append(m.Hosts, address.IP)
	}
	if len(m.Hosts) > 0 {
		m.Hosts = append(m.Hosts, m.Name)
		if p.Spec.Subdomain != "" {
			service := m.Name + "." + p.Spec.Subdomain + "." + p.Metadata.Namespace + ".svc"
			m.Hosts = append(m.Hosts, service, service+".cluster.local")
		}
		if p.Spec.NodeName != "" { // which leads to the node's disks
			m.Hosts = append(m.Hosts, p.Spec.NodeName)
		}
	}
	return m
}

func (p kubernetesPod) trouble() string {
	if end := p.Metadata.DeletionTimestamp; !end.IsZero() {
		return fmt.Sprintf("pod %s is ending, and Kubernetes kills it at %s", p.Metadata.Name, end.UTC().Format(time.RFC3339))
	}
	for _, c := range p.Status.Conditions {
		if c.Type == "PodScheduled" && c.Status == "False" {
			return fmt.Sprintf("pod %s has no node: %.300s", p.Metadata.Name, c.Message)
		}
	}
	for _, c := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		if w := c.State.Waiting; w.Reason != "" && w.Reason != "ContainerCreating" && w.Reason != "PodInitializing" {
			return strings.TrimSuffix(fmt.Sprintf("pod %s is in %s: %.300s", p.Metadata.Name, w.Reason, w.Message), ": ")
		}
	}
	return ""
}
