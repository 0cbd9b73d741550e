//go:build engines

package engines

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"
	"k8s.io/client-go/rest"
)

const (
	core        = "/api/v1/namespaces/trino/"
	sets        = "/apis/apps/v1/namespaces/trino/statefulsets/"
	deployments = "/apis/apps/v1/namespaces/trino/deployments/"
)

// cluster is a real control plane, with the namespace trino in it. It has no nodes.
type cluster struct {
	t           *testing.T
	dir, url    string
	http        *http.Client
	controllers *process
	// token is of the service account that the test has chosen, and kubeconfig is a file that uses it.
	admin, token, kubeconfig string
}

func newCluster(t *testing.T) *cluster {
	port, etcd, peer := freePort(), "http://127.0.0.1:"+freePort(), "http://127.0.0.1:"+freePort()
	c := &cluster{t: t, dir: t.TempDir(), url: "https://127.0.0.1:" + port, admin: rand.Text()}
	key := must(x509.MarshalECPrivateKey(must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))))
	write(c.dir, "accounts.key", string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: key})))
	write(c.dir, "tokens.csv", c.admin+",admin,admin,system:masters\n")
	launch(t, c.dir, nil, installed(t, "kubernetes/bin/etcd"), "--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer)
	launch(t, c.dir, nil, installed(t, "kubernetes/bin/kube-apiserver"), "--etcd-servers="+etcd, "--bind-address=127.0.0.1",
		"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--secure-port="+port, "--cert-dir=certs",
		"--token-auth-file=tokens.csv", "--authorization-mode=RBAC", "--service-account-issuer="+c.url,
		"--service-account-key-file=accounts.key", "--service-account-signing-key-file=accounts.key",
		"--service-cluster-ip-range=10.0.0.0/24", "--disable-admission-plugins=ServiceAccount")
	await(t, "kube-apiserver", func() bool {
		ca, err := os.ReadFile(filepath.Join(c.dir, "certs/apiserver.crt"))
		if err == nil {
			c.http, err = rest.HTTPClientFor(&rest.Config{Host: c.url, Timeout: time.Minute, TLSClientConfig: rest.TLSClientConfig{CAData: ca}})
		}
		return err == nil && c.call(http.MethodGet, "/readyz", "", nil) == nil
	})
	c.controllers = launch(t, c.dir, nil, installed(t, "kubernetes/bin/kube-controller-manager"), "--kubeconfig="+c.config("admin", c.admin),
		"--controllers=statefulset,deployment,replicaset", "--leader-elect=false", "--secure-port=0")
	check(t, c.call(http.MethodPost, "/api/v1/namespaces", "metadata: {name: trino}", nil))
	return c
}

// useAccount loads a shipped Role, and acts as its service account from then on.
func (c *cluster) useAccount(file, name string) {
	for _, document := range shipped(file) {
		c.create(document)
	}
	c.token = c.tokenOf("trino", name)
	c.kubeconfig = c.config(name, c.token)
	await(c.t, "the Role to take effect", func() bool { _, err := c.as(c.token, http.MethodGet, core+"pods", "", nil); return err == nil })
}

func (c *cluster) tokenOf(namespace, account string) string {
	var request struct{ Status struct{ Token string } }
	check(c.t, c.call(http.MethodPost, "/api/v1/namespaces/"+namespace+"/serviceaccounts/"+account+"/token", "spec: {}", &request))
	return request.Status.Token
}

// forbids checks requests, each a method and a path.
func (c *cluster) forbids(t *testing.T, token string, requests ...string) {
	t.Helper()
	for _, request := range requests {
		method, path, _ := strings.Cut(request, " ")
		if status, _ := c.as(token, method, path, "{}", nil); status != http.StatusForbidden {
			t.Errorf("%s gave %d", request, status)
		}
	}
}

// helm acts as the cluster's administrator.
func (c *cluster) helm(args ...string) (string, error) {
	cmd := exec.Command(installed(c.t, "helm/bin/helm"), args...)
	cmd.Env = []string{"HOME=" + c.dir, "KUBECONFIG=" + filepath.Join(c.dir, "admin.yaml")}
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("helm %s: %w: %s", args[0], err, out)
	}
	return string(out), err
}

// upgradeTrino installs or upgrades the stand-in for Trino's chart, with the shipped values.
func (c *cluster) upgradeTrino(flags ...string) error {
	_, err := c.helm(append([]string{
		"upgrade", "--install", "trino", "testdata/trino", "--namespace", "trino", "-f", examples + "kubernetes/trino-values.yaml",
	}, flags...)...)
	return err
}

func (c *cluster) pods() []pod {
	var list struct{ Items []pod }
	must(0, c.call(http.MethodGet, core+"pods", "", &list))
	return list.Items
}

func shipped(name string) []string {
	return strings.Split(string(must(os.ReadFile("../../../packaging/kubernetes/"+name))), "\n---\n")
}

func (c *cluster) config(name, token string) string {
	return write(c.dir, name+".yaml", fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: lab,
  clusters: [{name: lab, cluster: {server: %q, certificate-authority: certs/apiserver.crt}}],
  users: [{name: lab, user: {token: %q}}], contexts: [{name: lab, context: {cluster: lab, user: lab}}]}`, c.url, token))
}

func (c *cluster) create(document string) {
	c.t.Helper()
	var head struct {
		Version string `yaml:"apiVersion"`
		Kind    string
	}
	check(c.t, yaml.Unmarshal([]byte(document), &head))
	root := "/apis/"
	if head.Version == "v1" {
		root = "/api/"
	}
	check(c.t,
		c.call(http.MethodPost, root+head.Version+"/namespaces/trino/"+strings.ToLower(head.Kind)+"s?fieldValidation=Strict", document, nil))
}

// call acts as the cluster's administrator. A PATCH takes JSON, and the rest YAML.
func (c *cluster) call(method, path, body string, into any) error {
	_, err := c.as(c.admin, method, path, body, into)
	return err
}

func (c *cluster) as(token, method, path, body string, into any) (int, error) {
	request := must(http.NewRequest(method, c.url+path, strings.NewReader(body)))
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("Content-Type", "application/yaml")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := c.http.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	switch {
	case response.StatusCode/100 != 2:
		err = fmt.Errorf("%s %s: %s", method, path, answer)
	case err == nil && into != nil:
		err = json.Unmarshal(answer, into)
	}
	return response.StatusCode, err
}

// scale gives a workload's count, and how often that has been changed.
func (c *cluster) scale(path string) (replicas, changes int) {
	var set struct {
		Metadata struct{ Generation int }
		Spec     struct{ Replicas int }
	}
	must(0, c.call(http.MethodGet, path, "", &set))
	return set.Spec.Replicas, set.Metadata.Generation - 1
}

// schedule gives a pod a node, without which it would be deleted at once, and an address.
func (c *cluster) schedule(name, address string) error {
	if err := c.call(http.MethodPost, core+"pods/"+name+"/binding",
		fmt.Sprintf("{metadata: {name: %s}, target: {name: node-%[1]s}}", name), nil); err != nil {
		return err
	}
	return c.call(http.MethodPatch, core+"pods/"+name+"/status",
		fmt.Sprintf(`{"status":{"phase":"Running","podIP":%q,"podIPs":[{"ip":%[1]q}]}}`, address), nil)
}

func (c *cluster) setReady(name string, ready bool) error {
	status := map[bool]string{true: "True", false: "False"}[ready]
	return c.call(http.MethodPatch, core+"pods/"+name+"/status", `{"status":{"conditions":[{"type":"Ready","status":"`+status+`"}]}}`, nil)
}

// finish says that a deleted pod's processes have ended.
func (c *cluster) finish(name string) error {
	return c.call(http.MethodDelete, core+"pods/"+name+"?gracePeriodSeconds=0", "", nil)
}
