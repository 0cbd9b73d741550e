package orphans

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"highwater/ebs"
	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
	"highwater/internal/unattached"
)

// refuses checks that a deletion fails for the reason given, and touches nothing.
func (r *rig) refuses(set api.OrphanSet, kind error, reason string) {
	r.Helper()
	before := r.left()
	_, err := r.remove(set)
	r.contains(fmt.Sprint(err), reason)
	r.equal(errors.Is(err, kind), true)
	r.equal(r.left(), before)
}

func TestListsOnlyOursBySetThroughEmptyPagesAndThrottling(t *testing.T) {
	simulate(t, fakeaws.Options{PageSize: 1}, func(r *rig) {
		node := r.launch()
		data, logs := r.buy(node, 2), r.add(node, purchase(node, "logs", ebs.Keep))
		restored := purchase(node, "data", ebs.Scratch)
		restored.Snapshot = "snap-1"
		r.add(node, restored)
		r.add(node, fakeaws.VolumeSpec{SizeGiB: 1})
		node.Terminate()
		r.buy(r.launch(), 1)
		r.ok(r.cloud.Inject(fakeaws.Fault{Kind: fakeaws.EmptyPages}))
		r.ok(r.cloud.Inject(fakeaws.Fault{Kind: fakeaws.Throttle, Count: 3}))

		r.ok(r.sweeper.Step(r.Context()))
		o := r.current()
		var got []string
		for _, s := range o.Sets {
			got = append(got, fmt.Sprintln(s.Instance, s.InstanceState, s.Mount, s.Kept, unattached.VolumeIDs(s), s.MonthlyCost))
		}
		r.equal(got, []string{
			fmt.Sprintln(node.ID, "terminated /data false", data, 10),
			fmt.Sprintln(node.ID, "terminated /logs true", []string{logs}, 5),
		})
		r.equal(o.MonthlyCost, 15.0)

		r.ok(r.cloud.Inject(fakeaws.Fault{Kind: fakeaws.Denied}))
		r.run(10 * time.Minute)
		failed := r.current()
		r.contains(failed.Error, "ec2:DescribeVolumes")
		failed.Error = ""
		r.equal(failed, o)
	})
}

func TestAnOperatorDeletesKeptData(t *testing.T) {
	plainly(t, func(r *rig) {
		ids := r.leak(3)
		r.ok(r.cloud.Tag(ids[1], ebs.TagLifecycle, ebs.Keep))
		set := r.only()
		r.auditErr = errors.New("the database is down")
		r.refuses(set, r.auditErr, "audit log")
		r.auditErr = nil
		r.ok(r.cloud.Inject(fakeaws.Fault{Kind: fakeaws.LostReply, Action: "DeleteVolume", Count: 1}))
		done, err := r.remove(set)
		r.ok(err)
		r.equal([]any{done.Deleted, len(r.left()), len(r.current().Sets), len(r.audit), r.audit[0].Actor}, []any{ids, 0, 0, 1, "oncall"})
		r.contains(r.audit[0].Detail, ids[2]+" (3 volumes, 30 GiB, kept data)")
		r.refuses(set, ErrNotFound, "list the orphans again")
	})
}

func TestALiveBuyersPurchase(t *testing.T) {
	plainly(t, func(r *rig) {
		node := r.launch()
		ids := r.buy(node, 2)
		r.ok(r.cloud.Move(ids[0], nil))
		r.refuses(r.only(), ErrBlocked, "growth in progress")
		r.run(3 * time.Hour)
		set := r.only()
		r.contains(set.Note, "still there")
		_, err := r.remove(set)
		r.ok(err)
		r.equal(r.left(), ids[1:])
	})
}

func TestAStoppedBuyersGroup(t *testing.T) {
	plainly(t, func(r *rig) {
		node := r.launch()
		ids := r.buy(node, 2)
		node.Stop()
		r.ok(r.cloud.Move(ids[0], nil))
		r.run(2 * time.Hour)
		r.refuses(r.only(), ErrBlocked, "(stopped)")
		r.ok(r.cloud.Move(ids[1], nil))
		r.run(2 * time.Hour)
		set := r.only()
		r.contains(set.Note, "will not mount again")
		done, err := r.remove(set)
		r.ok(err)
		r.equal(done.Deleted, ids)
	})
}

func TestTheWordCoversOnlyWhatWasSeen(t *testing.T) {
	for name, c := range map[string]struct {
		change func(r *rig, member, sibling string) error
		kind   error
		reason string
	}{
		"a member moves":   {func(r *rig, id, _ string) error { return r.cloud.Move(id, r.launch()) }, ErrBlocked, "moving the group"},
		"a sibling moves":  {func(r *rig, _, id string) error { return r.cloud.Move(id, r.launch()) }, ErrBlocked, "moving the group"},
		"a sibling joins":  {func(r *rig, _, id string) error { return r.cloud.Move(id, nil) }, ErrNotFound, "has changed"},
		"a member is kept": {func(r *rig, id, _ string) error { return r.cloud.Tag(id, ebs.TagLifecycle, ebs.Keep) }, ErrNotFound, "has changed"},
		"one is disowned":  {func(r *rig, id, _ string) error { return r.cloud.Tag(id, ebs.TagManaged, "no") }, ErrNotFound, "has changed"},
	} {
		for _, fault := range []fakeaws.FaultKind{fakeaws.EmptyPages, fakeaws.Stale, fakeaws.Backward} {
			t.Run(name+"/"+string(fault), func(t *testing.T) {
				plainly(t, func(r *rig) {
					ids := r.buy(r.launch(), 3)
					r.ok(errors.Join(r.cloud.Move(ids[0], nil), r.cloud.Move(ids[1], nil), r.cloud.Inject(fakeaws.Fault{Kind: fault})))
					time.Sleep(time.Hour)
					set := r.only()
					r.ok(c.change(r, ids[1], ids[2]))
					r.refuses(set, c.kind, c.reason)
					r.equal(len(r.audit), 0)
				})
			})
		}
	}
}

func TestAPartlyDeletedSet(t *testing.T) {
	for reason, trouble := range map[string]func(r *rig, id string) error{
		"over its API rate": func(r *rig, _ string) error { return r.cloud.Inject(fakeaws.Fault{Kind: fakeaws.Throttle}) },
		"just attached":     func(r *rig, id string) error { return r.cloud.Move(id, r.launch()) },
		"not known whether": func(r *rig, _ string) error { return r.cloud.Inject(fakeaws.Fault{Kind: fakeaws.Hang}) },
	} {
		plainly(t, func(r *rig) {
			ids := r.leak(3)
			r.run(time.Second)
			set := r.only()
			r.cloud.Intercept(func(action string, after bool) {
				if action == "DeleteVolume" && after {
					_ = trouble(r, ids[1]) // the checks below fail without it
				}
			})
			done, err := r.remove(set)
			r.contains(fmt.Sprint(err), reason)
			r.equal([]any{done.Deleted, r.left(), len(r.audit)}, []any{ids[:1], ids[1:], 2})
			r.contains(r.audit[1].Detail, "only "+ids[0])

			r.cloud.Intercept(nil)
			r.cloud.ClearFaults()
			r.ok(r.cloud.Move(ids[1], nil))
			r.run(time.Second) // the leader does not wait for its next scan
			done, err = r.remove(r.current().Sets[0])
			r.ok(err)
			r.equal(done.Deleted, ids[1:])
		})
	}
}

func TestATagIsNoWildcard(t *testing.T) {
	plainly(t, func(r *rig) {
		r.ok(r.cloud.Tag(r.leak(1)[0], ebs.TagInstance, "*"))
		r.refuses(r.only(), ErrBlocked, "name no instance")
		r.equal(r.cloud.Calls(), map[string]int{"DescribeVolumes": 1})
	})
}

func TestWithoutRegions(t *testing.T) {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_PROFILE", "absent") // reading the AWS configuration would fail
	s, err := New(t.Context(), Defaults(), nil, nil, nil, zerolog.Nop())
	r := rig{T: t}
	r.ok(err)
	r.ok(s.Step(t.Context()))
	o, err := s.Current(t.Context())
	r.ok(err)
	_, err = s.Delete(t.Context(), "set-1", "oncall")
	r.equal([]any{o.Enabled, err}, []any{false, ErrDisabled})
}

func TestValidate(t *testing.T) {
	r := rig{T: t}
	r.ok(Settings{Regions: []string{" US-East-1, us-gov-west-1"}, Every: time.Minute}.Validate())
	r.contains(fmt.Sprint(Settings{Regions: []string{"us-east-1a"}}.Validate()), "is a zone")
	r.contains(fmt.Sprint(Settings{AutoDelete: true}.Validate()), "needs regions")
	r.contains(fmt.Sprint(Settings{Every: time.Hour}.Validate()), "forgets")
}
