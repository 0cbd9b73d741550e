package agent_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"highwater/ebs"
	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
	"highwater/internal/lab/sim"
)

func (w *world) mountPlain(path string, sizeGiB int, way sim.Plain) (volumeID string) {
	w.t.Helper()
	id, err := w.MountPlain(path, fakeaws.VolumeSpec{SizeGiB: sizeGiB}, way)
	w.must(err)
	return id
}

func (w *world) refuses(reason string, cmd api.Command) {
	w.t.Helper()
	if _, err := w.Do(cmd); err == nil || !strings.Contains(err.Error(), reason) {
		w.t.Fatalf("%s %s: got %v, want a refusal with %q", cmd.Verb, cmd.Path, err, reason)
	}
}

// onlyEnlarged checks that the operator's volumes are all there is, and are as they were but for their size.
func (w *world) onlyEnlarged() {
	w.t.Helper()
	if w.cloud.Created() != 0 || slices.ContainsFunc(w.cloud.Volumes(), func(v fakeaws.Volume) bool {
		return v.DeleteOnTermination || v.Tags[ebs.TagManaged] != ""
	}) {
		w.t.Errorf("%+v", w.cloud.Volumes())
	}
}

// writeSteadily fails the test if a write does not fit.
func (w *world) writeSteadily(path string, perSecond int64, lasting time.Duration) {
	w.t.Helper()
	for end := time.Now().Add(lasting); time.Now().Before(end); time.Sleep(time.Second) {
		if !w.Write(path, perSecond) {
			w.t.Fatalf("%s is full, at %d GiB: %+v", path, w.paidGiB(), w.conditions())
		}
	}
}

func TestKillDuringGrowthWithoutLVM(t *testing.T) {
	for name, way := range map[string]sim.Plain{"m5.large": sim.OnGPT, "m4.large": sim.WholeDisk} {
		t.Run(name, func(t *testing.T) {
			atEveryMoment(t, setup{instance: fakeaws.InstanceSpec{Type: name}}, 12, func(w *world, arm func()) {
				w.mountPlain(data, 100, way)
				w.do(api.Command{Verb: api.Adopt})
				time.Sleep(time.Minute)
				arm()
				w.fillTo(92)
				w.awaitRest(0, 30*time.Second)
				time.Sleep(time.Minute)
				if events := w.events(api.EventGrow); len(events) != 1 || !events[0].InPlace || w.paidGiB() > 120 {
					w.t.Errorf("%d GiB after %+v", w.paidGiB(), events)
				}
				w.expectAllInUse()
				w.onlyEnlarged()
			})
		})
	}
}

func TestWithoutLVMItGrowsOnceEachFaultHasEnded(t *testing.T) {
	for _, f := range []fakeaws.Fault{
		{Kind: fakeaws.Denied, Action: "ModifyVolume"}, {Kind: fakeaws.Throttle}, {Kind: fakeaws.ServerError}, {Kind: fakeaws.Hang},
		{Kind: fakeaws.ModifyLimit}, {Kind: fakeaws.ModifyStall}, {Kind: fakeaws.ModifyFail, Count: 1},
	} {
		t.Run(string(f.Kind), func(t *testing.T) {
			simulate(t, setup{settings: "defaults: {strategy: attach}"}, func(w *world) {
				w.mountPlain(data, 100, sim.OnGPT)
				w.do(api.Command{Verb: api.Adopt})
				w.inject(f)
				w.fillTo(92)
				time.Sleep(4 * time.Minute)
				if w.Agent().Status().Worst() != api.Critical || len(w.events(api.EventFailure)) > 4 {
					w.t.Errorf("%+v after %+v", w.conditions(), w.events(api.EventFailure))
				}
				w.cloud.ClearFaults()
				w.await("growth", 3*time.Minute, w.roomy)
				w.awaitRest(0, 10*time.Minute)
				w.onlyEnlarged()
			})
		})
	}
}

func TestWithoutLVMAnIdleMountMakesNoCallAndRunsNoCommand(t *testing.T) {
	simulate(t, setup{settings: "mounts: [/data]"}, func(w *world) {
		w.mountPlain(data, 2048, sim.OnGPT)
		w.fillTo(15)
		time.Sleep(5 * time.Minute)
		calls, commands := w.calls(), w.Commands()
		if time.Sleep(3 * time.Hour); w.calls() != calls || w.Commands() != commands || len(w.conditions()) > 0 {
			w.t.Errorf("%d calls and %d commands, with %+v", w.calls()-calls, w.Commands()-commands, w.conditions())
		}
		if s := w.Agent().Status().Mounts[0].Spare; s.MonthlyCost < 130 || s.MonthlyCost > 140 || s.Blocked == "" {
			w.t.Errorf("2 TiB at 15%% used shows %+v", s)
		}
	})
}

func TestAdoptRefusesWhatCouldNotBeEnlarged(t *testing.T) {
	simulate(t, setup{}, func(w *world) {
		for path, spec := range map[string]fakeaws.VolumeSpec{
			"/Multi-Attach": {SizeGiB: 10, Type: "io2", IOPS: 100, MultiAttach: true}, "/magnetic": {SizeGiB: 10, Type: "standard"},
		} {
			_, err := w.MountPlain(path, spec, sim.WholeDisk)
			w.must(err)
			w.refuses(" "+path[1:], api.Command{Verb: api.Adopt, Path: path})
		}
		w.mountPlain("/blocked", 10, sim.Blocked)
		w.refuses("behind", api.Command{Verb: api.Adopt, Path: "/blocked"})
		w.HideSerial(w.mountPlain("/other", 10, sim.WholeDisk))
		w.refuses("does not lie on an EBS volume", api.Command{Verb: api.Adopt, Path: "/other"})

		w.Reload(w.parse("observe_only: true"))
		w.do(api.Command{Verb: api.Adopt, Path: "/blocked"})
		time.Sleep(time.Minute)
		if s := w.Agent().Status(); s.Mounts[0].Usage == nil || !w.shows("cannot-grow") || s.Worst() != api.Info {
			w.t.Errorf("%+v", s)
		}
		w.Reload(w.parse("mounts: [/Multi-Attach]"))
		w.fill("/Multi-Attach", 95)
		if time.Sleep(time.Minute); w.Agent().Status().Worst() != api.Critical || w.paidGiB() != 40 {
			w.t.Errorf("%d GiB, and %+v", w.paidGiB(), w.conditions())
		}
	})
}

func TestAnMBRIsNeverGrownPastWhatItCanCount(t *testing.T) {
	simulate(t, setup{}, func(w *world) {
		w.mountPlain(data, 2040, sim.OnMBR)
		w.do(api.Command{Verb: api.Adopt})
		w.fillTo(95)
		if c := w.awaitCondition("at-maximum", time.Minute); !strings.Contains(c.Cause, "MBR") || w.paidGiB() != 2048 {
			w.t.Errorf("%d GiB, and %+v", w.paidGiB(), c)
		}
	})
}

func TestTheStatementThatAdoptPrintsIsAllThatARootNeedsBesidesReading(t *testing.T) {
	simulate(t, setup{}, func(w *world) {
		id := w.mountPlain("/", 8, sim.OnGPT)
		w.enforceShipped("agent.json")
		_, err := w.Do(api.Command{Verb: api.Adopt, Path: "/"})
		text := fmt.Sprint(err)
		from, to := strings.Index(text, "{"), strings.Index(text, "}")
		if from < 0 || !strings.Contains(text, id) {
			w.t.Fatal(err)
		}
		w.enforce([]byte(`{"Version": "2012-10-17", "Statement": [` + text[from:to+1] +
			`, {"Effect": "Allow", "Action": ["ec2:DescribeVolumes*", "ec2:DescribeInstanceTypes"], "Resource": "*"}]}`))
		w.do(api.Command{Verb: api.Adopt, Path: "/"})
		w.passesDoctor()
		w.fill("/", 60)
		if time.Sleep(time.Hour); w.paidGiB() != 8 || len(w.conditions()) > 0 {
			w.t.Errorf("at 60%% it has %d GiB, and %+v", w.paidGiB(), w.conditions())
		}
		w.writeSteadily("/", gib/3600/4, 6*time.Hour)
		if m := w.Agent().Status().Mounts[0]; w.paidGiB() < 9 || w.paidGiB() > 11 || m.MaxBytes != 512*gib {
			w.t.Errorf("%d GiB, up to %s", w.paidGiB(), m.MaxBytes)
		}
	})
}

func TestALargeRootMayStillDouble(t *testing.T) {
	simulate(t, setup{settings: "mounts: [/]"}, func(w *world) {
		w.mountPlain("/", 1000, sim.WholeDisk)
		time.Sleep(time.Minute)
		w.fill("/", 95)
		w.await("growth", time.Minute, func() bool { return w.hasRoom("/") })
		if w.restart(); w.Agent().Status().Mounts[0].MaxBytes != 2000*gib {
			w.t.Errorf("%+v", w.Agent().Status().Mounts[0])
		}
	})
}

func TestTheKubeletsMountStaysUnderItsThresholdsUnlessToldOtherwise(t *testing.T) {
	for settings, grows := range map[string]bool{"": true, "defaults: {max_used: 90%}": false} {
		simulate(t, setup{settings: settings}, func(w *world) {
			w.do(api.Command{Verb: api.Init, Size: 2048 * gib})
			w.fillTo(84)
			if time.Sleep(5 * time.Minute); w.paidGiB() != 2048 {
				w.t.Error("it grew without a kubelet")
			}
			w.PutKubeletOn(data)
			time.Sleep(5 * time.Minute)
			if used, size, _ := w.Sizes(data); (used*10 < size*8) != grows {
				w.t.Errorf("with %q, %s of %s are used", settings, api.Size(used), api.Size(size))
			}
		})
	}
}

func TestAWriterThatIsTooFastIsNamedBeforeTheDiskFills(t *testing.T) {
	simulate(t, setup{}, func(w *world) {
		w.mountPlain(data, 100, sim.WholeDisk)
		w.do(api.Command{Verb: api.Adopt})
		w.writeSteadily(data, 20<<20, 2*time.Hour)
		if len(w.conditions()) > 0 {
			w.t.Errorf("at a rate that it sustains: %+v", w.conditions())
		}
		w.writeSteadily(data, 0, 26*time.Hour)
		for i := 0; !w.shows("too-fast"); i++ {
			if w.writeSteadily(data, 80<<20, time.Minute); i > 600 {
				w.t.Fatal("it is never named")
			}
		}
		w.writeSteadily(data, 80<<20, 5*time.Minute)
		w.await("the warning ends with the writer", time.Hour, func() bool { return !w.shows("too-fast") })
	})
}

func TestDoctorNamesAnUnwatchedDiskThatIsNearlyFull(t *testing.T) {
	simulate(t, setup{}, func(w *world) {
		w.init()
		w.mountPlain("/roomy", 100, sim.WholeDisk)
		w.mountPlain("/crowded", 100, sim.WholeDisk)
		w.fill("/crowded", 97)
		failed := slices.DeleteFunc(w.Agent().Doctor(context.Background()), func(c api.Check) bool { return c.Result == api.Passed })
		if len(failed) != 1 || failed[0].Name != "/crowded" || failed[0].Result != api.Failed {
			w.t.Errorf("%+v", failed)
		}
	})
}

func TestAMountsOwnSettingsCanWithdrawTheConsent(t *testing.T) {
	for _, setting := range []string{"modify_adopted: false", "strategy: attach"} {
		simulate(t, setup{settings: "mounts: [{path: /data, " + setting + "}]"}, func(w *world) {
			w.mountPlain(data, 100, sim.WholeDisk)
			w.fillTo(95)
			w.awaitCondition("cannot-grow", time.Minute)
			w.refuses("do not allow", api.Command{Verb: api.Adopt, Path: data})
			if time.Sleep(time.Hour); w.paidGiB() != 100 {
				w.t.Errorf("with %s it has %d GiB", setting, w.paidGiB())
			}
		})
	}
}

func TestADiskInTheWayOfANewMountIsNotGrownAndDoesNotCancelIt(t *testing.T) {
	simulate(t, setup{}, func(w *world) {
		w.mountPlain(data, 10, sim.WholeDisk)
		w.Reload(w.parse("mounts: [{path: /data, create: true}]"))
		w.fillTo(95)
		time.Sleep(5 * time.Minute)
		w.UnmountByHand(data)
		if w.awaitRest(1, 3*time.Minute); w.paidGiB() != 110 {
			w.t.Errorf("%d GiB", w.paidGiB())
		}
	})
}

func TestAnotherDiskMountedDuringAGrowthIsNamed(t *testing.T) {
	simulate(t, setup{settings: "mounts: [/data]"}, func(w *world) {
		w.mountPlain(data, 100, sim.WholeDisk)
		w.inject(fakeaws.Fault{Kind: fakeaws.ModifyStall})
		w.fillTo(95)
		time.Sleep(10 * time.Second)
		w.mountPlain(data, 50, sim.WholeDisk)
		w.cloud.ClearFaults()
		w.awaitCondition("mount-changed", time.Minute)
	})
}
