//go:build guest

package scenarios

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"highwater/internal/api"
	"highwater/internal/lab/labtest"
)

// serveDebs builds the agent's deb as each version, and returns where the guest finds them.
func serveDebs(t *testing.T, versions ...string) (urls []string) {
	dir := t.TempDir()
	url := serve(t, dir)
	for _, version := range versions {
		onHost(t, "../../..", "make", "package", "ARCHES=amd64", "FORMATS=deb",
			"PACKAGES=agent", "VERSION="+version, "DIST="+filepath.Join(dir, version))
		urls = append(urls, fmt.Sprintf("%s/%s/highwater-agent_%[2]s_amd64.deb", url, version))
	}
	return urls
}

func TestPackageFromUserDataToRemoval(t *testing.T) {
	debs := serveDebs(t, "1.0.0", "1.0.1")
	n := start(t, labtest.NoAgent(), labtest.NVMe())
	began := time.Now()
	done := func(step string) { t.Logf("%4.0f s: %s", time.Since(began).Seconds(), step) }
	defer func() {
		if t.Failed() {
			out, _ := n.Try("sh", "-c", "tail -n 40 /var/log/cloud-init-output.log; journalctl -n 60 -u highwater-agent")
			t.Log(out)
		}
	}()

	n.Sh(`if command -v agentctl || command -v highwater-agent; then exit 1; fi`)
	n.WriteFile("/etc/systemd/system/highwater-agent.service.d/lab.conf", "[Service]\nEnvironment="+strings.Join(n.Env, " ")+"\n")
	n.BootWithUserData(`#!/bin/sh -e
curl -fsSo /tmp/agent.deb ` + debs[0] + ` && apt-get install -y /tmp/agent.deb
agentctl init /scratch
`)
	n.Sh(`mountpoint /scratch; cmp /usr/share/highwater/agent.yaml "$1"; systemctl is-enabled highwater-agent`, settingsFile)
	done("cloud-init has made the mount")
	if out, exit := n.Try("systemd-analyze", "verify", "--man=no",
		"highwater-agent.service", "highwater-mount@scratch.service"); exit != 0 || out != "" {
		t.Errorf("systemd-analyze verify: exit %d\n%s", exit, out)
	}

	const edit = "defaults: {strategy: attach}" // the lab cannot resize an NVMe disk
	n.Sh(`echo "$1" >>"$2"; systemctl reload highwater-agent; curl -fsSo /root/next.deb "$3"`, edit, settingsFile, debs[1])
	w := n.Write(labtest.Load{Dir: "/scratch", Rate: mib / 4, FileSize: mib / 4})
	n.fillTo("/scratch", 92)
	n.awaitGrowth("/scratch", 1)
	n.awaitCalm()
	done("filled and grown")

	// The next growth stands between LVM's step and the filesystem's until dpkg has finished and the old agent is told to stop.
	before := n.Size("/scratch")
	n.installShims()
	n.trap("lvextend-after", `until [ -e /run/trap/go ]; do sleep 0.2; done`)
	n.fillTo("/scratch", 95)
	n.awaitTrap()
	n.Sh(`rm /scratch/tmp.*`) // or on a slow host this growth's length would raise the reserve enough for a third
	n.Sh(`pid() { systemctl show -p MainPID --value highwater-agent; }; old=$(pid); dpkg -i /root/next.deb
		while systemctl -q is-active highwater-agent && [ "$(pid)" = "$old" ]; do sleep 0.2; done; touch /run/trap/go`)
	n.awaitGrowth("/scratch", 2)
	n.Eventually("the new version runs", func() bool {
		out, _ := n.Try("agentctl", "status", "--json")
		return strings.Contains(out, `"version": "1.0.1"`)
	})
	n.awaitCalm()
	if failures := n.events("/scratch", api.EventFailure); len(failures) > 0 || n.Size("/scratch") <= before {
		t.Errorf("the size went from %d to %d, with failures %+v", before, n.Size("/scratch"), failures)
	}
	w.Stop()
	bought := n.Cloud.Created()
	n.noLeak(bought)
	n.Sh(`grep -Fx "$1" "$2"; find /usr/local/sbin -lname '*/shim' -delete`, edit, settingsFile)
	done("upgraded during a growth")

	n.Reboot()
	n.Sh(`systemctl is-system-running; systemctl is-active highwater-agent; systemctl start highwater-mount@scratch.service`)
	n.awaitCalm()
	w.Verify()
	done("rebooted")

	const untouched = `cat /etc/fstab; findmnt /scratch; ls /var/lib/highwater`
	const gone = `if pgrep -x highwater-agent || command -v agentctl; then ` +
		`exit 1; fi; test -z "$(find /etc/systemd -type l -name 'highwater*')"`
	want := n.Sh(untouched)
	n.Sh(`dpkg -r highwater-agent; grep -Fx "$1" "$2"; `+gone, edit, settingsFile)
	n.Sh(`dpkg -i /root/next.deb; systemctl is-enabled highwater-agent; agentctl wait /scratch; grep -Fx "$1" "$2"`, edit, settingsFile)
	n.Sh(`dpkg -P highwater-agent; test ! -e /etc/highwater; ` + gone)
	if got := n.Sh(untouched); got != want {
		t.Errorf("before the removal:\n%s\nafter it:\n%s", want, got)
	}
	n.Sh(`umount /scratch || umount /scratch; mount /scratch`)
	w.Verify()
	if n.noLeak(bought); bought != 3 {
		t.Errorf("a mount and two growths took %d volumes", bought)
	}
	done("removed, installed again and purged")
}
