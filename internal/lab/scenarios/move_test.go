//go:build guest

package scenarios

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
	"highwater/internal/move"
)

// oddFiles fills the working directory with what a careless copy loses.
const oddFiles = `mkdir -p odd/empty 'odd/a [b]*'; chown 1234:5678 . odd; chmod 2750 .; cd odd
	echo one >plain; ln plain 'a [b]*/linked'; ln -s /nowhere dangling; mkfifo pipe; mknod whiteout c 0 0; echo same >same
	cp /bin/true setuid; chown 77:88 setuid; chmod 4711 setuid
	setfattr -n security.capability -v 0sAQAAAgAgAAAAAAAAAAAAAAAAAAA= setuid
	setfacl -m u:4321:r plain; setfacl -d -m g:99:rwx empty; setfattr -n user.note -v hello plain
	setfattr -n trusted.overlay.opaque -v y empty; setfattr -n security.selinux -v system_u:object_r:var_t:s0 same
	truncate -s 500G 'a [b]*/sparse'; ln 'a [b]*/sparse' sparse
	for at in 0 70000 400000; do dd if=/dev/urandom of=sparse bs=1M count=1 seek=$at conv=notrunc status=none; done; cd ..`

// fingerprint uses nothing that the move does. tar reads a sparse file's data and the places of its holes.
func (n node) fingerprint(path string) string {
	return n.Sh(`cd "$1"; tar -c --sparse --sort=name --numeric-owner --format=gnu -b 512 . | cksum
		find . -printf '%p %y %m %U %G %T@ %n %l\n' | sort | cksum
		find . | sort | xargs -d '\n' getfattr -h -d -m '^(user|security|system|trusted.overlay)' | cksum`, path)
}

// startMove runs a move as a unit that keeps its exit status, and writes its result to /run/move.json.
func (n node) startMove(args ...string) {
	n.Sh(`rm -f /run/move.*; systemd-run --quiet --collect --unit move \
		sh -c 'agentctl move --yes --json "$@" >/run/move.json 2>/run/move.log; echo $? >/run/move.exit' - "$@"`, args...)
}

func (n node) awaitMoveSays(text string) {
	n.t.Helper()
	n.Sh(`until grep -qsF -- "$1" /run/move.log; do [ ! -e /run/move.exit ] || { cat /run/move.log; exit 1; }; sleep 0.3; done`, text)
}

// awaitMoveNames waits until the copy is done, and a user is named.
func (n node) awaitMoveNames(user string) {
	n.t.Helper()
	n.awaitMoveSays("Ready to switch")
	n.Sh(`sed -n '/Ready to switch/,$p' /run/move.log | grep -F -- "$1"`, user)
}

func (n node) awaitMove() (result move.Result) {
	n.t.Helper()
	n.t.Log(n.Sh(`until [ -s /run/move.exit ]; do sleep 0.3; done; cat /run/move.log; exit "$(cat /run/move.exit)"`))
	n.must(json.Unmarshal([]byte(n.Run("cat", "/run/move.json")), &result))
	n.t.Log(result.Message)
	return result
}

// stallMoveAt lets the move's user go, and has the move hang at a tool's next run.
func (n node) stallMoveAt(moment string) {
	n.trap(moment, "sleep 1000")
	n.Run("systemctl", "stop", "user")
	n.awaitTrap()
}

func (n node) awaitSeverity(path, condition string, severity api.Severity) {
	n.t.Helper()
	n.Eventually(condition+" is "+string(severity), func() bool {
		return slices.ContainsFunc(n.mount(path).Conditions, func(c api.Condition) bool { return c.Name == condition && c.Severity == severity })
	})
}

// inNamespace starts a unit that has a path bound at /mnt/inside, in a private mount namespace, and then runs a command.
func (n node) inNamespace(unit, path, command string) {
	n.Sh(`mkdir -p /mnt/inside; rm -f /run/inside
		systemd-run --quiet --collect --unit "$1" unshare -m sh -ec "mount --bind $2 /mnt/inside; $3; touch /run/inside; sleep 1000"
		until [ -e /run/inside ]; do systemctl -q is-active "$1" || exit 1; sleep 0.1; done`, unit, path, command)
}

func (n node) checkMoved(path string, kept bool) {
	n.t.Helper()
	n.awaitCalm()
	m := n.mount(path)
	for _, shown := range m.Volumes {
		n.Eventually("the volume has the old one's fate", func() bool { return n.volume(shown.ID).DeleteOnTermination != kept })
		if v := n.volume(shown.ID); v.Tags["highwater:mount"] != path {
			n.t.Errorf("%+v", v)
		}
	}
	if left := n.Sh(`grep highwater-move /etc/fstab /proc/mounts || :; find "$1" -name 'new*'`, api.MovesDir); left != "" || m.Adopted ||
		len(m.Volumes) == 0 || len(m.Conditions) > 0 {
		n.t.Errorf("%+v\n%s", m, left)
	}
}

func TestMoveAVolume(t *testing.T) {
	n := start(t)
	n.enforceShippedPolicy()
	n.installShims()
	old, disk := n.AddVolume(fakeaws.VolumeSpec{SizeGiB: 2048, Tags: map[string]string{"highwater:grow": "true"}})
	n.Sh(`ln -s /usr/local/lib/shim /usr/local/sbin/rsync; mkfs.xfs -q -K -l size=64m "$1"; mkdir /data; echo hidden >/data/beneath
		echo "UUID=$(blkid -p -s UUID -o value "$1") /data xfs nosuid,nofail" >>/etc/fstab; systemctl daemon-reload; mount /data; cd /data
		`+oddFiles+`; head -c 16M /dev/urandom >seed
		for i in $(seq 16); do { echo "$i"; cat seed seed seed seed seed seed seed seed; } >"big$i"; done; echo x >doomed; sync
		agentctl adopt /data --max-size 3TiB`, disk)
	const user = `systemd-run --quiet --collect --unit user sh -c 'exec >>/data/log; while echo line; do sleep 1; done'`

	plan := n.ctl("move", "/data", "--dry-run")
	if t.Log(plan); !strings.Contains(plan, "instead of $163.84") || n.Cloud.Created() != 0 {
		t.Errorf("the dry run has no saving, or has bought a volume")
	}
	n.refused("pass --yes", "move", "/data")

	n.Sh(user)
	n.startMove("/data")
	n.awaitMoveSays("Copying")
	n.Sh(`until [ -e "$1/big10" ]; do sleep 0.1; done; systemctl kill --signal KILL move
		while systemctl -q is-active move; do sleep 0.1; done`,
		api.Staging("/data"))

	n.startMove("/data")
	n.awaitMoveNames("user.service) has /data/log open")
	n.stallMoveAt("rsync-before")
	if out, exit := n.Try("unshare", "-m", "touch", "/data/late"); exit == 0 || !strings.Contains(out, "Read-only") {
		t.Errorf("a writer is not barred: %s", out)
	}
	n.awaitSeverity("/data", "read-only", api.Info)
	n.PowerCut()

	// The old volume is the truth again. The change to big3 keeps its size and time.
	n.Sh(`agentctl wait /data; cd /data; rm doomed; touch -r big3 /run/was
		echo changed | dd of=big3 bs=1 seek=999999 conv=notrunc status=none; touch -r /run/was big3; cd /; ` + user)
	n.inNamespace("container", "/data", "true")
	n.Sh(`mkdir /data/wal /other; echo 'tmpfs /data/wal tmpfs nofail,size=1m' >>/etc/fstab; systemctl daemon-reload; mount /data/wal`)
	n.startMove("/data")
	n.awaitMoveNames("user.service")
	n.awaitMoveNames("the mount at /data/wal")
	n.awaitMoveNames("container.service) has it mounted at /mnt/inside")
	// The bind is what a kill leaves of the protection of the mount point.
	n.Sh(`systemctl stop container; umount /data/wal; mkdir "$1"; mount --bind / "$1"; mount -t tmpfs other /other`,
		api.Staging("/data")+".parent")
	n.Sh(`cd /data/odd; touch -r same /run/was; echo SAME >same; touch -r /run/was same; head -c 8M /dev/urandom >last; systemctl stop user`)
	result := n.awaitMove()
	t.Logf("%s in %d files: the users had to stop for %.1f s", result.Plan.Data, result.Plan.Files, result.Stopped)

	n.Sh(`mountpoint /other; mountpoint /data/wal; umount /data/wal; sed -i '\,/data/wal,d' /etc/fstab; systemctl daemon-reload`)
	n.Sh(`mkdir /old; mount -o ro "$1" /old; findmnt -no OPTIONS /data | grep -q nosuid; [ ! -e /data/doomed ]`, n.Device(old))
	if was, now := n.fingerprint("/old"), n.fingerprint("/data"); was != now {
		t.Errorf("the old data gives\n%s\nand the new\n%s", was, now)
	}
	if n.checkMoved("/data", true); n.provisionedGiB() > 2048+16 || n.mount("/data").MaxBytes != 3*api.TiB {
		t.Errorf("%+v", n.mount("/data"))
	}
	n.refused("cannot be undone", "move", "/data", "--undo")
	if out := n.ctl("move", "/data"); !strings.Contains(out, "moved already") {
		t.Errorf("a second move says: %s", out)
	}
	n.ctl("destroy", "/data", "--yes")
	n.Sh(`touch /data/beneath /data/writable`)
	n.noLeak(0)
}

func TestMoveAFolder(t *testing.T) {
	const path = "/var/lib/app"
	n := start(t)
	n.installShims()
	n.Sh(`ln -s /usr/local/lib/shim /usr/local/sbin/rsync; mkdir -p "$1"; cd "$1"; `+oddFiles+`; sync; cp /etc/fstab /root`, path)
	container := func() { n.inNamespace("user", path+"/odd", "echo line >>/mnt/inside/log; sync") }
	n.refused("logins or services need", "move", "/var/log")
	n.refused("the system needs", "move", "/var/lib")

	// A power cut leaves the bar in place, and an undo lifts it.
	container()
	n.startMove(path)
	n.awaitMoveNames("has it mounted at /mnt/inside")
	want := n.fingerprint(path)
	n.stallMoveAt("rsync-before")
	n.PowerCut()
	n.Sh(`if mkdir -p "$1/new" || rm -f "$1"; then exit 1; fi; grep -q -- --undo "$1"; agentctl wait "$2"`, path, api.Staging(path))
	n.awaitSeverity(api.Staging(path), "move-interrupted", api.Critical)
	n.ctl("move", path, "--undo")
	n.Sh(`cmp /etc/fstab /root/fstab; [ ! -e "$1.before-move" ]; [ ! -e "$2$1" ]`, path, api.MovesDir)
	if n.noLeak(0); n.fingerprint(path) != want {
		t.Fatal("the undo has changed the folder")
	}

	// After a power cut just after the switch, the boot mounts the copy, and the agent watches it unasked.
	container()
	n.Sh(`mkdir -p "$1/held/upper" "$1/held/work" /mnt/lower /mnt/merged; truncate -s 1M "$1/held/disk"; ln -s "$1/held" /link
		modprobe -a loop overlay
		unshare -m sh -ec 'mount --bind /link /mnt/inside; losetup --find --show /mnt/inside/disk' >/run/loop-device
		mount -t overlay -o lowerdir=/mnt/lower,upperdir=/link/upper,workdir=/link/work overlay /mnt/merged`, path)
	n.startMove(path, "--keep")
	n.awaitMoveNames("user.service")
	n.awaitMoveNames("the mount at /mnt/merged")
	n.awaitMoveNames("the loop device /dev/loop")
	n.Sh(`umount /mnt/merged; losetup --detach "$(cat /run/loop-device)"; rm -r "$1/held"; sync`, path)
	want = n.fingerprint(path)
	n.stallMoveAt("mount-before")
	n.PowerCut()
	n.Eventually("the agent watches the path", func() bool { _, exit := n.Try("agentctl", "status", path); return exit == 0 })
	if n.fingerprint(path) != want || n.fingerprint(path+api.OldSuffix) != want {
		t.Fatal("the switch has changed the data")
	}
	n.Sh(`mountpoint -q "$1"; echo newer >"$1/odd/plain"`, path)
	want = n.fingerprint(path)
	if out := n.ctl("move", path); n.fingerprint(path) != want || !strings.Contains(out, "/mnt/merged") {
		t.Fatalf("it copied after the switch, or does not name the overlay:\n%s", out)
	}
	n.checkMoved(path, true)

	// A mount that init made moves to one that can shrink. An idle namespace keeps the old one, read-only.
	n.Sh(`systemd-run --quiet --collect --unit idle unshare -m sleep 1000`)
	n.startMove(path, "--shrink", "--fs", "xfs")
	if result := n.awaitMove(); len(result.Restart) != 1 || n.fingerprint(path) != want {
		t.Errorf("the data has changed, or %+v", result)
	}
	n.Sh(`if nsenter -m -t "$(systemctl show -p MainPID --value idle)" touch "$1/late"; then exit 1; fi; systemctl stop idle
		grep -q "$1 highwater.xfs" /etc/fstab; rm -rf "$1.before-move"`, path)
	n.checkMoved(path, true)
	if out := n.ctl("status"); !strings.Contains(out, "agentctl destroy "+path+api.OldSuffix) {
		t.Errorf("status does not name the old volumes:\n%s", out)
	}
	n.ctl("destroy", path+api.OldSuffix, "--yes")
	n.noLeak(len(n.mount(path).Volumes))
	n.ctl("destroy", path, "--yes")
	n.Sh(`touch "$1/writable"`, path)
	n.noLeak(0)
}
