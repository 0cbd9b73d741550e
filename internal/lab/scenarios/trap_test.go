//go:build guest

package scenarios

import (
	"context"
	"os"
	"strings"
)

// shim stands before the real tools in the unit's PATH. It runs /run/trap/TOOL-before or -after once, if there is one.
// Asking a command for its options does not count.
const shim = `#!/bin/sh
tool=${0##*/}; name=$tool
[ "$tool" = lvm ] && name=$1
case $2 in --*help) name=help ;; esac
spring() { [ -e "/run/trap/$name-$1" ] && mv "/run/trap/$name-$1" /run/trap/sprung && . /run/trap/sprung; }
spring before
PATH=/usr/sbin:/usr/bin "$tool" "$@"; status=$?
spring after
exit $status
`

const killAgent = `kill -9 "$(systemctl show -p MainPID --value highwater-agent)"`

// moments is all of them under make test-long, and otherwise every third, which keeps make test short.
func moments[T any](all ...T) (picked []T) {
	for i, moment := range all {
		if i%3 == 0 || os.Getenv("HIGHWATER_EVERY_MOMENT") != "" {
			picked = append(picked, moment)
		}
	}
	return picked
}

func (n node) installShims() {
	n.WriteFile("/usr/local/lib/shim", shim)
	n.Sh(
		`for tool in lvm wipefs xfs_growfs resize2fs btrfs mkfs.xfs mount umount; do ln -s /usr/local/lib/shim /usr/local/sbin/$tool; done; sync`)
}

// trap has the agent's next run of a command, such as "lvextend-after", run a script too.
func (n node) trap(moment, script string) {
	n.Sh(`mkdir -p /run/trap; rm -f /run/trap/*; printf '%s\n' "$2" >"/run/trap/$1"`, moment, script)
}

func (n node) awaitTrap() {
	n.t.Helper()
	n.Sh(`until [ -e /run/trap/sprung ]; do sleep 0.05; done`)
}

// killAt arms a kill around a command ("lvextend-before", "-during", "-after") or after an EC2 call has worked.
// The function that it returns waits for the kill.
func (n node) killAt(moment string) (await func()) {
	const kill = killAgent + "; touch /run/trap/killed" // a trap is sprung a moment before that
	command, when, isCommand := strings.Cut(moment, "-")
	switch {
	case !isCommand:
		n.trap("none", "")
		n.Cloud.Intercept(func(action string, after bool) {
			if action == moment && after {
				n.Cloud.Intercept(nil)
				_, _ = n.Output(context.Background(), "sh", "-c", kill) // the wait notices a failure
			}
		})
	case when == "before":
		n.trap(moment, kill+"; exit 1")
	case when == "during": // the command outlives the agent, and the next one has to wait for it
		n.trap(command+"-before", kill+"; sleep 4")
	default:
		n.trap(moment, kill)
	}
	return func() {
		n.t.Helper()
		n.Sh(`until [ -e /run/trap/killed ]; do sleep 0.05; done`)
	}
}

// background starts an agentctl command that a kill or a power cut may end.
func (n node) background(args ...string) {
	n.Run(append([]string{"systemd-run", "--quiet", "--collect", "agentctl"}, args...)...)
}
