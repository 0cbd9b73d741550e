package orphans

import (
	"errors"
	"testing"
	"time"

	"highwater/ebs"
	"highwater/internal/lab/fakeaws"
)

func TestDeletesAfterAnHourThoughEC2HasForgotten(t *testing.T) {
	plainly(t, func(r *rig) {
		ids := r.leak(2)
		time.Sleep(50 * time.Minute)
		r.run(30 * time.Minute)
		r.restart()
		r.run(29 * time.Minute)
		r.equal(r.left(), ids)
		r.contains(r.current().Sets[0].Note, "The server saw its instance terminated. The server deletes it after")
		r.run(7 * time.Minute)
		r.equal([]any{len(r.left()), len(r.current().Sets), len(r.audit), r.audit[0].Actor}, []any{0, 0, 1, sweepActor})
		r.run(evidenceRetention + time.Hour)
		var all map[string]*evidence
		r.ok(r.sweeper.load(r.Context(), evidenceDocument, &all))
		r.equal(len(all[fakeaws.Region].Buyers), 0)
	})
}

func TestEachMissingPieceOfEvidenceSparesASet(t *testing.T) {
	for reason, spoil := range map[string]func(r *rig, node, volume string){
		"deletion is off":        func(r *rig, _, _ string) { r.settings.AutoDelete = false; r.restart() },
		"not tagged as scratch":  func(r *rig, _, id string) { r.ok(r.cloud.Tag(id, ebs.TagLifecycle, "Scratch")) },
		"has not reported":       func(r *rig, node, _ string) { r.enrolled[node] = false },
		"reported a kept volume": func(r *rig, node, _ string) { r.kept[node] = true },
		"had stopped reporting":  func(r *rig, _, _ string) { r.due = time.Now().Add(-2 * time.Minute) },
		"has not seen":           func(*rig, string, string) { time.Sleep(2 * time.Hour) },
		"has not seen its instance": func(r *rig, _, _ string) {
			r.ok(r.cloud.Inject(fakeaws.Fault{Kind: fakeaws.ServerError, Action: "DescribeInstances", For: 2 * time.Hour}))
		},
		"has had a volume": func(r *rig, _, id string) {
			r.ok(r.cloud.Tag(id, ebs.TagLifecycle, ebs.Keep))
			r.run(time.Minute)
			r.ok(r.cloud.Tag(id, ebs.TagLifecycle, ebs.Scratch))
		},
		"elsewhere": func(r *rig, _, id string) {
			r.run(50 * time.Minute)
			r.ok(r.cloud.Move(id, r.launch()))
			r.run(6 * time.Minute)
			r.ok(r.cloud.Move(id, nil))
		},
	} {
		t.Run(reason, func(t *testing.T) {
			plainly(t, func(r *rig) {
				node := r.launch()
				ids := r.buy(node, 2)
				node.Terminate()
				spoil(r, node.ID, ids[1])
				r.run(5 * time.Hour)
				r.equal(r.left(), ids)
				r.contains(r.only().Note, reason)
			})
		})
	}
}

func TestAVolumeBoughtJustAfterTheLastReportIsALeak(t *testing.T) {
	plainly(t, func(r *rig) {
		r.due = time.Now().Add(-20 * time.Second)
		r.leak(1)
		r.run(70 * time.Minute)
		r.equal(len(r.left()), 0)
	})
}

func TestKeptDataStaysMarkedWhileReportsCannotBeRead(t *testing.T) {
	plainly(t, func(r *rig) {
		r.flagged = r.leak(1)
		r.run(time.Minute)
		r.reportsErr = errors.New("the database is away")
		r.run(10 * time.Minute)
		r.equal(r.current().Sets[0].Kept, true)
		r.contains(r.current().Error, "the database is away")
	})
}

func TestTimeUnwatchedDoesNotCount(t *testing.T) {
	plainly(t, func(r *rig) {
		ids := r.leak(1)
		r.run(50 * time.Minute)
		time.Sleep(2 * time.Hour)
		r.run(55 * time.Minute)
		r.equal(r.left(), ids)
		r.saveErr = errors.New("no longer the leader")
		r.run(8 * time.Minute)
		r.equal(r.left(), ids)
		r.saveErr = nil
		r.run(2 * time.Minute)
		r.equal(len(r.left()), 0)
	})
}

func TestADeniedDeletionShows(t *testing.T) {
	plainly(t, func(r *rig) {
		r.leak(1)
		r.ok(r.cloud.Inject(fakeaws.Fault{Kind: fakeaws.Denied, Action: "DeleteVolume"}))
		r.run(3 * time.Hour)
		r.contains(r.current().Error, "ec2:DeleteVolume")
		if calls := r.cloud.Calls()["DeleteVolume"]; calls > 3 {
			t.Errorf("%d attempts, each of them in the audit log", calls)
		}
		r.cloud.ClearFaults()
		r.run(70 * time.Minute)
		r.equal([]any{len(r.left()), r.current().Error}, []any{0, ""})
	})
}

func TestSilentNodesInFewCalls(t *testing.T) {
	simulate(t, fakeaws.Options{Throttle: true}, func(r *rig) {
		r.run(10 * time.Minute)
		r.equal(r.cloud.Calls(), map[string]int{"DescribeVolumes": 2})
		var node *fakeaws.Instance
		for range 450 {
			node = r.launch()
			r.silent[node.ID] = true
		}
		node.Stop()
		gone := r.launch()
		gone.Terminate()
		r.silent[gone.ID], r.silent["i-0123456789abcdef0"], r.silent["*"] = true, true, true
		r.run(time.Minute)
		r.equal(r.ended, []string{gone.ID})
		r.equal(r.cloud.Calls(), map[string]int{"DescribeVolumes": 3, "DescribeInstances": 3})
	})
}

func TestVolumeKeptByHandIsNeverSweptAndIsCalledKept(t *testing.T) {
	plainly(t, func(r *rig) {
		ids := r.leak(2)
		r.flagged = ids[:1]
		r.run(3 * time.Hour)
		set := r.only()
		r.equal([]any{r.left(), set.Kept}, []any{ids, true})
		r.contains(set.Note, "kept it by hand")
		_, err := r.remove(set)
		r.ok(err)
		r.contains(r.audit[0].Detail, "kept data")
	})
}
