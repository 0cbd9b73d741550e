package lvm

import "testing"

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
