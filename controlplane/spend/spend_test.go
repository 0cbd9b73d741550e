package spend

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	random "math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/rs/zerolog"

	"highwater/controlplane/fleet"
	"highwater/controlplane/settings"
	"highwater/controlplane/store"
	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
	"highwater/internal/table"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// rig has a clock that moves only when told. It starts an hour before a month ends.
type rig struct {
	*testing.T
	clock  atomic.Int64
	db     *store.Store
	fleet  *fleet.Fleet
	lease  *store.Lease
	ledger *Ledger
}

func (r *rig) now() time.Time { return time.Unix(r.clock.Load(), 0) }

func newRig(t *testing.T, o store.Options) *rig {
	r := &rig{T: t}
	r.clock.Store(time.Date(2027, 1, 31, 22, 59, 59, 0, time.UTC).Unix())
	o.Now = r.now
	r.db = must(store.Open(t.Context(), o))
	r.fleet = must(fleet.New(t.Context(), r.db, must(settings.Parse(nil)), zerolog.Nop(), r.now))
	won, stopped := make(chan *store.Lease, 1), make(chan struct{})
	go func() {
		defer close(stopped)
		r.db.Lead(t.Context(), func(ctx context.Context, l *store.Lease) {
			won <- l
			<-ctx.Done()
		})
	}()
	t.Cleanup(func() {
		<-stopped
		r.db.Close()
	})
	r.lease = <-won
	r.ledger = NewLedger(r.lease)
	r.step(nil)
	r.clock.Add(1)
	return r
}

func (r *rig) enrol(name string) string {
	return must(r.fleet.Enrol(r.Context(), api.Enrolment{Name: name, Secret: rand.Text()})).ID
}

func (r *rig) step(reports map[string]api.Report) {
	must(0, r.db.Import(r.Context(), reports))
	must(0, r.fleet.Refresh(r.Context()))
	must(0, r.ledger.Step(r.Context(), r.now(), must(must(r.fleet.Snapshot()).Bills(r.Context()))))
}

func (r *rig) report(q Query) api.SpendReport { return must(Report(r.Context(), r.db, q, r.now())) }

func reportOf(cluster string, usedGiB int, volumes ...api.Volume) api.Report {
	return api.Report{
		Digest: rand.Text(), Samples: []api.Sample{{Path: "/data", Size: 2 * api.TiB, Used: api.Size(usedGiB) * api.GiB}},
		State: &api.NodeState{Cluster: cluster, Status: api.Status{Mounts: []api.Mount{{Path: "/data", Volumes: volumes}}}},
	}
}

func suite(t *testing.T, database func(*testing.T) store.Options) {
	for name, test := range map[string]func(*rig){"the stand-in's bill": matchesTheStandIn, "by hand": workedByHand} {
		t.Run(name, func(t *testing.T) { test(newRig(t, database(t))) })
	}
}

func TestSQLite(t *testing.T) {
	suite(t, func(t *testing.T) store.Options { return store.Options{DataDir: t.TempDir()} })
}

// Instances come, grow, shrink and end at any second, and report every ten. Once the server is away, and another leader takes over.
func matchesTheStandIn(r *rig) {
	cloud, dice := fakeaws.New(fakeaws.Options{Delays: fakeaws.Delays{Detach: -1, Delete: -1}}), random.New(random.NewPCG(1, 2))
	defer cloud.Close()
	sdk := ec2.New(ec2.Options{
		Region: fakeaws.Region, Credentials: aws.AnonymousCredentials{}, BaseEndpoint: aws.String("http://127.0.0.1"), HTTPClient: cloud.Client(),
	})
	type node struct {
		*fakeaws.Instance
		id     string
		ending bool
	}
	var nodes []*node
	var gibSeconds float64
	volumes, happened := cloud.Volumes(), map[string]int{}
	on := func(n *node) (list []api.Volume) {
		for _, v := range volumes {
			if v.Instance == n.ID {
				list = append(list, api.Volume{ID: v.ID, Type: v.Type, GiB: v.SizeGiB, Ours: true})
			}
		}
		return list
	}
	add := func(n *node) {
		must(n.AddVolume(fakeaws.VolumeSpec{SizeGiB: 20 + dice.IntN(300), DeleteOnTermination: true}))
	}
	for second := range 3600 {
		away := second > 1000 && second < 1100
		if throw := dice.IntN(100); len(nodes) < 8 && !away {
			nodes = append(nodes, &node{Instance: cloud.Launch(fakeaws.InstanceSpec{}), id: r.enrol(fmt.Sprint("n", second))})
			add(nodes[len(nodes)-1])
		} else if n := nodes[dice.IntN(len(nodes))]; throw < 4 && len(on(n)) < 10 {
			add(n)
			happened["growths"]++
		} else if throw < 7 && len(on(n)) > 1 {
			must(sdk.DetachVolume(r.Context(), &ec2.DetachVolumeInput{VolumeId: &on(n)[0].ID}))
			for err := errors.New("still attached"); err != nil; time.Sleep(time.Millisecond) {
				_, err = sdk.DeleteVolume(r.Context(), &ec2.DeleteVolumeInput{VolumeId: &on(n)[0].ID})
			}
			happened["shrinks"]++
		} else if throw == 7 && !away {
			n.ending = true
			happened["ends"]++
		}
		volumes = cloud.Volumes()
		for _, v := range volumes {
			gibSeconds += float64(v.SizeGiB)
		}
		if r.clock.Add(1); away {
			r.ledger = NewLedger(r.lease)
		} else if second%10 == 9 {
			reports := map[string]api.Report{}
			for _, n := range nodes {
				report := reportOf("etl", 1, on(n)...)
				if report.Ending = n.ending; n.ending {
					n.Terminate()
				}
				reports[n.id] = report
			}
			nodes = slices.DeleteFunc(nodes, func(n *node) bool { return n.ending })
			r.step(reports)
		}
	}
	got, hours := r.report(Query{By: "node"}), gibSeconds/3600
	r.Logf("%v: %.1f GiB-hours in the report, and %.1f at the stand-in", happened, got.Total.GiBHours, hours)
	if math.Abs(got.Total.GiBHours/hours-1) > 0.01 || math.Abs(got.Total.Paid/(hours*0.08/730)-1) > 0.01 ||
		min(happened["growths"], happened["shrinks"], happened["ends"]) < 10 || got.Count < 7+happened["ends"] {
		r.Errorf("got %+v of %d nodes", got.Total, got.Count)
	}
}

// 730 GiB of gp3 cost 8 cents an hour.
func workedByHand(r *rig) {
	disk := api.Volume{ID: "vol-1", Type: "gp3", GiB: 730, Ours: true}
	a, b, gone := r.enrol("=a"), r.enrol("b"), r.enrol("gone")
	r.step(map[string]api.Report{a: reportOf("etl", 1314, disk), b: reportOf("", 0, disk), gone: reportOf("", 0, disk)})
	r.clock.Add(3 * 3600)
	r.step(map[string]api.Report{a: reportOf("etl", 1314-30, disk), b: reportOf("", 0, disk)})
	shows := func(q Query, want string) {
		r.Helper()
		var got strings.Builder
		if must(0, table.Write(&got, r.report(q).Table()[1:])); got.String() != want {
			r.Errorf("%+v: got\n%s", q, &got)
		}
	}
	const days, loss = "2027-01-03,2027-02-01,", "0.24,0,-0.24,2190,0\n"
	const gain = "0.24,0.48,0.24,2190,-32212254720\n"
	shows(Query{Sort: "saving"}, days+"etl,"+gain+days+","+loss)
	shows(Query{By: "node", Cluster: "etl"}, days+"'=a,etl,"+gain)
	shows(Query{By: "node", NoCluster: true}, days+"b,,"+loss)
	shows(Query{From: "2027-02-01", NoCluster: true}, "2027-02-01,2027-02-01,,0.16,0,-0.16,1460,0\n")

	// The nodes and their samples age out, and the days become months.
	for range 3 {
		r.clock.Add(200 * day)
		must(0, r.db.Tidy(r.Context()))
		r.step(nil)
	}
	const months = "2027-01-01,2027-02-28,"
	shows(Query{From: "2027-01-31", To: "2027-02-01", By: "node", Cluster: "etl"}, months+",etl,"+gain)
	shows(Query{From: "2027-01-01", To: "2027-02-28", By: "month"},
		months+"'2027-01,0.16,0.16,0,1460,-10737418240\n"+months+"'2027-02,0.32,0.32,0,2920,-21474836480\n")
	if _, err := Report(r.Context(), r.db, Query{From: "2027-02-02", To: "2027-02-01"}, r.now()); !errors.Is(err, store.ErrInvalid) {
		r.Errorf("got %v", err)
	}
}
