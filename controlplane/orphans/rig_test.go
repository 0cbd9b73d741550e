package orphans

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/rs/zerolog"

	"highwater/ebs"
	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
)

// rig is a Sweeper on the stand-in, with its store and its fleet. Every request stays in memory.
type rig struct {
	*testing.T
	cloud    *fakeaws.Cloud
	settings Settings
	sweeper  *Sweeper

	docs              map[string][]byte
	audit             []api.AuditEntry
	saveErr, auditErr error

	enrolled, kept, silent map[string]bool
	ended, flagged         []string
	due                    time.Time
	reportsErr             error
}

func simulate(t *testing.T, opts fakeaws.Options, test func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{
			T: t, cloud: fakeaws.New(opts), settings: Settings{Regions: []string{fakeaws.Region}, AutoDelete: true, Every: 5 * time.Minute},
			docs: map[string][]byte{}, enrolled: map[string]bool{}, kept: map[string]bool{}, silent: map[string]bool{},
		}
		defer r.cloud.Close()
		r.restart()
		test(r)
	})
}

func plainly(t *testing.T, test func(*rig)) {
	t.Helper()
	simulate(t, fakeaws.Options{}, test)
}

func (r *rig) LoadDocument(_ context.Context, name string, into any) (bool, error) {
	if r.docs[name] == nil {
		return false, nil
	}
	return true, json.Unmarshal(r.docs[name], into)
}

func (r *rig) SaveDocument(_ context.Context, name string, v any) (err error) {
	if r.saveErr != nil {
		return r.saveErr
	}
	r.docs[name], err = json.Marshal(v)
	return err
}

func (r *rig) Audit(_ context.Context, e api.AuditEntry) error {
	if r.auditErr == nil {
		r.audit = append(r.audit, e)
	}
	return r.auditErr
}

func (r *rig) Reported(_ context.Context, instance string) (Reported, error) {
	return Reported{r.enrolled[instance], r.kept[instance], r.flagged, cmp.Or(r.due, time.Now())}, r.reportsErr
}

func (r *rig) Instances() []string { return slices.Sorted(maps.Keys(r.silent)) }

func (r *rig) Terminated(_ context.Context, instance string) error {
	delete(r.silent, instance)
	r.ended = append(r.ended, instance)
	return nil
}

func (r *rig) replica() *Sweeper {
	cfg := aws.Config{
		HTTPClient: r.cloud.Client(), BaseEndpoint: aws.String("http://127.0.0.1"),
		Credentials: credentials.NewStaticCredentialsProvider("test", "test", ""),
	}
	s, err := newSweeper(cfg, r.settings, ebs.Prices{"gp3": {PerGiB: 0.5}}, r, r, zerolog.Nop())
	r.ok(err)
	return s
}

func (r *rig) restart() { r.sweeper = r.replica() }

// run steps the sweeper as the leader does. Its failures show in the list.
func (r *rig) run(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(30 * time.Second) {
		_ = r.sweeper.Step(r.Context())
	}
}

func (r *rig) launch() *fakeaws.Instance {
	node := r.cloud.Launch(fakeaws.InstanceSpec{})
	r.enrolled[node.ID] = true
	return node
}

func purchase(node *fakeaws.Instance, vg, lifecycle string) fakeaws.VolumeSpec {
	return fakeaws.VolumeSpec{SizeGiB: 10, Tags: map[string]string{
		ebs.TagManaged: "true", ebs.TagInstance: node.ID, ebs.TagGroup: vg, ebs.TagMount: "/" + vg, ebs.TagLifecycle: lifecycle,
	}}
}

func (r *rig) add(node *fakeaws.Instance, spec fakeaws.VolumeSpec) string {
	r.Helper()
	v, err := node.AddVolume(spec)
	r.ok(err)
	return v.ID
}

// buy attaches scratch volumes whose flag is not set, so that they outlive the node. Their IDs are sorted.
func (r *rig) buy(node *fakeaws.Instance, count int) (ids []string) {
	r.Helper()
	for range count {
		ids = append(ids, r.add(node, purchase(node, "data", ebs.Scratch)))
	}
	slices.Sort(ids)
	return ids
}

// leak leaves one set behind.
func (r *rig) leak(count int) []string {
	node := r.launch()
	defer node.Terminate()
	return r.buy(node, count)
}

func (r *rig) left() (ids []string) {
	for _, v := range r.cloud.Volumes() {
		ids = append(ids, v.ID)
	}
	slices.Sort(ids)
	return ids
}

func (r *rig) current() api.Orphans {
	r.Helper()
	o, err := r.replica().Current(r.Context())
	r.ok(err)
	return o
}

// only scans now, and returns the one set that there must be.
func (r *rig) only() api.OrphanSet {
	r.Helper()
	r.ok(r.replica().Step(r.Context()))
	o := r.current()
	r.equal(len(o.Sets), 1)
	return o.Sets[0]
}

func (r *rig) remove(set api.OrphanSet) (api.Deletion, error) {
	return r.replica().Delete(r.Context(), set.ID, "oncall")
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) equal(got, want any) {
	r.Helper()
	if !reflect.DeepEqual(got, want) {
		r.Fatalf("got %+v, want %+v", got, want)
	}
}

func (r *rig) contains(text, part string) {
	r.Helper()
	if !strings.Contains(text, part) {
		r.Fatalf("got %q, want %q in it", text, part)
	}
}
