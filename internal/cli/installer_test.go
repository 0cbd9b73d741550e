package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"highwater/internal/api"
)

func TestInstallerLines(t *testing.T) {
	a := startAgent(t)
	moved := func(cmd api.Command, pairs ...string) api.Command {
		cmd.Verb, cmd.Settings = api.Init, map[string]string{"mode": "1777"}
		for _, pair := range pairs {
			key, value, _ := strings.Cut(pair, "=")
			cmd.Settings[key] = value
		}
		return cmd
	}
	for line, want := range map[string]api.Command{
		"-m /hw":                        moved(api.Command{Path: "/hw"}),
		"-s 200 -f lvm.ext4":            moved(api.Command{Path: "/scratch", Size: 200 * api.GiB, Filesystem: "ext4"}),
		"/hw /dev/hwba":                 moved(api.Command{Path: "/hw", Device: "/dev/hwba"}),
		"-i /hw -d /dev/hwba":           moved(api.Command{Path: "/hw", Device: "/dev/hwba"}),
		"-m /hw --mode 0775 --keep":     moved(api.Command{Path: "/hw", Keep: true}, "mode=0775"),
		"/hw -t st1 --volume-iops 3000": moved(api.Command{Path: "/hw"}, "volume.type=st1"),
		"--mountpoint /hw --volume-iops 4000 --volume-throughput 250 --max-total-created-size " +
			"2000 --max-attached-volumes 8 --initial-utilization-threshold 75": moved(
			api.Command{Path: "/hw"}, "volume.iops=4000", "volume.throughput=250", "max_size=2000GiB", "max_volumes=8", "max_used=75%"),
	} {
		a.prints(a.run("init "+line), 0, "the result")
		a.received(want)
	}
	for line, want := range map[string]string{
		"-m /hw /other": "both", "-s 20 --size 30G": "leave one out", "-s 0": "too small",
		"-f zfs": "--file-system", "-s 20 /hw sdc": "too many", "-m": "needs an argument",
	} {
		a.fails(a.run("init "+line), want)
	}
	a.fails(a.typing("", "init", "-m", ""), "path is missing")
	a.received()
	if o := a.run("init -m /hw --min-ebs-volume-size 150"); o.code != 0 || !strings.Contains(o.err, "--min-ebs-volume-size: no equal") {
		t.Errorf("%+v", o)
	}
}

func TestImportKeepsNotesOutOfTheSettings(t *testing.T) {
	a := startAgent(t)
	o := a.typing(`{"mountpoint": "/hw", "detection_interval": 2}`, "config", "import", "-")
	if a.prints(o, 0, "- path: /hw"); strings.Contains(o.out, "detection") || !strings.Contains(o.err, "detection_interval: no equal") {
		t.Errorf("%+v", o)
	}
	a.fails(a.typing(`{"volume": {"iops": 5, "type": "gp3"}}`, "config", "import", "-"), "out of range")
	a.fails(a.run("config import"), "give one file")
}

func TestCheckSaysWhatTheAgentWillMake(t *testing.T) {
	a, file := startAgent(t), filepath.Join(t.TempDir(), "agent.yaml")
	if err := os.WriteFile(file,
		[]byte("mounts: [{path: /hw, create: true, size: 20G, keep: true, owner: yarn, mode: 1777}]"), 0o600); err != nil {
		t.Fatal(err)
	}
	a.prints(a.typing("", "config", "check", file), 0, "makes /hw: 20 GiB of xfs, owner yarn, mode 1777. Its volumes outlive")
}
