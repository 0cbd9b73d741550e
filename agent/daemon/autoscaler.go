package daemon

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"highwater/lvm"
)

// checkOtherAutoscaler refuses a mount that amazon-ebs-autoscale grows, or will from the next boot: both would buy for the
// same need, and it picks its new disk by name.
func checkOtherAutoscaler(path string) error {
	var config struct{ Mountpoint string }
	text, _ := os.ReadFile("/etc/ebs-autoscale.json") // without it, the mount may be this one
	if json.Unmarshal(text, &config) == nil && config.Mountpoint != "" {
		if theirs, err := filepath.EvalSymlinks(config.Mountpoint); err == nil && theirs != path {
			return nil
		}
	}
	const cure = "stop it for good with: systemctl disable --now amazon-ebs-autoscale"
	if autoscalerRuns() {
		return &lvm.Refusal{Reason: "amazon-ebs-autoscale is still running, and grows " + path + " too", Cure: cure}
	}
	if _, err := os.Stat("/etc/systemd/system/multi-user.target.wants/amazon-ebs-autoscale.service"); err == nil {
		return &lvm.Refusal{Reason: "amazon-ebs-autoscale would start again at the next boot, and grow " + path + " too", Cure: cure}
	}
	return nil
}

func autoscalerRuns() bool {
	if _, err := os.Lstat("/run/systemd/units/invocation:amazon-ebs-autoscale.service"); err == nil {
		return true
	}
	processes, _ := filepath.Glob("/proc/[0-9]*/comm") // a script goes by its own name, cut to 15 bytes
	return slices.ContainsFunc(processes, func(file string) bool {
		name, _ := os.ReadFile(file)
		return slices.Contains([]string{"ebs-autoscale", "create-ebs-volu"}, strings.TrimSpace(string(name)))
	})
}
