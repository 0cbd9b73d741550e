//go:build engines

package engines

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"k8s.io/client-go/rest"

	"highwater/internal/api"
)

const (
	chart = examples + "helm/highwater"
	// imageUser is the image's user and group.
	imageUser = 65532
)

// container is the image's layers, unpacked.
type container struct {
	root   string
	Config struct {
		Entrypoint, Env []string
		User            string
	}
}

// buildImage packs the built server as make image does, twice.
func buildImage(t *testing.T) []byte {
	var images [2][]byte
	for i := range images {
		file := filepath.Join(t.TempDir(), "image.tar")
		passes(t, "", "go", "-C", examples+"tools", "run", "./image", "1.2.0", "../../LICENSE", file,
			runtime.GOARCH+"="+filepath.Join(os.Getenv("HIGHWATER_LAB_BIN"), "highwater-server"))
		images[i] = must(os.ReadFile(file))
	}
	if !bytes.Equal(images[0], images[1]) {
		t.Error("two builds differ")
	}
	return images[0]
}

func untar(t *testing.T, from io.Reader, dir string) {
	for archive := tar.NewReader(from); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return
		}
		check(t, err)
		path := filepath.Join(dir, header.Name)
		if header.Typeflag == tar.TypeDir {
			check(t, os.Mkdir(path, 0))
		} else {
			check(t, os.WriteFile(path, must(io.ReadAll(archive)), 0))
		}
		check(t, os.Chmod(path, header.FileInfo().Mode()))
		if os.Getuid() == 0 {
			check(t, os.Chown(path, header.Uid, header.Gid))
		}
	}
}

func unpack(t *testing.T, image []byte) *container {
	c, dir := &container{root: t.TempDir()}, t.TempDir()
	check(t, os.Chmod(c.root, 0o755))
	untar(t, bytes.NewReader(image), dir)
	type link struct{ Digest string }
	blob := func(l link) []byte {
		return must(os.ReadFile(filepath.Join(dir, "blobs", strings.Replace(l.Digest, ":", "/", 1))))
	}
	var found struct {
		Manifests, Layers []link
		Config            link
	}
	check(t, json.Unmarshal(must(os.ReadFile(filepath.Join(dir, "index.json"))), &found))
	for range 2 { // the tag leads to the platforms, and a platform to its image
		check(t, json.Unmarshal(blob(found.Manifests[0]), &found))
	}
	check(t, json.Unmarshal(blob(found.Config), c))
	for _, layer := range found.Layers {
		untar(t, must(gzip.NewReader(bytes.NewReader(blob(layer)))), c.root)
	}
	return c
}

func (c *container) mount(t *testing.T, dir string, files map[string][]byte) {
	check(t, os.MkdirAll(filepath.Join(c.root, dir), 0o755))
	for name, content := range files {
		check(t, os.WriteFile(filepath.Join(c.root, dir, name), content, 0o644))
	}
}

// command runs the entrypoint as the image's user, with no file in sight but the image's and those mounted.
func (c *container) command(args ...string) *exec.Cmd {
	cmd := &exec.Cmd{Path: c.Config.Entrypoint[0], Args: append(c.Config.Entrypoint, args...), Dir: "/"}
	cmd.Env = append([]string{"AWS_EC2_METADATA_DISABLED=true"}, c.Config.Env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: c.root, Credential: &syscall.Credential{Uid: imageUser, Gid: imageUser}}
	if a := cmd.SysProcAttr; os.Getuid() != 0 {
		a.Cloneflags, a.Credential = syscall.CLONE_NEWUSER, nil
		a.UidMappings = []syscall.SysProcIDMap{{ContainerID: imageUser, HostID: os.Getuid(), Size: 1}}
		a.GidMappings = []syscall.SysProcIDMap{{ContainerID: imageUser, HostID: os.Getgid(), Size: 1}}
	}
	return cmd
}

type probe struct{ HTTPGet struct{ Path, Scheme string } }

// serverPod is what the kubelet needs of the chart's pod.
type serverPod struct {
	ServiceAccountName string
	Volumes            []struct {
		Name   string
		Secret struct{ SecretName string }
	}
	Containers []struct {
		VolumeMounts                                []struct{ Name, MountPath string }
		StartupProbe, LivenessProbe, ReadinessProbe probe
	}
}

func (c *cluster) secret(name string) map[string][]byte {
	var secret struct{ Data map[string][]byte }
	check(c.t, c.call(http.MethodGet, "/api/v1/namespaces/highwater/secrets/"+name, "", &secret))
	return secret.Data
}

// runServer does the kubelet's work for the chart's pod. Only the address that it listens on is the lab's.
func (c *cluster) runServer(t *testing.T, image *container) (s *server, accountToken string) {
	var pods struct{ Items []struct{ Spec serverPod } }
	await(t, "a pod that the restricted security standard admits", func() bool {
		check(t, c.call(http.MethodGet, "/api/v1/namespaces/highwater/pods", "", &pods))
		return len(pods.Items) == 1
	})
	spec := pods.Items[0].Spec
	for _, volume := range spec.Volumes {
		for _, mount := range spec.Containers[0].VolumeMounts {
			if mount.Name == volume.Name && volume.Secret.SecretName != "" {
				image.mount(t, mount.MountPath, c.secret(volume.Secret.SecretName))
			}
		}
	}
	accountToken = c.tokenOf("highwater", spec.ServiceAccountName)
	image.mount(t, "/var/run/secrets/kubernetes.io/serviceaccount",
		map[string][]byte{"token": []byte(accountToken), "ca.crt": must(os.ReadFile(filepath.Join(c.dir, "certs/apiserver.crt")))})
	address := "127.0.0.1:" + freePort()
	cmd := image.command("--listen", address)
	cmd.Env = append(cmd.Env, "KUBERNETES_SERVICE_HOST=127.0.0.1", "KUBERNETES_SERVICE_PORT="+c.url[strings.LastIndex(c.url, ":")+1:])
	supervise(t, t.TempDir(), cmd)

	ca := write(t.TempDir(), "highwater.crt", string(c.secret("highwater-tls")["tls.crt"]))
	client := must(rest.HTTPClientFor(&rest.Config{TLSClientConfig: rest.TLSClientConfig{CAFile: ca}}))
	for _, p := range []probe{spec.Containers[0].StartupProbe, spec.Containers[0].LivenessProbe, spec.Containers[0].ReadinessProbe} {
		await(t, "the probe of "+p.HTTPGet.Path, func() bool {
			response, err := client.Get(strings.ToLower(p.HTTPGet.Scheme) + "://" + address + p.HTTPGet.Path)
			return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
		})
	}
	token, err := image.command("token", "create", "--role", "admin", "--name", "ana").Output()
	check(t, err)
	at, secret := api.Address{URL: "https://" + address, CAFile: ca}, strings.TrimSpace(string(token))
	return &server{
		api: must(api.NewServer(at, secret)), flags: []string{"--ca-file", ca},
		env: []string{"HIGHWATER_SERVER=" + at.URL, "HIGHWATER_TOKEN=" + secret},
	}, accountToken
}

func TestChartAndImage(t *testing.T) {
	t.Parallel()
	c, image := newCluster(t), unpack(t, buildImage(t))
	roots := must(os.ReadFile(filepath.Join(image.root, "etc/ssl/certs/ca-certificates.crt")))
	if !x509.NewCertPool().AppendCertsFromPEM(roots) || bytes.Count(roots, []byte("BEGIN")) < 50 ||
		image.Config.User != fmt.Sprint(imageUser, ":", imageUser) {
		t.Errorf("it has %d bytes of roots, and the user %q", len(roots), image.Config.User)
	}
	check(t, c.upgradeTrino("--set", "server.workers=1"))
	c.create(shipped("trino-workers.yaml")[1])
	check(t, c.call(http.MethodPost, "/api/v1/namespaces",
		"metadata: {name: highwater, labels: {pod-security.kubernetes.io/enforce: restricted}}", nil))
	// Nothing answers as the source, and the minimum is kept all the same.
	values := write(t.TempDir(), "values.yaml", fmt.Sprintf(`
image: registry.example.com/highwater-server:1.2.0
settings:
  warehouses:
    - {name: bi, size: 2, min_groups: 2, suspend: 0, interval: 200ms, source: {trino: {url: "http://127.0.0.1:%s"}},
       target: {kubernetes: {namespace: trino, deployment: trino-worker}}}
    - {name: sets, size: 3, max_groups: 1, suspend: 0, interval: 200ms, source: {trino: {url: "http://127.0.0.1:%[1]s"}},
       target: {kubernetes: {namespace: trino, executors: "trino-worker-{group}"}}}
`, freePort()))
	install := func(flags ...string) (string, error) {
		return c.helm(append([]string{"upgrade", "--install", "highwater", chart, "--namespace", "highwater", "-f", values}, flags...)...)
	}
	must(c.helm("lint", "--strict", chart, "-f", values))
	if notes := must(install()); !strings.Contains(notes, "exec deployment/highwater -- highwater-server token create --role admin") {
		t.Errorf("the notes are %s", notes)
	}
	s, account := c.runServer(t, image)

	await(t, "both warehouses to be scaled", func() bool {
		workers, _ := c.scale(trinoWorkers)
		set, _ := c.scale(sets + "trino-worker-0")
		return workers == 4 && set == 3
	})
	s.shows(t, "two starting groups", func(w api.Warehouse) bool { return w.Groups.Starting == 2 })
	suspend := exec.Command(filepath.Join(os.Getenv("HIGHWATER_LAB_BIN"), "agentctl"), "warehouse", "suspend", "bi")
	suspend.Args, suspend.Env = append(suspend.Args, s.flags...), s.env
	if out, err := suspend.CombinedOutput(); err != nil {
		t.Fatalf("agentctl: %s", out)
	}
	await(t, "the Deployment at zero", func() bool { n, _ := c.scale(trinoWorkers); return n == 0 })
	c.forbids(t, account, "PATCH "+deployments+"trino-coordinator", "DELETE "+trinoWorkers, "PATCH "+sets+"trino-worker-0",
		"PATCH "+sets+"other/scale", "POST "+core+"pods", "POST "+core+"pods/any/exec", "GET "+core+"secrets",
		"GET /api/v1/namespaces/highwater/secrets", "GET /api/v1/namespaces/highwater/pods", "GET /api/v1/nodes")

	for flag, why := range map[string]string{
		"image=": "image is missing", "replicas=2": "cannot share SQLite", "settings.listen=:80": "settings.listen is set by the chart",
	} {
		_, err := install("--set", flag)
		refuses(t, err, why)
	}
	certificate := c.secret("highwater-tls")["tls.crt"]
	must(install("--set", "replicas=2,databaseSecret=database,secrets={slack}"))
	if !bytes.Equal(certificate, c.secret("highwater-tls")["tls.crt"]) {
		t.Error("an upgrade replaced the certificate")
	}
	must(install("--set", "tls.proxy=true"))
	image.mount(t, "/etc/highwater", c.secret("highwater"))
	if out, err := image.command("check", "/etc/highwater/server.yaml").CombinedOutput(); err != nil {
		t.Errorf("behind a proxy: %s", out)
	}
	must(c.helm("uninstall", "highwater", "--namespace", "highwater"))
	var claim struct {
		Metadata struct{ DeletionTimestamp string }
	}
	if err := c.call(http.MethodGet, "/api/v1/namespaces/highwater/persistentvolumeclaims/highwater", "", &claim); err != nil ||
		claim.Metadata.DeletionTimestamp != "" {
		t.Errorf("the database's volume did not outlast the release: %v", err)
	}
}
