//go:build guest

package scenarios

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"highwater/internal/api"
	"highwater/internal/lab/guest"
	"highwater/internal/lab/labtest"
)

// byHand leaves every change of size to the scenario, but for a mount that is 90% full.
func byHand() labtest.Option {
	return labtest.Settings("defaults: {strategy: attach, min_free: 0, trend_trigger: false}")
}

// checkers has the read-only check of each filesystem that has a balloon.
func checkers() map[string]string {
	return map[string]string{"xfs": "xfs_repair -n", "ext4": "e2fsck -fn"}
}

// unmounted runs a script with a mount's device as $device, and mounts it again from fstab.
func (n node) unmounted(path, script string) {
	n.t.Helper()
	n.Sh(`device=$(findmnt -nvo SOURCE "$1"); umount "$1" || umount "$1"; `+script+`; mount "$1"`, path)
}

// checkClean also makes sure that no shrink has left anything barred, moving or unused.
func (n node) checkClean(path string) {
	n.t.Helper()
	n.unmounted(path, checkers()[strings.TrimSpace(n.Run("findmnt", "-no", "FSTYPE", path))]+` "$device"`)
	n.Sh(`test -z "$(pvs --noheadings -S 'pv_allocatable=0||pv_free>0||vg_name=""' -o pv_name)"`)
	n.lacks(`pvmove`, "lvs", "-a")
	n.lacks(`I/O error|EXT4-fs error|Corruption|WARNING: CPU`, "dmesg")
}

// unwatched fills a mount with the agent stopped, which would take that for a rate.
func (n node) unwatched(fill func()) {
	n.t.Helper()
	n.Run("systemctl", "stop", "highwater-agent")
	fill()
	n.Run("systemctl", "start", "highwater-agent")
}

// scatter writes data behind so many MiB, of which eight pieces stay in use. They are picked at random: the pieces of
// an earlier round are mapped on the volume that stays, and a shrink would have nothing to move if these took their places.
func (n node) scatter(dir string, behind int, size int64) (w *labtest.Writer) {
	n.t.Helper()
	n.unwatched(func() {
		n.Sh(`mkdir -p "$1"; for i in 1 2 3 4 5 6 7 8; do fallocate -l $(($2 / 8))M "$1/big$i"; done`, dir, strconv.Itoa(behind))
		w = n.Write(labtest.Load{Dir: dir, Total: size, FileSize: min(size/4, 4*mib)})
		w.Finish()
		n.Sh(`for big in "$1"/big*; do at=$(shuf -n 1 -i 1-$(($2 / 8 - 1)))
			truncate -s $((at + 1))M "$big"; fallocate --collapse-range -l ${at}M "$big"; done; sync`, dir, strconv.Itoa(behind))
	})
	return w
}

// lacks runs a command whose output must not match a pattern.
func (n node) lacks(pattern string, argv ...string) {
	n.t.Helper()
	if found := regexp.MustCompile(".*("+pattern+").*").FindAllString(n.Run(argv...), 5); found != nil {
		n.t.Errorf("%q shows %q", argv, found)
	}
}

// segments counts those that the kernel has loaded for a mount, and the holes among them.
func (n node) segments(path string) (all, holes int) {
	table := n.Sh(`dmsetup table "$(findmnt -nvo SOURCE "$1")"`, path)
	return strings.Count(table, "\n"), strings.Count(table, "error")
}

// brim fills a mount as a user would, and sees that df told the truth, and that the error is the plain one.
func (n node) brim(path string) {
	n.t.Helper()
	n.ctl("pause", path)
	n.Sh(`mkdir -m 777 "$1/brim"; cd "$1/brim"; as() { setpriv --reuid 1000 --regid 1000 --clear-groups "$@"; }
		as fallocate -l $(($(df -B1 --output=avail . | tail -n 1) - 100*1024*1024)) most
		as dd if=/dev/zero of=rest bs=1M count=200 oflag=direct 2>&1 | grep 'No space left'`, path)
}

func TestBalloonShrinksAndGrowsAgain(t *testing.T) {
	for _, release := range moments(guest.Bookworm, guest.Trixie) {
		for fs := range checkers() {
			t.Run(fs+" on "+release, func(t *testing.T) {
				n := start(t, labtest.Release(release), byHand())
				n.ctl("init", "/data", "--size", "24GiB", "--fs", fs, "--shrink")
				n.ctl("expand", "/data", "--to", "120GiB")
				far := n.scatter("/data", 80<<10, 200*mib)
				w := n.Write(labtest.Load{Dir: "/data", Rate: mib / 2, FileSize: mib / 4})
				n.Eventually("the space shows as spare", func() bool { s := n.mount("/data").Spare; return s != nil && s.Bytes >= 100*gib })

				t.Log(n.ctl("shrink", "/data", "--to", "24GiB", "--dry-run"))
				n.ctl("shrink", "/data", "--to", "24GiB")
				t.Logf("%+v\n%s", n.awaitEvent("/data", api.EventShrink, 1), n.Sh(`df -h; du -sh /data; agentctl status; agentctl doctor`))
				if n.noLeak(1); n.provisionedGiB() != 24 || n.Size("/data") > 24*gib || n.Size("/data") < 20*gib {
					t.Errorf("df shows %s of %d GiB", api.Size(n.Size("/data")), n.provisionedGiB())
				}
				w.Stop()
				n.lacks("highwater", "cat", "/proc/mounts")
				n.lacks("balloon|lost", "tar", "-cvf", "/dev/null", "-C", "/data", ".")
				n.Sh(`df | grep -q ' /data$'; test $(($(df -m --output=used /data | tail -n 1) - $(du -sm /data | cut -f 1))) -lt 10`)

				n.brim("/data")
				n.ctl("resume")
				n.awaitGrowth("/data", 2)
				n.awaitCalm()
				n.Sh(`fallocate -l 500M /data/more`)
				n.ctl("expand", "/data", "--to", "130GiB")
				if _, holes := n.segments("/data"); holes > 0 || n.Size("/data") < 126*gib {
					t.Errorf("it has %s and %d holes", api.Size(n.Size("/data")), holes)
				}
				far.Verify()
				w.Verify()
				n.checkClean("/data")
				n.Sh(`rm -rf /data/* /data/.[!.]*; test -z "$(ls -A /data)"; agentctl destroy /data --yes`)
				n.noLeak(0)
			})
		}
	}
}

// shrunk makes a mount of 4 GiB that has been 12, with data in many places.
func (n node) shrunk(path, fs string) *labtest.Writer {
	n.t.Helper()
	n.ctl("init", path, "--size", "4GiB", "--fs", fs, "--shrink")
	n.ctl("expand", path, "--to", "12GiB")
	w := n.scatter(path, 8000, 20*mib)
	n.ctl("shrink", path, "--to", "4GiB")
	return w
}

func TestBalloonOutlastsTheToolsAndHighwater(t *testing.T) {
	for fs, c := range map[string]struct{ defragment, repair string }{
		"xfs":  {`xfs_fsr -v /data; xfs_fsr -v /mnt; xfs_fsr -v /mnt/highwater-balloon || :`, `xfs_repair "$device"`},
		"ext4": {`e4defrag /data; e4defrag /mnt || :`, `e2fsck -fyD "$device" || test $? = 1`},
	} {
		for _, release := range moments(guest.Trixie, guest.Bookworm) {
			t.Run(fs+" on "+release, func(t *testing.T) {
				n := start(t, labtest.Release(release), byHand())
				w := n.shrunk("/data", fs)
				size := n.Size("/data")
				n.Sh(`mount "$(findmnt -nvo SOURCE /data)" /mnt; where() { filefrag -e /mnt/highwater-balloon; }; before=$(where)
					` + c.defragment + `; fstrim -v /data || :; rm -f /mnt/highwater-balloon || :; test "$(where)" = "$before"; umount /mnt
					mount -o remount,noatime /data; mount /data || :; mount -a; test "$(grep -c ' /data ' /proc/mounts)" = 1`)
				n.unmounted("/data", c.repair)
				n.awaitCalm()
				n.ctl("doctor")

				n.Sh(`systemctl disable --now highwater-agent; mkdir /root/away; mv /usr/bin/highwater-agent /usr/bin/agentctl /root/away; sync`)
				n.PowerCut()
				n.Eventually("it is mounted", func() bool { _, exit := n.Try("mountpoint", "/data"); return exit == 0 })
				if w.Verify(); n.Size("/data") < size-50*mib || n.Size("/data") > size+50*mib {
					t.Errorf("df showed %s, and now shows %s", api.Size(size), api.Size(n.Size("/data")))
				}
				n.Sh(`mv /root/away/* /usr/bin; systemctl enable --now highwater-agent`)
				n.awaitCalm()
				n.brim("/data")
				n.unwatched(func() { n.Sh(`rm -r /data/brim; sync`) })

				t.Log(n.ctl("unshrink", "/data"))
				if _, holes := n.segments("/data"); holes > 0 || n.Size("/data") < 11*gib {
					t.Errorf("it has %s and %d holes", api.Size(n.Size("/data")), holes)
				}
				w.Verify()
				n.checkClean("/data")
			})
		}
	}
}

// loseBalloon tries again if the agent has sealed it meanwhile.
func (n node) loseBalloon() {
	n.t.Helper()
	n.Sh(`mount "$(findmnt -nvo SOURCE /data)" /mnt; cd /mnt
		until chattr -i highwater-balloon && rm highwater-balloon; do sleep 1; done; cd /; umount /mnt`)
}

func TestBalloonThatIsLostIsMappedAtOnce(t *testing.T) {
	for fs := range checkers() {
		t.Run(fs, func(t *testing.T) {
			n := start(t, byHand())
			w := n.shrunk("/data", fs)
			n.ctl("pause")
			n.loseBalloon()
			n.awaitCondition(api.ConditionUnmapped)
			t.Logf("%+v", n.awaitGrowth("/data", 2))
			n.refused("not mapped", "doctor")
			if _, holes := n.segments("/data"); holes > 0 {
				t.Errorf("%d holes are left", holes)
			}
			n.brim("/data")
			w.Verify()
			n.checkClean("/data")
		})
	}
}

func TestBalloonOnAFragmentedFilesystem(t *testing.T) {
	for fs := range checkers() {
		t.Run(fs, func(t *testing.T) {
			n := start(t, byHand())
			n.ctl("init", "/data", "--size", "8GiB", "--fs", fs, "--shrink")
			n.ctl("expand", "/data", "--to", "20GiB")
			// One block stays of every 10 MiB of the first file, and of every 60 MiB of the second.
			const sieve = `for at in $(seq 0 "$3" $(($2 - $3))); do
				echo "pwrite -q ${at}m 4k"; echo "fpunch $((at * 1024 + 4))k $(($3 * 1024 - 4))k"; done | xfs_io "/data/$1"; sync`
			const read = `for f in fine coarse; do seq 0 10 12900 | sed 's/.*/pread -v &m 16/' | xfs_io /data/$f; done | grep -c 'cd cd'`
			n.unwatched(func() {
				n.Sh(`fallocate -l 5000M /data/fine; fallocate -l 12960M /data/coarse`)
				n.Sh(sieve, "fine", "5000", "10")
				n.Sh(sieve, "coarse", "12960", "60")
			})
			w := n.Write(labtest.Load{Dir: "/data", Rate: mib / 8, FileSize: mib / 8})
			n.Eventually("the space shows as spare", func() bool { s := n.mount("/data").Spare; return s != nil && s.Bytes >= 16*gib })
			n.refused("small pieces", "shrink", "/data", "--to", "3GiB")
			n.ctl("shrink", "/data", "--to", "8GiB")
			all, holes := n.segments("/data")
			t.Logf("%d segments, %d holes: %+v", all, holes, n.awaitEvent("/data", api.EventShrink, 1))
			if w.Stop(); n.provisionedGiB() != 8 || n.Cloud.Created() != 2 || holes < 100 {
				t.Errorf("%+v", n.Cloud.Volumes())
			}
			n.brim("/data")
			n.checkClean("/data")
			if blocks := strings.TrimSpace(n.Sh(read)); blocks != strconv.Itoa(500+216) {
				t.Errorf("%s blocks have their data", blocks)
			}
		})
	}
}

func TestBalloonThroughFiftyCycles(t *testing.T) {
	n := start(t, byHand())
	var writers []*labtest.Writer
	for fs := range checkers() {
		n.ctl("init", "/"+fs, "--size", "2GiB", "--fs", fs, "--shrink")
		writers = append(writers, n.Write(labtest.Load{Dir: "/" + fs, Rate: mib / 64, FileSize: mib / 16}))
	}
	const both = `agentctl "$1" /xfs "$2" "$3" & agentctl "$1" /ext4 "$2" "$3"; wait $!`
	// Each cycle leaves a small file behind a large one, and so in another place.
	const fill = `for fs in xfs ext4; do fallocate -l "$2" /$fs/big; fallocate -l 1M /$fs/kept$1; rm /$fs/big; done; sync`
	var most int
	for i := range 50 {
		size := strconv.Itoa(2+i*7%5) + "GiB"
		n.Sh(both, "expand", "--by", size)
		n.unwatched(func() { n.Sh(fill, strconv.Itoa(i), size) })
		n.Sh(both, "shrink", "--to", "2GiB")
		if all, _ := n.segments("/" + []string{"xfs", "ext4"}[i%2]); n.provisionedGiB() != 4 {
			t.Fatalf("after cycle %d: %+v", i, n.Cloud.Volumes())
		} else {
			most = max(most, all)
		}
	}
	t.Logf("at most %d segments", most)
	for _, w := range writers {
		w.Stop()
	}
	n.noLeak(2)
	for fs := range checkers() {
		n.brim("/" + fs)
		n.checkClean("/" + fs)
	}
}

func TestBalloonRestoredFromSnapshots(t *testing.T) {
	n := start(t, byHand())
	for fs := range checkers() {
		n.shrunk("/"+fs, fs)
		n.ctl("expand", "/"+fs, "--by", "2GiB")
		n.Sh(`(cd "$1"; cksum *) >"/root/$2"; sync`, "/"+fs, fs)
	}
	w := n.Write(labtest.Load{Dir: "/xfs", Rate: mib / 4, FileSize: mib / 4})
	n.Eventually("the writer has synced a file", func() bool { return w.Tally().Files > 0 })
	set := n.snapshotAll()
	w.Stop()
	n.Relaunch()
	n.restore(set)
	n.Run("vgchange", "-ay")
	for fs := range checkers() {
		n.Sh(`mount "/$1"; cd "/$1"; cut -d ' ' -f 3 "/root/$1" | xargs cksum | cmp - "/root/$1"; cd /; agentctl adopt "/$1"`, fs)
		n.ctl("expand", "/"+fs, "--by", "1GiB")
		if _, holes := n.segments("/" + fs); holes == 0 || n.Size("/"+fs) > 7*gib {
			t.Errorf("%s has %s and %d holes", fs, api.Size(n.Size("/"+fs)), holes)
		}
		n.brim("/" + fs)
		n.checkClean("/" + fs)
	}
}
