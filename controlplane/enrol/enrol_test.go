package enrol_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"highwater/controlplane/store"
	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
)

func TestMain(m *testing.M) {
	os.Unsetenv("AWS_EC2_METADATA_DISABLED") // every node's metadata is the stand-in, in memory
	m.Run()
}

func TestSQLite(t *testing.T) { suite(t, func(*testing.T) string { return "" }) }

func suite(t *testing.T, database func(*testing.T) string) {
	for name, test := range map[string]func(*rig){
		"enrols": enrols, "clusters": clusters, "refusals": refusals, "other server": otherServer, "once": once,
		"credential stays": credentialStays, "tokens": tokens, "whole fleet": wholeFleet, "bad STS": badSTS,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newRig(t, database(t)))
		})
	}
}

func (r *rig) sendFails(e api.Enrolment, status int, phrase string) {
	r.Helper()
	if err := r.admin.As("").Enrol(r.Context(), e); api.StatusOf(err) != status || !strings.Contains(err.Error(), phrase) {
		r.Errorf("got %v, want %d and %q", err, status, phrase)
	}
}

func enrols(r *rig) {
	r.loseReplies.Store(1)
	n := r.launch(fakeaws.InstanceSpec{}).start()
	n.reportsIn("etl")
	if asked := r.asked.Load(); asked != 2 {
		r.Errorf("STS was asked %d times, want once before the lost reply and once after", asked)
	}
	entries := slices.DeleteFunc(must(r.store.AuditLog(r.Context(), "", 0)).Entries,
		func(e api.AuditEntry) bool { return e.Action != "enrol node" })
	if len(entries) != 1 || entries[0].Actor != "arn:aws:iam::123456789012:role/highwater-node" ||
		entries[0].Detail != n.id+" in the cluster etl" {
		r.Errorf("the audit log has %+v", entries)
	}
}

func clusters(r *rig) {
	for _, c := range []struct{ role, asks, gets string }{
		{"", "web", "etl"}, {"shared", "web", "web"}, {"emr-7", "any", "any"}, {"emr-7", "", ""},
	} {
		n := r.launch(fakeaws.InstanceSpec{Role: c.role})
		n.settings.Cluster = c.asks
		before := n.start().reportsIn(c.gets)
		n.stop()
		n.settings.Cluster = "moved"
		n.start()
		r.eventually("the new state", func() bool { return n.onServer().Digest != before.Digest })
		if got := n.reportsIn(c.gets).State.Conditions; len(got) != 1 || got[0].Name != "cluster-fixed" {
			r.Errorf("%+v: the conditions are %+v", c, got)
		}
	}
}

// signedAt signs a node's requests again with the SDK, as if its clock were off.
func signedAt(n *node, offset time.Duration) {
	n.alter = func(request, _ *string) {
		u := must(url.Parse(*request))
		u.RawQuery = "Action=GetCallerIdentity&Version=2011-06-15&X-Amz-Expires=300"
		req := must(http.NewRequest(http.MethodGet, u.String(), nil))
		for name, value := range n.signing {
			req.Header.Set(name, value)
		}
		const noBody = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
		*request, _, _ = v4.NewSigner().PresignHTTP(n.Context(), must(n.aws.Credentials.Retrieve(n.Context())), req, noBody,
			"sts", fakeaws.Region, time.Now().Add(offset))
	}
}

func replacing(old, with string) func(*node) {
	return func(n *node) {
		n.alter = func(request, _ *string) { *request = strings.Replace(*request, old, with, 1) }
	}
}

func refusals(r *rig) {
	victim, elsewhere := r.launch(fakeaws.InstanceSpec{}), r.elsewhere()
	stolen := func(_, document *string) { *document = victim.enrolment(r.url).Proof.Document }
	foreign := &rig{T: r.T, cloud: fakeaws.New(fakeaws.Options{}), sts: r.sts}
	defer foreign.cloud.Close()
	const plain = "not a plain sts:GetCallerIdentity"
	for name, c := range map[string]struct {
		spec        fakeaws.InstanceSpec
		prepare     func(*node)
		asksSTS     bool
		cause, cure string
	}{
		"wrong account": {spec: fakeaws.InstanceSpec{Account: "999999999999"}, cause: "account 999999999999", cure: "enrolment.roles"},
		"wrong role":    {spec: fakeaws.InstanceSpec{Role: "ci"}, asksSTS: true, cause: "role/ci may not enrol", cure: "enrolment.roles"},
		"another account's role": {
			spec: fakeaws.InstanceSpec{Role: "partner"}, asksSTS: true, cause: "role/partner may not enrol", cure: "enrolment.roles",
		},
		"no cluster of several": {spec: fakeaws.InstanceSpec{Role: "shared"}, asksSTS: true, cause: "names none", cure: "one of etl, web"},
		"wrong cluster": {
			spec: fakeaws.InstanceSpec{Role: "shared"}, prepare: func(n *node) { n.settings.Cluster = "ml" },
			asksSTS: true, cause: `cluster "ml"`, cure: "one of etl, web",
		},
		"session named after another instance": {
			prepare: func(n *node) { n.id = victim.id; n.assume(fakeaws.Account, fakeaws.Role, victim.id) },
			cause:   "claims the instance", cure: "instance metadata",
		},
		"another instance's document": {
			prepare: func(n *node) { n.id, n.alter = victim.id, stolen },
			asksSTS: true, cause: "document is that of " + victim.id, cure: "instance's own role",
		},
		"another account's session": {
			prepare: func(n *node) { n.assume("210987654321", "partner", n.id) },
			asksSTS: true, cause: "in the account 123456789012", cure: "instance's own role",
		},
		"named after another instance": {
			prepare: func(n *node) { n.settings.Name = victim.id }, cause: "another instance's ID", cure: "server.name",
		},
		"document signed by a stranger": {
			prepare: func(n *node) { n.aws = foreign.launch(fakeaws.InstanceSpec{}).aws }, cause: "no certificate", cure: "certificate_file",
		},
		"no credentials": {
			prepare: func(n *node) {
				n.aws.Credentials = aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
					return aws.Credentials{}, errors.New("no EC2 IMDS role found")
				})
			},
			cause: "no EC2 IMDS role found", cure: "give the instance an IAM role",
		},
		"expired":       {prepare: func(n *node) { signedAt(n, -6*time.Minute) }, cause: "has expired", cure: "clocks"},
		"dated ahead":   {prepare: func(n *node) { signedAt(n, 6*time.Minute) }, cause: "minutes ahead", cure: "clocks"},
		"other address": {prepare: func(n *node) { n.aws.BaseEndpoint = &elsewhere }, cause: "asks only " + r.sts, cure: "sts_endpoint"},
		"other action":  {prepare: replacing("GetCallerIdentity", "AssumeRole"), cause: plain},
		"second action": {prepare: replacing("&Version", "&Action=AssumeRole&Version"), cause: plain},
		"other case":    {prepare: replacing("&Version", "&x-amz-credential=x&Version"), cause: plain},
		"other path":    {prepare: replacing("/?", "/other?"), cause: plain},
		"unbound":       {prepare: replacing("%3Bx-highwater-server", ""), cause: plain},
		"bad signature": {prepare: replacing("X-Amz-Signature=", "X-Amz-Signature=0"), asksSTS: true, cause: "SignatureDoesNotMatch"},
	} {
		n, before := r.launch(c.spec), r.asked.Load()
		if c.prepare != nil {
			c.prepare(n)
		}
		n.start().refused(c.cause, c.cure)
		if asked := r.asked.Load() > before; asked != c.asksSTS || n.onServer() != nil {
			r.Errorf("%s: asked STS: %t; on the server: %v", name, asked, n.onServer())
		}
	}
	signedAt(victim, -4*time.Minute)
	victim.start().reportsIn("etl")
}

func otherServer(r *rig) {
	n := r.launch(fakeaws.InstanceSpec{})
	e := n.enrolment("https://other.test")
	r.sendFails(e, http.StatusForbidden, "made for another server")
	e.Proof.Server = r.url
	r.sendFails(e, http.StatusForbidden, "SignatureDoesNotMatch")
	for _, change := range []func(*api.Enrolment){
		func(e *api.Enrolment) { e.Secret = rand.Text() }, func(e *api.Enrolment) { e.Name = "x" },
		func(e *api.Enrolment) { e.Cluster = "x" }, func(e *api.Enrolment) { e.Proof.Nonce = "x" },
	} {
		e := n.enrolment(r.url)
		change(&e)
		r.sendFails(e, http.StatusForbidden, "SignatureDoesNotMatch")
	}
	n.settings.URL = r.replicas[0].URL()
	n.start().refused("made for another server", "server_urls")
	n.settings.URL = r.serve(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })
	n.start().refused("earlier release", "upgrade the server")
}

func once(r *rig) {
	n := r.launch(fakeaws.InstanceSpec{})
	e := n.enrolment(r.url)
	var accepted atomic.Int32
	var sending sync.WaitGroup
	for range 8 {
		sending.Go(func() {
			if r.admin.As("").Enrol(r.Context(), e) == nil {
				accepted.Add(1)
			}
		})
	}
	if sending.Wait(); accepted.Load() != 1 {
		r.Fatalf("one request was accepted %d times", accepted.Load())
	}
	r.ok(r.store.DeleteNode(r.Context(), n.onServer().ID, "ann"))
	for range r.replicas {
		r.sendFails(e, http.StatusConflict, "used before")
	}
}

func credentialStays(r *rig) {
	n := r.launch(fakeaws.InstanceSpec{}).start()
	first := n.reportsIn("etl")
	n.stop()
	n.stored = nil
	n.start().refused("before it lost its state", "have an admin remove")
	r.ok(r.store.Terminated(r.Context(), n.id))
	n.start().refused("before it lost its state", "have an admin remove")
	if n.onServer().Credential != first.Credential {
		r.Fatal("the credential was replaced")
	}
	r.ok(r.store.DeleteNode(r.Context(), first.ID, "ann"))
	if n.start().reportsIn("etl").Credential == first.Credential {
		r.Fatal("the node has its old credential")
	}
}

func tokens(r *rig) {
	free := r.launch(fakeaws.InstanceSpec{Role: "ci"})
	free.settings.TokenFile, free.settings.Cluster = filepath.Join(r.TempDir(), "token"), "web"
	free.start().refused("no enrolment token can be read", "server.token_file")
	r.ok(os.WriteFile(free.settings.TokenFile, []byte(r.token(api.RoleEnrol)), 0o600))
	before := free.start().reportsIn("web")
	free.stop()
	free.settings.Cluster = "moved"
	free.start()
	r.eventually("the new state", func() bool { return free.onServer().Digest != before.Digest })
	free.reportsIn("moved")
	if r.asked.Load() > 0 {
		r.Error("a token made the server ask STS")
	}
}

func wholeFleet(r *rig) {
	const size = 400
	for range size {
		r.launch(fakeaws.InstanceSpec{}).start()
	}
	feed := r.store.Feed()
	r.eventually("every node's report", func() bool {
		must(feed.Next(r.Context()))
		nodes := slices.Collect(feed.Nodes())
		return len(nodes) == size && !slices.ContainsFunc(nodes, func(n *store.Node) bool { return n.Digest == "" })
	})
}

func badSTS(r *rig) {
	elsewhere := r.elsewhere()
	answer := func(status int, body string) {
		r.inPlaceOfSTS.Store(new(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if status == 0 {
				panic(http.ErrAbortHandler)
			}
			w.Header().Set("Location", elsewhere)
			w.WriteHeader(status)
			fmt.Fprint(w, body)
		})))
	}
	n := r.launch(fakeaws.InstanceSpec{})
	good := fmt.Sprintf("<GetCallerIdentityResponse><GetCallerIdentityResult><Arn>arn:aws:sts::%s:assumed-role/%s/%s</Arn>"+
		"</GetCallerIdentityResult></GetCallerIdentityResponse>", fakeaws.Account, fakeaws.Role, n.id)
	for _, c := range []struct {
		status int
		body   string
	}{
		{0, ""}, {http.StatusTemporaryRedirect, good}, {http.StatusForbidden, good}, {http.StatusOK, `{"echo": "` + good + `"}`},
		{http.StatusOK, strings.ReplaceAll(good, "GetCallerIdentityResponse", "Other")},
	} {
		answer(c.status, c.body)
		n.start().refused("cannot ask STS", "sts_endpoint")
	}
	answer(http.StatusOK, strings.Replace(good, "assumed-role", "user", 1))
	n.start().refused("not an instance's role", "instance's own role")
	answer(http.StatusBadRequest, "<ErrorResponse><Error><Code>Throttling</Code></Error></ErrorResponse>")
	r.sendFails(n.enrolment(r.url), http.StatusTooManyRequests, "throttling")
	answer(http.StatusOK, good)
	n.start().reportsIn("etl")
}
