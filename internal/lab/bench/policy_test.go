//go:build bench

package bench

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"highwater/agent/settings"
	"highwater/agent/uplink"
	"highwater/internal/api"
	"highwater/internal/lab/central"
	"highwater/internal/lab/fakeaws"
	"highwater/internal/lab/sim"
)

// linked is a real agent and its real uplink, on a model of the block layer.
type linked struct {
	*sim.Node
	settings *settings.Settings
	stop     func()
	record   []byte
	// stale counts the reports that were answered since the change, up to the one that brought it.
	stale atomic.Int64
	want  *atomic.Int64
}

func (n *linked) Load() ([]byte, error) { return n.record, nil }

func (n *linked) Save(record []byte) error {
	n.record = record
	return nil
}

type counting struct {
	*api.Server
	node *linked
}

func (c counting) Report(ctx context.Context, r api.Report) (api.Ack, error) {
	behind := int64(c.node.Agent().Status().Policy.Version) < c.node.want.Load()
	ack, err := c.Server.Report(ctx, r)
	if behind && err == nil {
		c.node.stale.Add(1)
	}
	return ack, err
}

func (n *linked) link(t *testing.T) {
	client, err := api.NewServer(n.settings.Server.Address, "")
	if err != nil {
		t.Fatal(err)
	}
	u, err := uplink.New(n.Agent(), n)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		u.Run(ctx, uplink.Link{Server: n.settings.Server, As: func(token string) uplink.Server { return counting{client.As(token), n} }})
	})
	n.stop = func() { cancel(); running.Wait(); client.Close() }
}

func TestPolicyReachesAFleet(t *testing.T) {
	const size = 1000
	check := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	server, err := central.Start(t.Context(), os.Getenv("HIGHWATER_LAB_BIN"))
	check(err)
	defer server.Close()
	tokenFile := filepath.Join(t.TempDir(), "token")
	check(os.WriteFile(tokenFile, []byte(server.Tokens[api.RoleEnrol]), 0o600))
	s, err := settings.Parse(fmt.Appendf(nil, "server: {url: %q, token_file: %q, cluster: etl, accept_policy: true}", server.URL, tokenFile))
	check(err)
	cloud, nodes := fakeaws.New(fakeaws.Options{}), make([]*linked, size)
	defer cloud.Close()
	var want atomic.Int64
	var making errgroup.Group
	making.SetLimit(200)
	for i := range nodes {
		n := &linked{Node: sim.Launch(cloud, fakeaws.InstanceSpec{}, s), settings: s, want: &want}
		nodes[i] = n
		making.Go(func() error {
			n.Start()
			_, err := n.Do(api.Command{Verb: api.Init, Path: "/data"})
			return err
		})
	}
	check(making.Wait())
	for _, n := range nodes {
		n.link(t)
		defer func() { n.stop(); n.Close() }()
	}
	admin, err := api.NewServer(api.Address{URL: server.URL}, server.Tokens[api.RoleAdmin])
	check(err)
	awaitTaken := func() {
		for deadline := time.Now().Add(3 * time.Minute); ; time.Sleep(200 * time.Millisecond) {
			d, err := admin.Policy(t.Context(), url.Values{"cluster": {"etl"}})
			if check(err); d.Rollout[api.RolloutTaken] == size {
				return
			} else if time.Now().After(deadline) {
				t.Fatalf("%+v", d.Rollout)
			}
		}
	}
	allHave := func(most api.Size) {
		if i := slices.IndexFunc(nodes, func(n *linked) bool { return n.Agent().Status().Mounts[0].MaxBytes != most }); i >= 0 {
			t.Fatalf("%+v", nodes[i].Agent().Status())
		}
	}
	change := func(r api.PolicyRequest, most api.Size) {
		began := time.Now()
		result, err := admin.ChangePolicy(t.Context(), r)
		check(err)
		want.Store(int64(result.Version))
		saved, reports := time.Since(began), int64(0)
		awaitTaken()
		for _, n := range nodes {
			reports = max(reports, n.stale.Swap(0))
		}
		allHave(most)
		t.Logf("%s: previewed and saved in %s; taken with report %d at the latest; the server knew of all after %s",
			result.Change, saved.Round(time.Millisecond), reports, time.Since(began).Round(100*time.Millisecond))
		if reports > 2 {
			t.Error("that is more than two reports")
		}
	}
	awaitTaken()
	change(api.PolicyRequest{Cluster: "etl", Set: map[string]string{"max_size": "2T"}}, 2*api.TiB)

	server.Kill()
	for _, n := range nodes {
		n.stop()
		n.Stop()
		n.Start()
		n.link(t)
	}
	allHave(2 * api.TiB)
	check(server.Resume(t.Context()))
	time.Sleep(45 * time.Second) // the nodes back off for up to that
	change(api.PolicyRequest{Cluster: "etl", RollbackTo: new(0)}, 8*api.TiB)
}
