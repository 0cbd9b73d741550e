package lvm

import (
	"os"
	"strings"
	"testing"
)

func TestAHandoverMovesOneLineOfFstab(t *testing.T) {
	const staged = byUUID + `U /staged xfs defaults,nofail 0 0`
	const moved = byUUID + `U /my\040data xfs defaults,nofail,x-systemd.before=local-fs.target`
	h := Handover{Node: &Node{}, Path: "/my data", Staging: "/staged"}
	for table, want := range map[string]string{
		"/dev/a / ext4 defaults\n" + staged: "/dev/a / ext4 defaults\n" + moved + ",nosuid 0 0\n",
		`/dev/b /my\040data/ ext4 data=ordered,x-systemd.before=db.service` + "\n" + staged: moved + ",nosuid,x-systemd.before=db.service 0 0\n" +
			`# Before agentctl move: /dev/b /my\040data/ ext4 data=ordered,x-systemd.before=db.service` + "\n",
		`/my\040data/x /srv none bind` + "\n\n" + staged: moved + ",nosuid 0 0\n" + `/my\040data/x /srv none bind` + "\n\n",
		"# " + staged: "",
	} {
		if got, err := h.handedOver(table, "U", []string{"nosuid"}); got != want || (err != nil) != (want == "") {
			t.Errorf("%s\ngives\n%s%v\nwant\n%s", table, got, err, want)
		}
	}
}

func TestABootOrdersAMovedMountAfterItsParent(t *testing.T) {
	h := Handover{Node: &Node{Fstab: t.TempDir() + "/fstab"}, Path: "/parent/of/app"}
	const local, remote = "x-systemd.before=local-fs.target", "_netdev,x-systemd.before=remote-fs.target"
	for line, want := range map[string]struct {
		order  string
		atBoot bool
	}{
		"/dev/b /parent xfs":                   {local, true},
		"/dev/b /parent xfs noauto":            {local, false},
		"#/dev/b /parent xfs _netdev":          {local, false},
		"/dev/b /parents xfs _netdev":          {local, false},
		"/dev/b /parent xfs x-systemd.after=a": {"", true},
		"/dev/b /parent auto nofail,x-systemd.requires=cloud-init.service,_netdev 0 2": {remote, true},
	} {
		if err := os.WriteFile(h.Node.Fstab, []byte(line), 0o600); err != nil {
			t.Fatal(err)
		}
		atBoot, err := h.AtBoot("/parent")
		if order := strings.Join(h.bootOrder(line), ","); err != nil || order != want.order || atBoot != want.atBoot {
			t.Errorf("%s gives %q, %v, %v", line, order, atBoot, err)
		}
	}
}
