//go:build services

package browser_test

import (
	"context"
	"crypto/rand"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"highwater/controlplane/server"
	"highwater/controlplane/settings"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/internal/lab/browser"
	"highwater/internal/lab/fakeaws"
	"highwater/internal/lab/simfleet"
)

const (
	hurry = 4
	// reloadEvery is how often a hurried page loads its data.
	reloadEvery = 3 * time.Second / hurry
)

// rig is a real server, and a browser that is at its login page.
type rig struct {
	*browser.Browser
	t      *testing.T
	ctx    context.Context
	server *server.Server
	stop   func()
	admin  *api.Server
}

func start(t *testing.T, changes ...func(*settings.Settings)) *rig {
	t.Helper()
	s := settings.Default()
	s.Listen, s.DataDir = "127.0.0.1:0", t.TempDir()
	// The server's jobs keep pace with the report interval. Its patience with nodes stays as it was.
	s.SilentAfter, s.ReportInterval, s.Alerts.FireAfter = s.Silence(), time.Second, 0
	for _, change := range changes {
		change(s)
	}
	ctx, cancel := context.WithCancel(context.Background())
	running, err := server.Start(ctx, server.Options{Version: "test", Settings: s, Log: zerolog.Nop()})
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{t: t, ctx: ctx, server: running, stop: cancel}
	t.Cleanup(func() {
		cancel()
		r.check(running.Wait())
	})
	r.admin, err = api.NewServer(api.Address{URL: running.URL()}, r.token("rig", api.RoleAdmin))
	r.check(err)
	r.Browser = browser.Open(t, running.URL())
	r.Hurry(hurry)
	return r
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) token(name string, role api.Role) string {
	r.t.Helper()
	token, err := r.server.CreateToken(r.ctx, api.TokenRequest{Name: name, Role: role})
	r.check(err)
	return token.Secret
}

// simulate returns when the server lists the nodes.
func (r *rig) simulate(nodes int, history time.Duration) {
	r.t.Helper()
	ctx, cancel := context.WithCancel(r.ctx) // the server outlasts the browser, which would log its loss
	fleet, err := simfleet.Start(ctx,
		simfleet.Options{URL: r.server.URL(), EnrolToken: r.token("workers", api.RoleEnrol), Nodes: nodes, History: history})
	r.t.Cleanup(func() {
		cancel()
		fleet.Wait()
	})
	r.check(err)
	r.listed(url.Values{"q": {"/"}}, nodes)
}

func (r *rig) listed(query url.Values, total int) api.NodePage {
	r.t.Helper()
	for end := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		page, err := r.admin.Nodes(r.ctx, query)
		r.check(err)
		if page.Total == total {
			return page
		}
		if time.Now().After(end) {
			r.t.Fatalf("%d nodes match %v, want %d", page.Total, query, total)
		}
	}
}

func (r *rig) node(name string) api.Node {
	r.t.Helper()
	return r.listed(url.Values{"name": {name}}, 1).Nodes[0]
}

// reportOnce enrols a node that says this much and no more.
func (r *rig) reportOnce(name string, report api.Report) api.Node {
	r.t.Helper()
	secret := rand.Text() + rand.Text()
	r.check(r.admin.As(r.token("enrols one", api.RoleEnrol)).Enrol(r.ctx,
		api.Enrolment{Name: name, Instance: "i-0123456789abcdef0", Secret: secret}))
	time.Sleep(time.Millisecond) // a node is charged for the whole milliseconds since its enrolment, and has no spend without one
	report.Sent, report.Digest = time.Now(), "only"
	_, err := r.admin.As(secret).Report(r.ctx, report)
	r.check(err)
	return r.node(name)
}

// holds fails the test unless a JavaScript expression is true now.
func (r *rig) holds(expression string) {
	r.t.Helper()
	if !browser.Eval[bool](r.Browser, "!!("+expression+")") {
		r.t.Errorf("not true at %s: %s\n%s", r.Location(), expression, r.Text())
	}
}

func (r *rig) run(script string) {
	r.t.Helper()
	browser.Eval[bool](r.Browser, script+"; true")
}

// waitUpdates returns when the page has asked for a route twice more, and so has drawn at least once.
func (r *rig) waitUpdates(route string) {
	r.t.Helper()
	r.run("performance.clearResourceTimings()")
	r.Wait(`performance.getEntriesByType("resource").filter((e) => new URL(e.name).pathname === "/api/v1/` + route + `").length >= 2`)
}

// shoot keeps a screenshot, if HIGHWATER_SHOTS names a folder for it.
func (r *rig) shoot(name string) {
	r.t.Helper()
	if folder := os.Getenv("HIGHWATER_SHOTS"); folder != "" {
		r.Screenshot(filepath.Join(folder, name+".png"))
	}
}

// fits fails the test if the page scrolls sideways, on a phone or a desktop.
func (r *rig) fits(name string) {
	r.t.Helper()
	for _, look := range []struct {
		name, scheme  string
		width, height int64
	}{{"phone", "light", 390, 844}, {"dark", "dark", 1440, 900}, {"light", "light", 1440, 900}} {
		r.Resize(look.width, look.height)
		r.Prefer(look.scheme)
		r.WaitPaint()
		r.shoot(name + "-" + look.name)
		r.holds(`[...document.querySelectorAll("html, .scroll, dialog")].every((e) => e.scrollWidth <= e.clientWidth)`)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

// withOrphans gives the server a stand-in for AWS, where dead instances left kept volumes of a mount and a scratch one.
func withOrphans(t *testing.T, keptMount string) (*fakeaws.Cloud, func(*settings.Settings)) {
	t.Helper()
	cloud := fakeaws.New(fakeaws.Options{})
	t.Cleanup(cloud.Close)
	endpoint := httptest.NewServer(cloud)
	t.Cleanup(endpoint.Close)
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL": endpoint.URL, "AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test",
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		t.Setenv(name, value)
	}
	leave := func(mount, lifecycle string, sizes ...int) {
		in := cloud.Launch(fakeaws.InstanceSpec{})
		for _, gib := range sizes {
			if _, err := in.AddVolume(fakeaws.VolumeSpec{SizeGiB: gib, Tags: map[string]string{
				ebs.TagManaged: "true", ebs.TagInstance: in.ID, ebs.TagMount: mount, ebs.TagGroup: "hw_" + lifecycle, ebs.TagLifecycle: lifecycle,
			}}); err != nil {
				t.Fatal(err)
			}
		}
		in.Terminate()
	}
	leave(keptMount, ebs.Keep, 500, 250)
	leave("/spill", ebs.Scratch, 120)
	return cloud, func(s *settings.Settings) { s.Orphans.Regions = []string{fakeaws.Region} }
}
