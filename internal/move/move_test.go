package move

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"highwater/agent/settings"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/lvm"
)

// bench moves a real folder with the real rsync. It stands in for the agent and for mounts, which the guest's scenarios cover.
type bench struct {
	*testing.T
	*Mover
	staged, committed, switched, rehomed bool
	oldVolume                            api.Volume
	oldKey                               string
	kept, encrypted, notAtBoot           bool
	// fstab says of each of its other mount points whether it has been mounted.
	fstab map[string]bool
	// at is called at each step, and can change the world or panic, as a kill.
	at func(step string)
}

func newBench(t *testing.T) *bench {
	t.Parallel()
	dir := t.TempDir()
	b := &bench{T: t, at: func(string) {}, oldVolume: api.Volume{ID: "vol-1", Type: "gp3", GiB: 8, DeleteOnTermination: true}}
	b.Mover = &Mover{
		Path: dir + "/data", Staging: dir + "/move/new", Journal: dir + "/move", Agent: b, Host: b, Report: b, Settings: new(settings.Settings),
	}
	b.must(os.MkdirAll(b.Path+"/dir", 0o755))
	b.write(b.Path+"/dir/file", "first")
	return b
}

func (b *bench) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *bench) write(path, text string) {
	b.Helper()
	b.must(os.WriteFile(path, []byte(text), 0o644))
	b.must(os.Chtimes(path, time.Time{}, time.Unix(1e9, 0))) // so that rsync alone would miss a change
}

func (b *bench) expect(top, text string) {
	b.Helper()
	if have, err := os.ReadFile(top + "/dir/file"); string(have) != text {
		b.Fatalf("%s has %q, want %q: %v", top, have, text, err)
	}
}

func (b *bench) move(req Request) (Result, error) {
	req.Confirm = func(Plan) error { return nil }
	return b.Mover.Run(b.Context(), req)
}

// killAt says whether the move got as far as its nth step.
func (b *bench) killAt(n int) (killed bool) {
	b.at = func(string) {
		if n--; n < 0 {
			panic("killed")
		}
	}
	defer func() { killed, b.at = recover() == "killed", func(string) {} }()
	_, err := b.move(Request{})
	b.must(err)
	return false
}

func (b *bench) Step(text string)                { b.at(text) }
func (b *bench) Stage(text string) func(float64) { b.at(text); return func(float64) {} }

func (b *bench) Status(context.Context) (s api.Status, _ error) {
	if b.staged && !b.rehomed {
		s.Mounts = []api.Mount{{Path: b.Staging}}
	}
	return s, nil
}

func (b *bench) Volumes(context.Context) ([]api.Attached, error) {
	return []api.Attached{{Volume: b.oldVolume, Disk: "/dev/old", KMSKey: b.oldKey}}, nil
}

func (b *bench) Do(_ context.Context, cmd api.Command, _ func(string)) (api.Result, error) {
	defer b.at(string(cmd.Verb))
	b.kept = b.kept || cmd.Keep || cmd.Verb == api.Keep
	if b.staged, b.rehomed = cmd.Verb != api.Destroy, cmd.Verb == api.Rehome; !b.staged {
		return api.Result{}, os.RemoveAll(b.Staging)
	}
	return api.Result{}, os.MkdirAll(b.Staging, 0o755)
}

func (b *bench) Locate(path string) (lvm.Mount, error) {
	if path == b.Staging && b.staged || path == b.Path && b.switched {
		return lvm.Mount{UUID: "new"}, nil
	} else if path == b.Staging || path == b.Path {
		return lvm.Mount{}, lvm.ErrNotMounted
	}
	return lvm.Mount{UUID: "old", Filesystem: "ext4", Plain: "/dev/old"}, nil
}

func (b *bench) DisksUnder(lvm.Mount) []lvm.Disk {
	return []lvm.Disk{{Path: "/dev/old", Size: 8 * api.GiB}}
}
func (b *bench) Usage(string) (lvm.Usage, error) { return lvm.Usage{}, nil }
func (b *bench) Check(lvm.Mount) (bool, error)   { return false, nil }
func (b *bench) Protect(bool) error              { b.at("protect"); return nil }
func (b *bench) SetReadOnly(bool) error {
	return errors.New("a folder's filesystem must stay writable")
}
func (b *bench) Committed(string) (bool, error) { return b.committed, nil }
func (b *bench) RemoveStaging() error           { b.at("unstage"); return nil }

func (b *bench) AtBoot(string) (bool, error) { return !b.notAtBoot, nil }
func (b *bench) Encrypted(string) bool       { return b.encrypted }

func (b *bench) MountListed(_ context.Context, path string) error {
	if _, listed := b.fstab[path]; !listed {
		return lvm.ErrNotInFstab
	}
	b.fstab[path] = true
	return nil
}

func (b *bench) Commit(context.Context, string, []string) error {
	b.committed = true
	b.at("commit")
	return nil
}

func (b *bench) Switch(context.Context, string, string) error {
	b.switched = true
	b.at("switch")
	return nil
}

func TestAKillAtEachStepLosesNothing(t *testing.T) {
	const steps = 16
	for n := range steps + 1 {
		t.Run(strconv.Itoa(n), func(t *testing.T) {
			b, old, now := newBench(t), "first", "first"
			if killed := b.killAt(n); killed != (n < steps) {
				t.Fatalf("a move has not %d steps", steps)
			}
			switch {
			case b.committed: // so the new mount is the truth
				now = "newer"
				b.write(b.Staging+"/dir/file", now)
				if _, err := b.Undo(t.Context()); err == nil {
					t.Error("it was undone after the switch")
				}
			case exists(b.Path + "/dir"):
				old, now = "other", "other"
				b.write(b.Path+"/dir/file", now)
			case os.MkdirAll(b.Path+"/dir", 0o755) == nil:
				t.Error("the path takes writes, and lacks the data")
			}
			result, err := b.move(Request{})
			if b.must(err); !result.Switched || !b.switched || !b.rehomed {
				t.Errorf("%+v", result)
			}
			b.expect(b.Staging, now)
			b.expect(b.Path+api.OldSuffix, old)
			if names, _ := filepath.Glob(b.Path + "*"); len(names) != 2 {
				t.Errorf("it has left %q", names)
			}
		})
	}
}

func TestAnUndoPutsABarredFolderBack(t *testing.T) {
	b := newBench(t)
	if !b.killAt(7) || exists(b.Path+"/dir") {
		t.Fatal("the folder is not barred")
	}
	for _, changes := range []bool{true, false} {
		result, err := b.Undo(t.Context())
		if b.must(err); result.Changed != changes || b.staged || exists(b.Journal) || exists(b.Path+api.OldSuffix) {
			t.Errorf("%+v", result)
		}
		b.expect(b.Path, "first")
	}
}

func TestUsersAreNamedAndWaitedFor(t *testing.T) {
	b := newBench(t)
	user := exec.CommandContext(t.Context(), "sleep", "100")
	user.Dir = b.Path + "/dir"
	b.must(user.Start())
	named := "sleep (process " + strconv.Itoa(user.Process.Pid)
	if _, err := b.move(Request{Wait: time.Millisecond}); err == nil || !strings.Contains(err.Error(), named) || b.committed {
		t.Fatal(err)
	}
	b.at = func(step string) {
		if strings.Contains(step, named) {
			b.write(b.Path+"/dir/file", "later")
			b.must(user.Process.Kill())
			_ = user.Wait()
		}
	}
	_, err := b.move(Request{})
	b.must(err)
	b.expect(b.Staging, "later")
}

func TestAWriteThatGetsPastTheBarIsCopied(t *testing.T) {
	b := newBench(t)
	outside, barred := filepath.Dir(b.Path)+"/link", false
	b.must(os.Link(b.Path+"/dir/file", outside))
	b.at = func(step string) {
		if barred = barred || strings.Contains(step, "barring"); barred && strings.HasPrefix(step, "Verifying") {
			b.write(outside, "sneak")
			b.at = func(string) {}
		}
	}
	result, err := b.move(Request{})
	b.must(err)
	if b.expect(b.Staging, "sneak"); !strings.Contains(strings.Join(result.Plan.Notes, ""), "Hard links from outside") {
		t.Errorf("%+v", result.Plan)
	}
}

func TestAnotherFolderAtThePathIsNeverCopied(t *testing.T) {
	b := newBench(t)
	_, err := b.move(Request{CopyOnly: true})
	b.must(err)
	b.must(os.Rename(b.Path, b.Path+".away"))
	b.must(os.Mkdir(b.Path, 0o755))
	_, err = b.move(Request{})
	if _, undo := b.Undo(t.Context()); !errors.Is(err, errSourceGone) || !errors.Is(undo, errSourceGone) {
		t.Error(err, undo)
	}
	b.expect(b.Staging, "first")
}

func TestThePlan(t *testing.T) {
	b := newBench(t)
	for _, dies := range []bool{true, false} {
		b.oldVolume.DeleteOnTermination = dies
		result, err := b.DryRun(t.Context(), api.Command{})
		if b.must(err); result.Plan.Keep == dies || result.Plan.Filesystem != "ext4" || result.Plan.Size != api.GiB || exists(b.Journal) {
			t.Errorf("%+v", result.Plan)
		}
	}
	_, err := b.move(Request{CopyOnly: true})
	b.must(err)
	if _, err := b.move(Request{Flags: api.Command{Filesystem: "xfs"}}); err == nil || !strings.Contains(err.Error(), "other flags") {
		t.Error(err)
	}
}

func TestWhatTheSystemNeedsIsRefused(t *testing.T) {
	for path, refused := range map[string]bool{
		"/": true, "/usr": true, "/etc/app": true, "/var": true, "/var/lib": true, "/usr/lib/app": true, api.Staging("/data"): true,
		"/data": false, "/var/lib/containerd": false, "/usr/local/pgsql": false, "/var/lib/highwater-server": false, "/etcd": false,
	} {
		if err := checkPath(path); (err != nil) != refused {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestNewVolumesAreLikeTheOldUnlessSet(t *testing.T) {
	b := newBench(t)
	b.oldKey = "theirs"
	io2 := api.Volume{Type: "io2", GiB: 500, IOPS: 20000}
	for _, c := range []struct {
		old   api.Volume
		set   map[string]string
		want  ebs.Spec
		notes int
	}{
		{io2, nil, ebs.Spec{Type: "io2", IOPS: 20000, KMSKey: "theirs"}, 0},
		{io2, map[string]string{"volume.type": "gp3", "volume.kms_key": "mine"}, ebs.Spec{Type: "gp3", KMSKey: "mine"}, 2},
		{api.Volume{Type: "gp3", GiB: 8, IOPS: 3000, Throughput: 125}, nil, ebs.Spec{Type: "gp3", KMSKey: "theirs"}, 0},
		{api.Volume{Type: "gp2", GiB: 2000}, nil, ebs.Spec{Type: "gp3", IOPS: 6000, Throughput: 250, KMSKey: "theirs"}, 0},
	} {
		b.oldVolume, c.want.Encrypted = c.old, true
		r, err := b.plan(t.Context(), api.Command{Settings: c.set})
		b.must(err)
		asked, _, err := b.Settings.With(b.Path, r.Init.Settings, settings.Facts{})
		smallest, _ := c.want.Sizes()
		if b.must(err); r.Plan.Volume != c.want || asked.Volume.Over(ebs.DefaultSpec()) != c.want || len(r.Plan.Notes) != c.notes ||
			r.Init.Size != api.Size(smallest)*api.GiB {
			t.Errorf("%+v gives %+v", c, r)
		}
	}
}

func TestAKeepAfterThePlanCounts(t *testing.T) {
	b := newBench(t)
	if _, err := b.move(Request{CopyOnly: true}); err != nil || b.kept {
		t.Fatal(err)
	}
	b.oldVolume.DeleteOnTermination = false
	if result, err := b.move(Request{}); err != nil || !b.kept || !result.Plan.Keep {
		t.Error(result, err)
	}
}

func TestASourceThatAMoveWouldHarmIsRefused(t *testing.T) {
	for cause, arrange := range map[string]func(*bench){
		"dm-crypt":            func(b *bench) { b.encrypted = true },
		"boot does not mount": func(b *bench) { b.notAtBoot = true },
		"logins":              func(b *bench) { b.must(os.Mkdir(b.Path+"/.ssh", 0o700)) },
	} {
		t.Run(cause, func(t *testing.T) {
			b := newBench(t)
			arrange(b)
			if _, err := b.move(Request{}); err == nil || !strings.Contains(err.Error(), cause) || b.staged {
				t.Error(err)
			}
		})
	}
}

func TestOptionsAreKeptOrNoted(t *testing.T) {
	var p planner
	p.place.mount.Options, p.place.mount.VFSOptions = "ro,nodev,relatime,nosymfollow", `ro,sync,context="a:b:c:s0:c1,c2",errors=remount-ro`
	if p.chooseOptions(); strings.Join(p.Options, ",") != "nodev,nosymfollow" || !strings.Contains(p.Plan.Notes[0], " context, ro, sync.") {
		t.Error(p.Options, p.Plan.Notes)
	}
}

func TestAResumedSwitchMountsAgainAndNamesWhatIsLeft(t *testing.T) {
	b := newBench(t)
	for n := 7; !b.committed; n++ {
		b.killAt(n)
	}
	r, err := b.journal().load()
	b.must(err)
	r.Mounts, b.fstab = []string{b.Path + "/wal", b.Path + "/byhand"}, map[string]bool{b.Path + "/wal": false}
	b.must(b.journal().save(r))
	reader := exec.CommandContext(t.Context(), "sleep", "100")
	reader.Dir = r.Plan.Aside
	b.must(reader.Start())
	result, err := b.move(Request{})
	if b.must(err); !b.fstab[b.Path+"/wal"] || !slices.Equal(result.Unmounted, r.Mounts[1:]) || !strings.Contains(result.Message, "/byhand") ||
		!slices.Contains(result.Restart, describe(reader.Process.Pid)) {
		t.Errorf("%+v", result)
	}
}

func TestOnlyABarWithNoMoveIsAbandoned(t *testing.T) {
	b := newBench(t)
	sign, stopped := lvm.MoveStopOf(b.Staging), false
	b.at = func(step string) {
		stopped = stopped || strings.Contains(step, "barring")
		if sign.Planned() != stopped || sign.Abandoned(b.Path) {
			t.Errorf("the sign is wrong at %q", step)
		} else if step == "commit" {
			panic("killed")
		}
	}
	defer func() {
		if recover() != "killed" || sign.Planned() || !sign.Abandoned(b.Path) {
			t.Error("the kill is not seen")
		}
	}()
	_, _ = b.move(Request{})
}
