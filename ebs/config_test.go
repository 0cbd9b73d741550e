package ebs_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"highwater/ebs"
	"highwater/internal/lab/fakeaws"
)

// onNode serves an instance, and points an otherwise empty AWS environment at it.
func onNode(t *testing.T) (r *rig, address string) {
	cloud := fakeaws.New(fakeaws.Options{})
	t.Cleanup(cloud.Close)
	r = &rig{T: t, cloud: cloud, node: cloud.Launch(fakeaws.InstanceSpec{})}
	server := httptest.NewServer(r.node)
	t.Cleanup(server.Close)
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "AWS_") || strings.HasSuffix(strings.ToUpper(name), "_PROXY") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", server.URL)
	t.Setenv("AWS_ENDPOINT_URL", server.URL)
	return r, server.URL
}

func (r *rig) loadClient() *ebs.Client {
	r.Helper()
	cfg, err := ebs.LoadNodeConfig(r.Context())
	r.ok(err)
	return ebs.New(cfg, func(string, ebs.Kind) {})
}

// inNewProcess runs the test again with an empty home, and says whether this is that run.
// Go reads the proxy variables, and the SDK the home folder, once for each process.
func inNewProcess(t *testing.T) bool {
	if os.Getenv("EBS_TEST_CHILD") != "" {
		return true
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = []string{"EBS_TEST_CHILD=1", "AWS_EC2_METADATA_DISABLED=true", "HOME=" + t.TempDir()}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
	return false
}

func TestEC2GoesThroughAProxyAndMetadataDoesNot(t *testing.T) {
	if !inNewProcess(t) {
		return
	}
	r, address := onNode(t)
	var paths sync.Map
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		paths.Store(req.URL.Path, true)
		r.node.ServeHTTP(w, req)
	}))
	defer proxy.Close()
	// Go uses no proxy for 127.0.0.1. This address reaches the same listener.
	address = strings.Replace(address, "127.0.0.1", "0.0.0.0", 1)
	t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", address)
	t.Setenv("AWS_ENDPOINT_URL", address)
	t.Setenv("HTTP_PROXY", proxy.URL)

	_, err := r.loadClient().Attached(t.Context())
	r.ok(err)
	var proxied []any
	for path := range paths.Range {
		proxied = append(proxied, path)
	}
	r.equal(proxied, []any{"/"})
}

func TestKeysInTheHomeFolderAreUsedOnlyIfAskedFor(t *testing.T) {
	if !inNewProcess(t) {
		return
	}
	dir := filepath.Join(os.Getenv("HOME"), ".aws")
	credentials, config := filepath.Join(dir, "credentials"), filepath.Join(dir, "config")
	keys := []byte("[default]\naws_access_key_id = test\naws_secret_access_key = test\n")
	if err := errors.Join(os.Mkdir(dir, 0o700), os.WriteFile(credentials, keys, 0o600), os.WriteFile(config, keys, 0o600)); err != nil {
		t.Fatal(err)
	}
	for variables, want := range map[string]string{
		"":                          "the instance's role",
		"AWS_PROFILE=default":       "keys from " + credentials,
		"AWS_CONFIG_FILE=" + config: "keys from " + config,
		"AWS_SHARED_CREDENTIALS_FILE=" + credentials:        "keys from " + credentials,
		"AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test": "keys from AWS_ACCESS_KEY_ID",
	} {
		r, _ := onNode(t)
		for pair := range strings.FieldsSeq(variables) {
			name, value, _ := strings.Cut(pair, "=")
			t.Setenv(name, value)
		}
		if got, err := r.loadClient().CredentialSource(t.Context()); !strings.HasPrefix(got, want) {
			t.Errorf("with %q: got %q, %v", variables, got, err)
		}
	}
}

// hostRecorder answers every request in memory.
type hostRecorder struct {
	node *fakeaws.Instance
	host string
}

func (h *hostRecorder) Do(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodPost {
		h.host = r.URL.Host
	}
	return h.node.Client().Do(r)
}

func TestFIPSAndIPv6Endpoints(t *testing.T) {
	for variable, want := range map[string]string{
		"AWS_USE_FIPS_ENDPOINT": "ec2-fips.us-east-1.amazonaws.com", "AWS_USE_DUALSTACK_ENDPOINT": "ec2.us-east-1.api.aws",
	} {
		r, _ := onNode(t)
		t.Setenv("AWS_ENDPOINT_URL", "")
		t.Setenv(variable, "true")
		cfg, err := ebs.LoadNodeConfig(t.Context())
		r.ok(err)
		recorder := &hostRecorder{node: r.node}
		cfg.HTTPClient = recorder
		_, err = ebs.New(cfg, func(string, ebs.Kind) {}).Attached(t.Context())
		r.ok(err)
		r.equal(recorder.host, want)
	}
}
