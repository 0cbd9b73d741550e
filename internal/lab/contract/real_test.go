//go:build inguest

package contract

import (
	"strings"
	"testing"
	"time"

	"highwater/ebs"
	"highwater/lvm"
)

// A scenario builds this test, and runs it inside the guest.
func TestContract(t *testing.T) {
	aws, err := ebs.LoadNodeConfig(t.Context())
	if err != nil || aws.BaseEndpoint == nil {
		t.Fatalf("this test changes the machine's disks, and runs only in the lab's guest: %v", err)
	}
	node := &lvm.Node{
		LockDir: t.TempDir(), Fstab: "/etc/fstab", ConfigDir: "/etc/lvm", Observe: func(argv []string, _ time.Duration, err error) {
			if err != nil {
				t.Log(strings.Join(argv[:2], " "), err)
			}
		},
	}
	Run(t, node, ebs.New(aws, func(string, ebs.Kind) {}))
}
