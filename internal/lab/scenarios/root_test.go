//go:build guest

package scenarios

import (
	"os"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"highwater/ebs"
	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
	"highwater/internal/lab/labtest"
)

func (n node) must(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

func (n node) packaged(name string) []byte {
	n.t.Helper()
	text, err := os.ReadFile("../../../packaging/" + name)
	n.must(err)
	return text
}

func (n node) enforceShippedPolicy() {
	policy, err := fakeaws.ParsePolicy(n.packaged("iam/agent.json"))
	n.must(err)
	n.Cloud.EnforceOnInstances(policy)
}

func TestRootGrowsWithNoByteFree(t *testing.T) {
	n := start(t, labtest.EBSRoot(), quickChanges())
	const disk = "/dev/vda"
	_, table := n.tableOf(disk)
	n.enforceShippedPolicy()
	n.refused(`"Resource": "arn:aws:ec2:`+fakeaws.Region+":"+fakeaws.Account+":volume/"+n.Instance.Root().ID, "adopt", "/")

	var class struct {
		Spec struct {
			Tags     map[string]string
			UserData string `yaml:"userData"`
		}
	}
	n.must(yaml.Unmarshal(n.packaged("kubernetes/karpenter-node-class.yaml"), &class))
	n.must(n.Cloud.Tag(n.Instance.Root().ID, ebs.TagGrow, class.Spec.Tags[ebs.TagGrow]))
	for _, installer := range []string{"aws", "dnf"} { // the lab has installed the agent
		n.WriteFile("/usr/local/bin/"+installer, "#!/bin/sh\n")
	}
	n.WriteFile("/root/user-data", class.Spec.UserData)
	t.Log(n.Run("/root/user-data"))
	if m := n.mount("/"); m.MaxBytes != 512*gib || m.Device != disk+"1" {
		t.Errorf("%+v", m)
	}

	// The agent starts on a full disk, and has never written a copy of the table.
	n.Sh(`head -c 20M /dev/urandom >/root/data; cksum /root/data >/root/sum; systemctl stop highwater-agent; journalctl --sync
		fallocate -l 16G /root/filler || true
		for i in 1 2 3; do cat /dev/zero >>/root/rest || true; sync; done; for i in $(seq 40); do echo x >/root/crumb$i || true; done
		test "$(stat -f -c %a /)" = 0; if head -c 8192 /dev/zero >/root/more; then exit 1; fi`)
	n.Sh(`systemctl start highwater-agent`)
	e := n.awaitGrowth("/", 1)
	t.Logf("%s in %.1f s: %+v", e.Message, e.Seconds, e.Steps)
	root := n.Instance.Root()
	if root.SizeGiB < 10 || root.SizeGiB > 13 || n.Free("/") < 2*gib || !root.DeleteOnTermination || len(root.Tags) != 1 {
		t.Errorf("%s is free on %+v", api.Size(n.Free("/")), root)
	}
	n.checkTable(disk, table)
	n.Sh(`test -s /run/highwater/table-vol*; agentctl forget /`)

	size := n.Size("/")
	n.BootWithUserData(string(n.packaged("cloud-init/eks-managed-node-group.mime")))
	n.Sh(`cksum /root/data | cmp - /root/sum`)
	if n.awaitCalm(); n.Size("/") != size || n.mount("/").Usage == nil {
		t.Errorf("after a boot it has %s, from %s", api.Size(n.Size("/")), api.Size(size))
	}
	if out := n.ctl("doctor"); strings.Contains(out, "CreateVolume") || !strings.Contains(out, root.ID) {
		t.Errorf("doctor checks what the root does not need, or not what it does:\n%s", out)
	}

	// The kubelet's own threshold is 85%.
	n.Sh(`rm /root/filler; mkdir -p /var/lib/containerd; agentctl expand / --to 60GiB`)
	n.Sh(`systemctl reload highwater-agent`)
	n.fillTo("/", 76)
	if e := n.awaitGrowth("/", 3); e.Cause.Limit > e.From*80/100 {
		t.Errorf("%+v", e.Cause)
	}
	n.checkTable(disk, table)
	t.Log("\n" + n.ctl("status") + n.ctl("doctor"))
}
