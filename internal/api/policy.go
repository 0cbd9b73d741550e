package api

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"
)

// MaxPolicyMounts is the most paths that one policy may name.
const MaxPolicyMounts = 32

// ConditionPolicyRefused is that of a node which cannot use the policy that it was sent.
const ConditionPolicyRefused = "policy-refused"

// Policy is one version of a cluster's central settings, by their keys in the agent's file. Version zero sets nothing.
type Policy struct {
	Cluster string `json:"cluster"`
	Version int    `json:"version"`
	// Defaults are for every mount. Mounts, by path, take precedence over them.
	Defaults map[string]string            `json:"defaults,omitempty"`
	Mounts   map[string]map[string]string `json:"mounts,omitempty"`
}

// Digest tells policies apart, also where a restored database has used a version's number again.
func (p Policy) Digest() string {
	text, _ := json.Marshal(p) // strings cannot fail
	sum := sha256.Sum256(text)
	return fmt.Sprintf("%x", sum[:8])
}

// PolicyStatus is what a node that accepts policy has taken, and what its own file allows.
type PolicyStatus struct {
	Cluster string `json:"cluster"`
	Version int    `json:"version"`
	// MaxSize, unless zero, is the most that a policy can raise max_size to.
	MaxSize Size `json:"max_size_bytes,omitempty"`
	// Shrink says whether a policy can turn shrink on.
	Shrink bool `json:"shrink,omitempty"`
	// OverBudget names the enforced budget that keeps the triggers from buying, or is empty.
	OverBudget string `json:"over_budget,omitempty"`
}

// Source is a layer of a mount's settings.
type Source string

// The sources, from the lowest precedence to the highest.
const (
	FromBuiltIn  Source = "built-in"
	FromDefaults Source = "defaults"
	FromPolicy   Source = "policy"
	// FromNodeLimit is as far as the node's file lets the policy go.
	FromNodeLimit Source = "node-limit"
	// FromLayout is the only value that a disk without LVM can have.
	FromLayout Source = "layout"
	// FromFlag was given to init, adopt or recover, and FromEntry is in the mount's entry in the file.
	FromFlag  Source = "flag"
	FromEntry Source = "entry"
)

// Words name the source for people.
func (s Source) Words() string {
	return cmp.Or(map[Source]string{
		FromNodeLimit: "the node's limit on policy", FromLayout: "a disk without LVM",
		FromFlag: "init or adopt", FromEntry: "its entry in the file",
	}[s], string(s))
}

// SettingValue is what one layer sets a key to.
type SettingValue struct {
	Value  string `json:"value"`
	Source Source `json:"source"`
}

// Setting is the value in force for one of a mount's keys.
type Setting struct {
	Key string `json:"key"`
	SettingValue
	// Overrides are the values of lower layers, the highest first.
	Overrides []SettingValue `json:"overrides,omitempty"`
}

// PolicyVersion is a policy as it was saved.
type PolicyVersion struct {
	Policy
	Time  time.Time `json:"time"`
	Actor string    `json:"actor"`
	// Change says how it differs from the version before.
	Change string `json:"change"`
}

// Rollout says how far a node is with its cluster's policy.
type Rollout string

// The states of a rollout. A node that overrides a policy has taken it, but keeps a value of its own.
const (
	RolloutOverrides    Rollout = "overrides"
	RolloutPending      Rollout = "pending"
	RolloutNotAccepting Rollout = "not-accepting"
	RolloutTaken        Rollout = "taken"
)

// Rollouts are the states, those that need a look first.
func Rollouts() []Rollout {
	return []Rollout{RolloutOverrides, RolloutPending, RolloutNotAccepting, RolloutTaken}
}

// PolicySummary is a cluster's newest policy, and the number of its nodes in each state.
type PolicySummary struct {
	PolicyVersion
	Rollout map[Rollout]int `json:"rollout"`
}

// PolicyList is a page of the Total clusters that have a policy or a node. Those with a policy come first.
type PolicyList struct {
	Policies []PolicySummary `json:"policies"`
	Total    int             `json:"total"`
}

// PolicyNode is a node's part in a rollout.
type PolicyNode struct {
	ID    string  `json:"id"`
	Name  string  `json:"name"`
	State Rollout `json:"state"`
	// Why is empty for a node that has taken the policy whole.
	Why string `json:"why,omitempty"`
}

// PolicyDetail is one cluster's policy. Nodes is a page of Total, those that have not taken it whole first.
type PolicyDetail struct {
	PolicySummary
	Nodes []PolicyNode `json:"nodes"`
	Total int          `json:"total"`
	// History is the newest 50 versions, newest first.
	History []PolicyVersion `json:"history"`
	// Paths are those of the cluster's mounts, and Keys those that a policy can set.
	Paths []string    `json:"paths"`
	Keys  []PolicyKey `json:"keys"`
}

// PolicyKey is a key that a policy can set, with its usual built-in value.
type PolicyKey struct {
	Key     string `json:"key"`
	BuiltIn string `json:"built_in"`
}

// PolicyRequest changes a cluster's policy: either some keys, or all of them back to an earlier version's.
type PolicyRequest struct {
	Cluster string `json:"cluster"`
	// Path, if empty, means every mount.
	Path       string            `json:"path,omitempty"`
	Set        map[string]string `json:"set,omitempty"`
	Unset      []string          `json:"unset,omitempty"`
	RollbackTo *int              `json:"rollback_to,omitempty" minimum:"0"`
	// IfVersion refuses the request if the newest version is another, as when someone else has changed it since a preview.
	IfVersion *int `json:"if_version,omitempty"`
	DryRun    bool `json:"dry_run,omitempty"`
}

// PolicyResult is the policy that a request has made, or in a dry run would make.
type PolicyResult struct {
	PolicyVersion
	// Changed is false if the policy was so already. No version is then added.
	Changed bool    `json:"changed"`
	Preview Preview `json:"preview"`
}

// Preview is what a change does to the cluster's nodes, by their last reports.
type Preview struct {
	Nodes        int `json:"nodes"`
	NotAccepting int `json:"not_accepting"`
	// Changes are the mounts whose settings change, and Overridden those that keep a value of their own for a key that changes.
	Changes    []MountGroup `json:"changes"`
	Overridden []MountGroup `json:"overridden"`
	// Purchases are the largest 20 of the Buying mounts that would grow at once. The sizes are estimates.
	Purchases   []PreviewPurchase `json:"purchases"`
	Buying      int               `json:"buying"`
	GiB         int               `json:"gib"`
	MonthlyCost float64           `json:"monthly_cost_usd"`
	// Stopped counts the mounts that could no longer grow by themselves, and Shrinking those that would begin to give space back.
	Stopped   int `json:"stopped"`
	Shrinking int `json:"shrinking"`
}

// NeedsConsent says whether the change spends money at once, moves data or lets a mount fill.
func (p Preview) NeedsConsent() bool { return p.Buying+p.Stopped+p.Shrinking > 0 }

// MountGroup is the mounts at one path to which the same happens. Nodes names the first few of Count.
type MountGroup struct {
	Path  string   `json:"path"`
	What  string   `json:"what"`
	Count int      `json:"count"`
	Nodes []string `json:"nodes"`
}

// PreviewPurchase is what one mount would buy.
type PreviewPurchase struct {
	Node        string  `json:"node"`
	Path        string  `json:"path"`
	GiB         int     `json:"gib"`
	MonthlyCost float64 `json:"monthly_cost_usd"`
}

// Policies lists the clusters' policies, by the query parameters of the API.
func (s *Server) Policies(ctx context.Context, query url.Values) (PolicyList, error) {
	return send[PolicyList](ctx, s, http.MethodGet, "policies?"+query.Encode(), nil)
}

// Policy reads one cluster's, by the query parameters of the API.
func (s *Server) Policy(ctx context.Context, query url.Values) (PolicyDetail, error) {
	return send[PolicyDetail](ctx, s, http.MethodGet, "policy?"+query.Encode(), nil)
}

// ChangePolicy saves a new version, or previews one.
func (s *Server) ChangePolicy(ctx context.Context, r PolicyRequest) (PolicyResult, error) {
	return send[PolicyResult](ctx, s, http.MethodPost, "policy", r)
}
