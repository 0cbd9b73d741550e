package policy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"highwater/agent/settings"
	"highwater/controlplane/store"
	"highwater/internal/api"
)

// edit gives a copy of a policy with some keys set or unset, in their one spelling.
func edit(before api.Policy, r api.PolicyRequest) (next api.Policy, err error) {
	next = api.Policy{Cluster: before.Cluster, Defaults: before.Defaults, Mounts: map[string]map[string]string{}}
	maps.Copy(next.Mounts, before.Mounts)
	if path := strings.TrimSpace(r.Path); path == "" {
		next.Defaults, err = editLayer(before.Defaults, r)
	} else if path, err = settings.CleanPath(path); err == nil {
		if next.Mounts[path], err = editLayer(before.Mounts[path], r); len(next.Mounts[path]) == 0 {
			delete(next.Mounts, path)
		}
	}
	if err = cmp.Or(err, settings.CheckPolicy(next)); err != nil {
		return next, api.Errorf(store.ErrInvalid, "%v", err)
	}
	return next, nil
}

func editLayer(before map[string]string, r api.PolicyRequest) (map[string]string, error) {
	layer, named := map[string]string{}, map[string]bool{}
	maps.Copy(layer, before)
	for i, typed := range append(slices.Sorted(maps.Keys(r.Set)), r.Unset...) {
		key, err := settings.PolicyKey(typed)
		switch {
		case err != nil:
		case named[key]:
			err = fmt.Errorf("%s is named twice: leave one out", key)
		case i < len(r.Set):
			layer[key], err = settings.PolicyValue(key, r.Set[typed])
		default:
			delete(layer, key)
		}
		if named[key] = true; err != nil {
			return nil, err
		}
	}
	return layer, nil
}

// describe says how one policy differs from another, or is empty if it does not.
func describe(before, next api.Policy, rollbackTo *int) string {
	changes := differences(before.Defaults, next.Defaults, "")
	paths := slices.AppendSeq(slices.Collect(maps.Keys(before.Mounts)), maps.Keys(next.Mounts))
	slices.Sort(paths)
	for _, path := range slices.Compact(paths) {
		changes = append(changes, differences(before.Mounts[path], next.Mounts[path], " on "+path)...)
	}
	if len(changes) > 0 && rollbackTo != nil {
		return fmt.Sprintf("back to version %d: %s", *rollbackTo, strings.Join(changes, "; "))
	}
	return strings.Join(changes, "; ")
}

func differences(before, next map[string]string, where string) (changes []string) {
	for _, key := range settings.PolicyKeys() {
		switch from, to := before[key], next[key]; {
		case from == to:
		case from == "":
			changes = append(changes, fmt.Sprintf("%s%s set to %s", key, where, to))
		case to == "":
			changes = append(changes, fmt.Sprintf("%s%s unset, from %s", key, where, from))
		default:
			changes = append(changes, fmt.Sprintf("%s%s from %s to %s", key, where, from, to))
		}
	}
	return changes
}
