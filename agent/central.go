package agent

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	"highwater/agent/health"
	"highwater/agent/scope"
	"highwater/agent/settings"
	"highwater/agent/state"
	"highwater/internal/api"
)

// renewEvery spaces the writes that keep an enforced budget from lapsing.
const renewEvery = time.Minute

// central keeps what the server has last said: the cluster's policy, and whether an enforced budget is spent.
// Both are on record, so they outlast a restart while the server is down.
type central struct {
	node *scope.Node
	// changed tells the mounts that what failed may work now.
	changed func()

	mu sync.Mutex
	// refused is the digest of a policy that this agent cannot take. It is reported, so that the server does not send that again.
	refused string
}

// putInForce applies a file's settings, and drops the server's word unless they accept policy.
func (c *central) putInForce(file *settings.Settings) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r := c.node.Record.Get(); !file.Server.Policy.Accept {
		if c.report("", nil); r.Policy.Version != 0 || r.OverBudget.Name != "" {
			_ = c.node.Record.Update(func(n *state.Node) { n.Policy, n.OverBudget = api.Policy{}, state.OverBudget{} }) // a failure is a condition
		}
	}
	c.node.Settings.Store(file)
}

func (c *central) accepts() bool { return c.node.Settings.Load().Server.Policy.Accept }

// PolicyDigest stands for the policy that the node has last been given. It is empty unless the node accepts policy.
func (c *central) PolicyDigest() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.accepts() {
		return ""
	}
	return cmp.Or(c.refused, c.node.Record.Get().Policy.Digest())
}

// TakePolicy follows the server's reply to a report, and says whether that changed anything.
func (c *central) TakePolicy(ack api.Ack) (changed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.accepts() {
		return false
	}
	changed = ack.Policy != nil && c.take(*ack.Policy)
	if changed = c.takeBudget(fmt.Sprintf("%.200s", api.Printable(ack.OverBudget)), "") || changed; changed {
		c.changed()
	}
	return changed
}

func (c *central) take(p api.Policy) bool {
	before := c.node.Record.Get().Policy
	if err := settings.CheckPolicy(p); err != nil {
		cause := fmt.Sprintf("version %d of the cluster's policy cannot be used here, and the earlier one stays in force: %v", p.Version, err)
		c.report(p.Digest(), health.Fault(api.ConditionPolicyRefused, api.Printable(cause), "upgrade this agent, or roll the policy back"))
		return false
	}
	// If it cannot be saved, that is a condition, and the server sends it again.
	if c.report("", nil); p.Digest() == before.Digest() || c.node.Record.Update(func(n *state.Node) { n.Policy = p }) != nil {
		return false
	}
	if p.Version != 0 {
		c.publish("took version %d of the policy of %s", p.Version, p.Cluster)
	} else if before.Version != 0 {
		c.publish("dropped the policy of %s: the server has none for this node", before.Cluster)
	}
	return true
}

func (c *central) report(refused string, err error) {
	c.refused = refused
	c.node.Conditions.Report("", "policy", api.Warning, err)
}

// takeBudget records which budget is spent, or with an empty name, that none is any more, and why.
func (c *central) takeBudget(name, why string) bool {
	before, now := c.node.Record.Get().OverBudget, state.OverBudget{}
	if name != "" {
		now = state.OverBudget{Name: name, Heard: time.Now()}
	}
	if name == before.Name && (name == "" || before.Binds() && time.Since(before.Heard) < renewEvery) ||
		c.node.Record.Update(func(n *state.Node) { n.OverBudget = now }) != nil || name == before.Name {
		return false
	}
	if name != "" {
		c.publish("%s is spent and enforced: the triggers buy no more", name)
	} else {
		c.publish("%s no longer limits growth%s", before.Name, why)
	}
	return true
}

// budgetLapsed says whether the server has not spoken of an enforced budget for too long.
func (c *central) budgetLapsed() bool {
	b := c.node.Record.Get().OverBudget
	return b.Name != "" && !b.Binds()
}

// dropLapsedBudget takes such a budget off the record. It leaves that to the next call if a save is under way, which may hang.
func (c *central) dropLapsedBudget() {
	if !c.mu.TryLock() {
		return
	}
	defer c.mu.Unlock()
	if c.budgetLapsed() && c.takeBudget("", ": the server has been away for an hour") {
		c.changed()
	}
}

func (c *central) publish(format string, args ...any) {
	c.node.History.Publish(api.Event{Kind: api.EventPolicy, Message: fmt.Sprintf(format, args...)})
}

// policyStatus is nil unless the node accepts policy.
func (c *central) policyStatus() *api.PolicyStatus {
	s := c.node.Layers()
	if !s.Server.Policy.Accept {
		return nil
	}
	return &api.PolicyStatus{
		Cluster: s.Policy.Cluster, Version: s.Policy.Version, MaxSize: api.Size(s.Server.Policy.MaxSize), Shrink: s.Server.Policy.Shrink,
		OverBudget: c.node.Record.Get().OverBudget.Name,
	}
}
