package enrol_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/rs/zerolog"

	agentsettings "highwater/agent/settings"
	"highwater/agent/uplink"
	"highwater/controlplane/server"
	"highwater/controlplane/settings"
	"highwater/controlplane/store"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
)

const (
	roles = `
    - {role: "arn:aws:iam::123456789012:role/fleet/Highwater-Node", clusters: etl}
    - {role: "arn:aws:iam::123456789012:role/shared", clusters: [etl, web]}
    - {role: "arn:aws:iam::123456789012:role/emr-*", clusters: "*"}
    - {role: "arn:aws:iam::210987654321:role/partner", clusters: web}`
	patience = 2 * time.Minute
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// rig is two replicas of the real server, which take turns behind one address, and the stand-in as their STS.
type rig struct {
	*testing.T
	cloud    *fakeaws.Cloud
	url, sts string
	replicas [2]*server.Server
	store    *store.Store
	admin    *api.Server
	// asked counts the requests to STS. inPlaceOfSTS, if set, answers them.
	asked        atomic.Int32
	inPlaceOfSTS atomic.Pointer[http.HandlerFunc]
	// loseReplies is how many replies to enrolments are yet to be lost.
	loseReplies atomic.Int32
}

func newRig(t *testing.T, database string) *rig {
	r, dir := &rig{T: t, cloud: fakeaws.New(fakeaws.Options{})}, t.TempDir()
	t.Cleanup(r.cloud.Close)
	r.sts = r.serve(func(w http.ResponseWriter, req *http.Request) {
		if r.asked.Add(1); r.inPlaceOfSTS.Load() != nil {
			(*r.inPlaceOfSTS.Load())(w, req)
			return
		}
		r.cloud.ServeHTTP(w, req)
	})
	r.url = r.serve(r.balancer())
	certificate := filepath.Join(dir, "aws.pem")
	r.ok(os.WriteFile(certificate, r.cloud.IdentityCertificate(), 0o600))
	s := must(settings.Parse(fmt.Appendf(nil, "{listen: '127.0.0.1:0', public_url: %q, data_dir: %q}", r.url, dir)))
	s.Database, s.Enrolment = database, must(settings.Parse(fmt.Appendf(nil,
		"public_url: %s\nenrolment:\n  sts_endpoint: %s\n  certificate_file: %s\n  roles:%s", r.url, r.sts, certificate, roles))).Enrolment
	for i := range r.replicas {
		r.replicas[i] = must(server.Start(t.Context(), server.Options{Settings: s, Log: zerolog.Nop()}))
		t.Cleanup(func() { r.ok(r.replicas[i].Wait()) })
	}
	r.store = must(server.OpenStore(t.Context(), s))
	t.Cleanup(func() { r.ok(r.store.Close()) })
	r.admin = must(api.NewServer(api.Address{URL: r.url}, r.token(api.RoleAdmin)))
	return r
}

func (r *rig) balancer() http.HandlerFunc {
	var turn atomic.Int32
	return (&httputil.ReverseProxy{
		Transport: &http.Transport{DisableKeepAlives: true},
		Rewrite:   func(p *httputil.ProxyRequest) { p.SetURL(must(url.Parse(r.replicas[turn.Add(1)%2].URL()))) },
		ModifyResponse: func(resp *http.Response) error {
			if strings.Contains(resp.Request.URL.Path, "/enrolments") && r.loseReplies.Add(-1) >= 0 {
				return io.EOF
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}).ServeHTTP
}

func (r *rig) serve(handler http.HandlerFunc) string {
	s := httptest.NewServer(handler)
	r.Cleanup(s.Close)
	return s.URL
}

// elsewhere is an address that nobody may call.
func (r *rig) elsewhere() string {
	return r.serve(func(_ http.ResponseWriter, req *http.Request) { r.Errorf("another address got %s", req.URL) })
}

func (r *rig) ok(err error) {
	if r.Helper(); err != nil {
		r.Fatal(err)
	}
}

func (r *rig) token(role api.Role) string {
	return must(r.replicas[0].CreateToken(r.Context(), api.TokenRequest{Name: "test", Role: role})).Secret
}

func (r *rig) eventually(what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("never: %s", what)
		}
	}
}

// node is the real uplink and SDK on an instance. It plays the agent and its storage.
type node struct {
	*rig
	id       string
	aws      aws.Config
	settings agentsettings.Server
	// alter, if set, changes each proof.
	alter func(request, document *string)
	// signing is the headers of the latest proof.
	signing map[string]string
	stop    func()

	mu        sync.Mutex
	stored    []byte
	condition api.Condition
}

func (r *rig) launch(spec fakeaws.InstanceSpec) *node {
	in := r.cloud.Launch(spec)
	n := &node{rig: r, id: in.ID, settings: agentsettings.Server{Address: api.Address{URL: r.url}}}
	n.aws = aws.Config{HTTPClient: in.Client(), BaseEndpoint: &r.sts} // its client is in memory, whatever the address
	n.aws.Credentials = aws.NewCredentialsCache(ec2rolecreds.New(func(o *ec2rolecreds.Options) { o.Client = imds.NewFromConfig(n.aws) }))
	return n
}

// assume has the node sign as a session of its own choosing.
func (n *node) assume(account, role, session string) {
	s := n.cloud.AssumeRole(account, role, session)
	n.aws.Credentials = aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
		return aws.Credentials{AccessKeyID: s.AccessKey, SecretAccessKey: s.SecretKey, SessionToken: s.Token}, nil
	})
}

func (n *node) prove(ctx context.Context, headers map[string]string) (request, document string, err error) {
	n.signing = headers
	if request, document, err = ebs.New(n.aws, nil).ProveIdentity(ctx, headers); n.alter != nil && err == nil {
		n.alter(&request, &document)
	}
	return request, document, err
}

// enrolment is what the node would send to a server.
func (n *node) enrolment(server string) api.Enrolment {
	e := api.Enrolment{Name: n.id, Instance: n.id, Secret: rand.Text(), Proof: &api.RoleProof{Server: server, Nonce: rand.Text()}}
	var err error
	e.Proof.Request, e.Proof.Document, err = n.prove(n.Context(), e.SignedHeaders())
	n.ok(err)
	return e
}

func (n *node) start() *node {
	client, u := must(api.NewServer(n.settings.Address, "")), must(uplink.New(n, n))
	link := uplink.Link{Server: n.settings, As: func(token string) uplink.Server { return client.As(token) }, Prove: n.prove}
	ctx, cancel := context.WithCancel(n.Context())
	var running sync.WaitGroup
	running.Go(func() { u.Run(ctx, link) })
	n.stop = func() { cancel(); running.Wait(); client.Close() }
	n.Cleanup(n.stop)
	return n
}

func (n *node) locked() func() {
	n.mu.Lock()
	return n.mu.Unlock
}

func (n *node) Load() ([]byte, error)      { defer n.locked()(); return n.stored, nil }
func (n *node) Save(doc []byte) error      { defer n.locked()(); n.stored = bytes.Clone(doc); return nil }
func (n *node) History(string) []api.Event { return nil }
func (n *node) News() <-chan struct{}      { return nil }

func (n *node) Status() api.Status {
	return api.Status{
		Instance: api.Instance{ID: n.id}, Mounts: []api.Mount{{Path: "/data", Usage: &api.Usage{Size: api.TiB, Used: api.GiB}}},
	}
}

func (n *node) Do(context.Context, api.Command, func(string)) (api.Result, error) {
	return api.Result{}, nil
}

func (n *node) NoteServer(name, cause, cure string) {
	defer n.locked()()
	n.condition = api.Condition{Name: name, Cause: cause, Cure: cure}
}

func (n *node) noted() api.Condition { defer n.locked()(); return n.condition }

// onServer is the node of this instance, or nil.
func (n *node) onServer() *store.Node {
	for _, found := range must(n.store.Feed().Next(n.Context())).Changed {
		if found.Instance == n.id {
			return found
		}
	}
	return nil
}

// reportsIn waits until the server has the node's state, in a cluster.
func (n *node) reportsIn(cluster string) (found *store.Node) {
	n.Helper()
	n.eventually("a report", func() bool {
		found = n.onServer()
		return found != nil && found.Digest != "" && n.noted().Name == ""
	})
	if got := must(n.admin.Node(n.Context(), found.ID)).Node.Cluster; got != cluster {
		n.Errorf("the node is in the cluster %q, want %q", got, cluster)
	}
	return found
}

// refused waits for the node's condition, and stops the node.
func (n *node) refused(cause, cure string) {
	n.Helper()
	var c api.Condition
	n.eventually("a condition for "+cause, func() bool { c = n.noted(); return c.Name != "" })
	n.stop()
	if c.Name != "not-enrolled" || !strings.Contains(c.Cause, cause) || !strings.Contains(c.Cure, cure) ||
		strings.Contains(c.Cause, "X-Amz") {
		n.Errorf("got %+v, want the cause %q and the cure %q", c, cause, cure)
	}
}

func (*node) PolicyDigest() string    { return "" }
func (*node) TakePolicy(api.Ack) bool { return false }
