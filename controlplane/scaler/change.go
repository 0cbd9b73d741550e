package scaler

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"highwater/controlplane/store"
	"highwater/internal/api"
	"highwater/internal/warehouse"
	"highwater/internal/yamlfile"
)

// maxValue is the longest text of a setting.
const maxValue = 64

// overrides is what operators have set, by key.
type overrides = map[string]api.SettingOverride

// settable is the keys that can change while the server runs. None of them can kill a query or lose a mount.
func settable() []string {
	return []string{"min_groups", "max_groups", "policy", "target_wait", "headroom", "wait", "suspend"}
}

// field points to a settable key's rule, or is nil.
func field(r *warehouse.Rules, key string) any {
	return map[string]any{
		"min_groups": &r.Min, "max_groups": &r.Max, "policy": &r.Policy, "target_wait": &r.TargetWait,
		"headroom": &r.Headroom, "wait": &r.Wait, "suspend": &r.Suspend,
	}[key]
}

func ruleText(r warehouse.Rules, key string) string {
	switch value := field(&r, key).(type) {
	case *int:
		return strconv.Itoa(*value)
	case *time.Duration:
		return warehouse.FormatDuration(*value)
	case *warehouse.Policy:
		return string(*value)
	}
	return ""
}

func setRule(r *warehouse.Rules, key, text string) (err error) {
	if text = strings.TrimSpace(text); len(text) > maxValue {
		return fmt.Errorf("%s: the value is too long: use at most %d bytes", key, maxValue)
	}
	switch value := field(r, key).(type) {
	case *int:
		if *value, err = strconv.Atoi(text); err != nil {
			err = fmt.Errorf("%q is not a whole number: write it like 4", text)
		}
	case *time.Duration:
		*value, err = yamlfile.ParseDuration(text)
	case *warehouse.Policy:
		*value, err = warehouse.ParsePolicy(text)
	default:
		hint, _ := yamlfile.Suggest(key, settable())
		return fmt.Errorf("%s cannot be changed while the server runs: %s", yamlfile.QuoteKey(key), hint)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}

// overridden is the file's plan with the overrides in its rules. The file may have changed since they were set:
// one that no longer goes with it is left out, and ignored says why.
func (p plan) overridden(set overrides) (_ plan, ignored map[string]error) {
	ignored = map[string]error{}
	keys := slices.Sorted(maps.Keys(set))
	for range 2 { // one bound may be valid only after the other
		for _, key := range keys {
			rules := p.rules
			err := setRule(&rules, key, set[key].Value)
			if ignored[key] = cmp.Or(err, rules.Validate()); ignored[key] == nil {
				p.rules = rules
				delete(ignored, key)
			}
		}
	}
	return p, ignored
}

func ignoredSettings(ignored map[string]error) []api.Condition {
	var causes []string
	for _, key := range slices.Sorted(maps.Keys(ignored)) {
		causes = append(causes, fmt.Sprintf("the file's %s is in force, since the one that was set no longer goes with the file (%v)",
			key, ignored[key]))
	}
	if causes == nil {
		return nil
	}
	return []api.Condition{trouble(settingIgnored, strings.Join(causes, "; "))}
}

func (p plan) settingsOf(set overrides) (all []api.WarehouseSetting) {
	inForce, ignored := p.overridden(set)
	for _, key := range settable() {
		s := api.WarehouseSetting{Key: key, Value: ruleText(inForce.rules, key), File: ruleText(p.rules, key)}
		if o, found := set[key]; found {
			s.Override = &o
		}
		if ignored[key] != nil {
			s.Ignored = ignored[key].Error()
		}
		all = append(all, s)
	}
	return all
}

// edit gives the overrides after a request, which must leave in force all that it sets and all that was.
func (p plan) edit(before overrides, r api.SettingsRequest, by api.Stamp) (overrides, error) {
	after, named, scratch := overrides{}, map[string]bool{}, p.rules
	maps.Copy(after, before)
	for i, typed := range slices.Concat(r.Unset, slices.Sorted(maps.Keys(r.Set))) {
		key, text, unset := yamlfile.Normalize(typed), r.Set[typed], i < len(r.Unset)
		if unset {
			text = ruleText(p.rules, key)
		}
		if _, stored := before[key]; named[key] {
			return nil, fmt.Errorf("%s is named twice: leave one out", key)
		} else if err := setRule(&scratch, key, text); err != nil && (!unset || !stored) {
			return nil, err
		}
		if named[key] = true; unset {
			delete(after, key)
		} else if value := ruleText(scratch, key); value != before[key].Value {
			after[key] = api.SettingOverride{Value: value, Stamp: by}
		}
	}
	if len(named) == 0 {
		return nil, fmt.Errorf("name a key to set or to unset: %s", strings.Join(settable(), ", "))
	}
	_, ignoredBefore := p.overridden(before)
	_, ignored := p.overridden(after)
	for _, key := range slices.Sorted(maps.Keys(ignored)) {
		if named[key] || ignoredBefore[key] == nil {
			return nil, ignored[key]
		}
	}
	return after, nil
}

// ChangeSettings overrides the file, or leaves keys to it again. A dry run also simulates the last day.
func (s *Scaler) ChangeSettings(ctx context.Context, name string, r api.SettingsRequest, actor string) (api.SettingsResult, error) {
	var result api.SettingsResult
	w, err := s.steer(ctx, name, actor, r.Precondition, func(file plan, w *store.Warehouse, st state) (string, string, error) {
		set, err := file.edit(w.Settings, r, api.Stamp{Actor: actor, Since: s.now().UTC()})
		if err != nil {
			return "", "", api.Errorf(store.ErrInvalid, "%v", err)
		}
		present, _ := file.overridden(w.Settings)
		changed, _ := file.overridden(set)
		result = api.SettingsResult{Changes: []api.SettingChange{}, Effects: []string{}, Undo: api.SettingsRequest{Set: map[string]string{}}}
		var details []string
		both := maps.Clone(set)
		maps.Copy(both, w.Settings)
		for _, key := range slices.Sorted(maps.Keys(both)) {
			old := w.Settings[key].Value
			c := api.SettingChange{Key: key, From: ruleText(present.rules, key), To: ruleText(changed.rules, key), Overrides: set[key].Value != ""}
			if old == set[key].Value && c.From == c.To {
				continue
			}
			if old == "" {
				result.Undo.Unset = append(result.Undo.Unset, key)
			} else if old != set[key].Value {
				result.Undo.Set[key] = old
			}
			result.Changes, details = append(result.Changes, c), append(details, c.String())
		}
		if details == nil {
			return "", "", nil
		}
		result.Effects = changed.settingsEffects(present, w.Control, result.Changes, st)
		if w.Settings = set; r.DryRun {
			result.Preview, err = s.preview(ctx, present, changed, st)
		}
		return "set warehouse", strings.Join(details, "; "), err
	})
	result.Warehouse = w
	return result, err
}

func (p plan) settingsEffects(before plan, c api.WarehouseControl, changes []api.SettingChange, st state) []string {
	effects, holding := []string{}, p.overrides(c)
	for _, change := range changes {
		only := map[string]warehouse.Policy{"target_wait": warehouse.Adaptive, "headroom": warehouse.Headroom, "wait": warehouse.WaitTime}
		if policy := only[change.Key]; policy != "" && policy != p.rules.Policy {
			effects = append(effects, fmt.Sprintf("%s has no effect under the %s policy: it is for %s.", change.Key, p.rules.Policy, policy))
		}
	}
	for _, o := range holding {
		effects = append(effects, "It is "+o.Label+". "+o.Effect)
	}
	acting := !c.Paused && !c.ObserveOnly && !p.ObserveOnly
	if acting && st.Counts != nil && st.Counts.Ready+st.Counts.Starting > p.rules.Max {
		effects = append(effects, p.resizing(st, p.rules.Max)...)
	}
	if p.rules.Max > before.rules.Max {
		effects = append(effects, fmt.Sprintf("The target must have room for %s: "+
			"Highwater creates no StatefulSet and no Auto Scaling group, and needs permission to scale each.",
			groupCount(p.rules.Max)))
	}
	return effects
}
