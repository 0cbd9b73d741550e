package simfleet

import (
	"cmp"
	"fmt"

	"highwater/agent/settings"
	"highwater/internal/api"
)

// settingsOf gives most nodes a file that accepts policy, and the one that is at its maximum a flag that overrides it.
func (n *node) settingsOf() (file *settings.Settings, flags settings.Layer) {
	file = &settings.Settings{Server: settings.Server{Policy: settings.Consent{Accept: n.fate != denied}}, Policy: n.policy}
	if n.shrinks {
		file.Defaults = settings.Layer{"shrink": "true"}
	}
	if n.fate == atMaximum && n.mount.Conditions != nil {
		flags = settings.Layer{"max_size": fmt.Sprintf("%d B", n.mount.MaxBytes)}
	}
	return file, flags
}

// applySettings works them out by the agent's own rules.
func (n *node) applySettings() {
	file, flags := n.settingsOf()
	m, sources, _ := file.With(n.mount.Path, flags, settings.Facts{}) // the server has checked the policy
	n.mount.MaxBytes, n.mount.Settings, n.changes = api.Size(m.MaxSize), settings.Reported(sources), n.changes+1
	if file.Server.Policy.Accept {
		n.state.Policy = &api.PolicyStatus{Cluster: n.policy.Cluster, Version: n.policy.Version, OverBudget: n.overBudget}
	}
}

// policyDigest is empty for a node that accepts none.
func (n *node) policyDigest() string {
	if n.state.Policy == nil {
		return ""
	}
	return n.policy.Digest()
}

// follow takes the server's reply, and says whether there is news to report.
func (n *node) follow(ack api.Ack) bool {
	if ack.Policy == nil && ack.OverBudget == n.overBudget {
		return false
	}
	n.policy, n.overBudget = *cmp.Or(ack.Policy, &n.policy), ack.OverBudget
	n.applySettings()
	return true
}
