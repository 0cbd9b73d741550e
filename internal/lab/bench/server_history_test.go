//go:build bench

package bench

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"highwater/agent/settings"
	"highwater/controlplane/store"
	"highwater/internal/api"
)

const (
	historyDays = 7
	// growthsPerDay is each node's, and nearly all of its events.
	growthsPerDay = 4
	// historyEnds that long before the load begins, so that the server has history to expire while the nodes connect.
	historyEnds = 21 * time.Minute
)

// worker is a node with one mount, whose use takes a random walk.
type worker struct {
	random           *rand.Rand
	id, name, secret string
	state            api.NodeState
	policy           string
	used, size       api.Size
	growths          int
}

func clusters() []string {
	return []string{"etl", "trino", "batch", "kafka", "spark", "ml", "ci", "staging"}
}

func policyOf(cluster string) api.Policy {
	return api.Policy{Cluster: cluster, Version: 1, Defaults: map[string]string{"max_size": "8 TiB", "max_used": "85%"}}
}

func newWorker(i, nodes int) *worker {
	cluster := clusters()[i*8/nodes]
	w := &worker{random: rand.New(rand.NewPCG(uint64(i), 2)), name: fmt.Sprintf("%s-%05d",
		cluster, i), secret: fmt.Sprintf("%052d", i), used: 50 * api.GiB, size: 100 * api.GiB}
	mount := api.Mount{Path: "/data", Filesystem: "xfs", VG: "hw_data", LV: "data", MaxBytes: 8 * api.TiB}
	file := settings.Settings{Server: settings.Server{Policy: settings.Consent{Accept: true}}, Policy: policyOf(cluster)}
	_, sources, _ := file.With(mount.Path, nil, settings.Facts{})
	mount.Settings, w.policy = settings.Reported(sources), file.Policy.Digest()
	for v := range 3 {
		mount.Volumes = append(mount.Volumes, api.Volume{
			ID: fmt.Sprintf("vol-0%016x", w.random.Uint64()), Device: fmt.Sprintf("/dev/xvdb%c", 'a'+v),
			Type: "gp3", GiB: 200, Ours: true, DeleteOnTermination: true, MonthlyCost: 16,
		})
	}
	if i%100 == 0 {
		mount.Conditions = []api.Condition{
			{
				Name: "at-maximum", Severity: api.Critical, Cause: "/data is filling, and no volume fits under its maximum",
				Cure: "delete files, or raise max_size and reload",
			},
		}
	}
	w.state = api.NodeState{Cluster: cluster, Simulated: true, Status: api.Status{
		Version: "simulated", Instance: api.Instance{ID: fmt.Sprintf("i-0%016x", w.random.Uint64()), Type: "m6i.4xlarge", Zone: "us-east-1a"},
		Mounts: []api.Mount{mount}, Policy: &api.PolicyStatus{Cluster: cluster, Version: 1},
	}}
	return w
}

func (w *worker) digest() string { return fmt.Sprintf("%024x", w.growths) }

// sample writes or deletes at up to 20 MiB/s. No mount is idle, which is the worst case for the size of history.
func (w *worker) sample(age, since time.Duration) api.Sample {
	rate := (2*w.random.Float64() - 1) * 20 * api.MiB
	if w.used += api.Size(rate*since.Seconds()) &^ 4095; w.used < api.GiB || w.used > w.size*9/10 {
		w.used = w.size / 2
	}
	return api.Sample{Path: "/data", Age: age.Seconds(), Size: w.size, Used: w.used, Rate: rate}
}

func (w *worker) grow(at time.Time) api.Event {
	volume := &w.state.Mounts[0].Volumes[2]
	e := api.Event{
		ID: fmt.Sprintf("%016x", w.random.Uint64()), Time: at, Path: "/data", Kind: api.EventGrow,
		From: w.size, To: w.size + 20*api.GiB, Volumes: []string{volume.ID}, InPlace: true,
		Cause: &api.Cause{Trigger: "trend", Reason: fmt.Sprintf("%s used would reach the limit before a volume is ready",
			w.used), Used: w.used, Limit: w.size * 9 / 10, Rate: 2e7 * w.random.Float64(), LeadSeconds: 12},
	}
	for _, name := range []string{"modify", "pvresize", "lvextend", "filesystem"} {
		e.Steps = append(e.Steps, api.Step{Name: name, Seconds: w.random.Float64()})
		e.Seconds += e.Steps[len(e.Steps)-1].Seconds
	}
	e.Message = fmt.Sprintf("grew from %s to %s by enlarging %s (trend: %s)", e.From, e.To, volume.ID, e.Cause.Reason)
	w.size, volume.GiB, w.growths = e.To, volume.GiB+20, w.growths+1
	return e
}

// history has a sample for every slot that the store keeps of a week: more would be merged into the same points.
func (w *worker) history(now time.Time) api.Report {
	r := api.Report{Sent: now, State: &w.state, Samples: make([]api.Sample, 0, 5000)}
	for age := historyDays * 24 * time.Hour; age >= 0; {
		step := 10 * time.Minute
		if age <= 3*time.Hour+20*time.Minute {
			step = 10 * time.Second
		} else if age <= 50*time.Hour {
			step = time.Minute
		}
		if w.random.Float64() < growthsPerDay*step.Hours()/24 {
			r.Events = append(r.Events, w.grow(now.Add(-age)))
		}
		r.Samples, age = append(r.Samples, w.sample(age, step)), age-step
	}
	r.Digest = w.digest()
	return r
}

// seed enrols the workers and loads their history through the store's own ingestion. It returns an admin's token.
func seed(b *testing.B, o store.Options, nodes int) (workers []*worker, token string) {
	then := time.Now().Add(-historyEnds)
	o.Now = func() time.Time { return then }
	s, err := store.Open(b.Context(), o)
	succeed(b, err)
	defer s.Close()
	for i := range nodes {
		w := newWorker(i, nodes)
		n, err := s.Enrol(b.Context(), api.Enrolment{Name: w.name, Instance: w.state.Instance.ID, Secret: w.secret})
		succeed(b, err)
		w.id, workers = n.ID, append(workers, w)
	}
	for some := range slices.Chunk(workers, 625) {
		reports := map[string]api.Report{}
		for _, w := range some {
			reports[w.id] = w.history(then)
		}
		succeed(b, s.Import(b.Context(), reports))
	}
	for _, cluster := range clusters() {
		succeed(b, store.Policies{Store: s}.Add(b.Context(), api.PolicyVersion{Policy: policyOf(cluster)}))
		succeed(b, store.Budgets{Store: s}.Set(b.Context(), api.BudgetRequest{Cluster: cluster, Monthly: 1e6, Enforce: true}, "bench"))
	}
	admin, err := s.CreateToken(b.Context(), api.TokenRequest{Name: "bench", Role: api.RoleAdmin}, "bench")
	succeed(b, err)
	return workers, admin.Secret
}

func succeed(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}
