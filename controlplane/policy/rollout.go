package policy

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"highwater/agent/settings"
	"highwater/controlplane/fleet"
	"highwater/internal/api"
)

const overridesShown = 10

// Page is a part of a list.
type Page struct {
	Page    int `query:"page" minimum:"1" maximum:"1000000" default:"1"`
	PerPage int `query:"per_page" minimum:"1" maximum:"10000" default:"50"`
}

func summaryOf(v api.PolicyVersion) api.PolicySummary {
	return api.PolicySummary{PolicyVersion: v, Rollout: map[api.Rollout]int{}}
}

// List sums up the clusters that may be seen.
func (p *Policies) List(ctx context.Context, visible func(cluster string) bool, page Page) (api.PolicyList, error) {
	s, err := p.fleet()
	if err != nil {
		return api.PolicyList{}, err
	}
	n, err := p.newest.Get(ctx)
	if err != nil {
		return api.PolicyList{}, err
	}
	versions := maps.Clone(n.versions)
	for node := range s.States() {
		if _, known := versions[node.Cluster]; !known {
			versions[node.Cluster] = api.PolicyVersion{Policy: api.Policy{Cluster: node.Cluster}}
		}
	}
	names := slices.DeleteFunc(slices.Collect(maps.Keys(versions)), func(name string) bool { return name == "" || !visible(name) })
	slices.SortFunc(names, func(a, b string) int {
		return cmp.Or(min(versions[b].Version, 1)-min(versions[a].Version, 1), strings.Compare(a, b))
	})
	list, shown := api.PolicyList{Policies: []api.PolicySummary{}, Total: len(names)}, map[string]api.PolicySummary{}
	for _, name := range fleet.PageOf(names, page.Page, page.PerPage) {
		shown[name] = summaryOf(versions[name])
		list.Policies = append(list.Policies, shown[name])
	}
	for node, stored := range s.States() {
		if summary, found := shown[node.Cluster]; found {
			summary.Rollout[standing(summary.Policy, node, stored.State).State]++
		}
	}
	return list, nil
}

// Detail is one cluster's policy, with a page of its nodes: all of them, or those in one state.
func (p *Policies) Detail(ctx context.Context, cluster string, only api.Rollout, page Page) (d api.PolicyDetail, err error) {
	s, err := p.fleet()
	if err != nil {
		return d, err
	} else if d.History, err = p.store.Versions(ctx, cluster, math.MaxInt32, historyLength); err != nil {
		return d, err
	}
	if d.PolicySummary = summaryOf(api.PolicyVersion{Policy: api.Policy{Cluster: cluster}}); len(d.History) > 0 {
		d.PolicyVersion = d.History[0]
	} else if err := s.CheckCluster(cluster); err != nil {
		return d, err
	}
	nodes, paths := []api.PolicyNode{}, map[string]bool{}
	for node, stored := range s.States() {
		if node.Cluster != cluster {
			continue
		}
		n := standing(d.Policy, node, stored.State)
		if d.Rollout[n.State]++; only == "" || only == n.State {
			nodes = append(nodes, n)
		}
		for _, m := range stored.State.Mounts {
			paths[m.Path] = true
		}
	}
	order := api.Rollouts()
	slices.SortFunc(nodes, func(a, b api.PolicyNode) int {
		return cmp.Or(slices.Index(order, a.State)-slices.Index(order, b.State), strings.Compare(a.Name, b.Name))
	})
	d.Nodes, d.Total = fleet.PageOf(nodes, page.Page, page.PerPage), len(nodes)
	d.Paths = fleet.PageOf(append([]string{}, slices.Sorted(maps.Keys(paths))...), 1, api.MaxPolicyMounts)
	usual, _ := new(settings.Settings).For("", nil) // the built-in settings are valid
	for _, key := range settings.PolicyKeys() {
		d.Keys = append(d.Keys, api.PolicyKey{Key: key, BuiltIn: usual.Value(key)})
	}
	return d, nil
}

// standing says what a node has made of a policy.
func standing(p api.Policy, node *api.Node, state *api.NodeState) api.PolicyNode {
	n, has := api.PolicyNode{ID: node.ID, Name: node.Name, State: api.RolloutPending}, state.Policy
	refused := slices.IndexFunc(state.Conditions, func(c api.Condition) bool { return c.Name == api.ConditionPolicyRefused })
	switch {
	case has == nil:
		n.State, n.Why = api.RolloutNotAccepting, "its file lacks server.accept_policy"
	case has.Version == p.Version && (has.Cluster == p.Cluster || p.Version == 0):
		if n.State, n.Why = api.RolloutTaken, overrides(p, state.Mounts); n.Why != "" {
			n.State = api.RolloutOverrides
		}
	case refused >= 0:
		n.Why = state.Conditions[refused].Cause
	case node.Presence == api.Silent:
		n.Why = "it is silent, and takes it when it reports again"
	default:
		n.Why = "it takes it with its next report"
	}
	return n
}

// overrides describes the values that mounts have in place of a policy's. An equal one counts too, since it would not follow.
func overrides(p api.Policy, mounts []api.Mount) string {
	var list []string
	for _, m := range mounts {
		for _, s := range m.Settings {
			if wanted := cmp.Or(p.Mounts[m.Path][s.Key], p.Defaults[s.Key]); wanted != "" && s.Source != api.FromPolicy {
				list = append(list, m.Path+": "+ownValue(s))
			}
		}
	}
	return strings.Join(fleet.PageOf(list, 1, overridesShown), "; ")
}

func ownValue(s api.Setting) string {
	return fmt.Sprintf("%s is %s, set by %s", s.Key, s.Value, s.Source.Words())
}
