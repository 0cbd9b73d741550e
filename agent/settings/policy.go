package settings

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"highwater/internal/api"
	"highwater/internal/yamlfile"
	"highwater/trend"
)

// Consent is what the node lets its cluster's policy do. The zero value is nothing.
type Consent struct {
	Accept bool
	// MaxSize, unless zero, is the most that a policy can raise a mount's max_size to.
	MaxSize int64
	// Shrink lets a policy turn shrink on.
	Shrink bool
}

// limits is the layer that holds a policy within what the node allows, given the settings without the policy and with it.
func (c Consent) limits(without, with Mount, unmade bool) Layer {
	limits := Layer{}
	keep := func(key string, needed bool) {
		if needed {
			limits[key] = without.Value(key)
		}
	}
	if most := max(c.MaxSize, without.MaxSize); c.MaxSize > 0 && with.MaxSize > most {
		limits["max_size"] = exactSize(most)
	}
	keep("shrink", with.Shrink && !without.Shrink && !c.Shrink)
	// Only the node's operator knows whether its backups cover a second volume.
	keep("strategy", !without.StrategySet && without.Strategy == trend.Modify && with.Strategy != trend.Modify)
	// Without its mount, a node would write to its root disk.
	keep("max_size", unmade && with.MaxSize < without.MaxSize)
	keep("max_volumes", unmade && with.MaxVolumes != without.MaxVolumes)
	return limits
}

// PolicyKeys are those that a central policy can set. None names a file, a program or a volume, or makes or deletes a mount.
func PolicyKeys() []string {
	return []string{
		"max_size", "max_used", "min_free", "max_inodes_used", "max_volumes", "fixed_trigger", "trend_trigger", "strategy", "shrink", "max_hold",
	}
}

// Value spells one of PolicyKeys so that it reads back the same. It is empty for other keys.
func (m Mount) Value(key string) string {
	percent := func(share float64) string { return strconv.FormatFloat(100*share, 'g', 10, 64) + "%" }
	switch key {
	case "max_size":
		return exactSize(m.MaxSize)
	case "max_used":
		return percent(m.Policy.MaxUsed)
	case "min_free":
		return exactSize(m.Policy.MinFree)
	case "max_inodes_used":
		return percent(m.Policy.MaxInodesUsed)
	case "max_volumes":
		if m.MaxVolumes == 0 {
			return noLimit
		}
		return strconv.Itoa(m.MaxVolumes)
	case "fixed_trigger":
		return strconv.FormatBool(m.Policy.Fixed)
	case "trend_trigger":
		return strconv.FormatBool(m.Policy.Trend)
	case "strategy":
		return string(m.Strategy)
	case "shrink":
		return strconv.FormatBool(m.Shrink)
	case "max_hold":
		return strings.Replace(strings.Replace(m.MaxHold.String(), "m0s", "m", 1), "h0m", "h", 1)
	}
	return ""
}

// exactSize does not round, as a size's String would.
func exactSize(bytes int64) string {
	switch {
	case bytes == 0:
		return "0"
	case bytes >= api.TiB && bytes%(api.TiB/2) == 0:
		return api.Size(bytes).String()
	case bytes%api.GiB == 0:
		return fmt.Sprintf("%d GiB", bytes/api.GiB)
	case bytes%api.MiB == 0:
		return fmt.Sprintf("%d MiB", bytes/api.MiB)
	}
	return fmt.Sprintf("%d B", bytes)
}

// PolicyKey gives the one spelling of a key that a policy can set.
func PolicyKey(typed string) (string, error) {
	key := yamlfile.Normalize(strings.TrimSpace(typed))
	if slices.Contains(PolicyKeys(), key) {
		return key, nil
	} else if slices.Contains(mountKeys(&Mount{}).under(""), strings.Split(key, ".")[0]) || nodeKeys(&Settings{})[key] != nil {
		return "", fmt.Errorf("only a node's own file can set %s: a policy takes %s", key, strings.Join(PolicyKeys(), ", "))
	}
	hint, _ := yamlfile.Suggest(key, PolicyKeys())
	return "", fmt.Errorf("%.64q is not a key of a policy: %s", typed, hint)
}

// PolicyValue checks the value of one of PolicyKeys, and gives its one spelling.
func PolicyValue(key, typed string) (string, error) {
	var m Mount
	if len(typed) > maxText {
		return "", fmt.Errorf("%s: the value is too long: use at most %d bytes", key, maxText)
	} else if err := mountKeys(&m).set(key, typed); err != nil {
		return "", fmt.Errorf("%s: %w", key, err)
	}
	return m.Value(key), nil
}

// CheckPolicy is the one rule for what a policy may hold. The server applies it before it saves one, and each node before it takes one.
func CheckPolicy(p api.Policy) error {
	if len(p.Mounts) > api.MaxPolicyMounts {
		return fmt.Errorf("a policy names at most %d paths: set what they share for every mount", api.MaxPolicyMounts)
	} else if _, err := parseName(p.Cluster); err != nil {
		return err
	}
	for path := range p.Mounts {
		if clean, err := CleanPath(path); err != nil || clean != path {
			return cmp.Or(err, fmt.Errorf("write the path %s as %s", path, clean))
		}
	}
	for _, layer := range append(slices.Collect(maps.Values(p.Mounts)), p.Defaults) {
		for key, value := range layer {
			if clean, err := PolicyKey(key); err != nil || clean != key {
				return cmp.Or(err, fmt.Errorf("write the key %q as %s", key, clean))
			} else if _, err := PolicyValue(key, value); err != nil {
				return err
			}
		}
	}
	return nil
}

// PolicyLayer is what a policy sets for one mount.
func PolicyLayer(p api.Policy, path string) Layer {
	layer := Layer{}
	maps.Copy(layer, p.Defaults)
	maps.Copy(layer, p.Mounts[path])
	return layer
}

// Reported keeps of a mount's settings what the server cannot work out: those of PolicyKeys that are not simply the usual built-in value.
func Reported(all []api.Setting) (kept []api.Setting) {
	usual := builtIn("", Facts{})
	for _, s := range all {
		if value := usual.Value(s.Key); value != "" && (s.Source != api.FromBuiltIn || s.Value != value) {
			kept = append(kept, s)
		}
	}
	return kept
}

// Under gives the settings that a mount would have under a policy, and their sources, from those that it has reported.
func Under(p api.Policy, consent Consent, path string, reported []api.Setting) (Mount, []api.Setting, error) {
	s := Settings{Server: Server{Policy: consent}, Policy: p}
	layers := map[api.Source]Layer{api.FromBuiltIn: {}, api.FromDefaults: {}, api.FromLayout: {}, api.FromFlag: {}, api.FromEntry: {}}
	for _, setting := range reported {
		for _, v := range append([]api.SettingValue{setting.SettingValue}, setting.Overrides...) {
			if layer := layers[v.Source]; layer != nil && slices.Contains(PolicyKeys(), setting.Key) {
				layer[setting.Key] = v.Value
			}
		}
	}
	r := newResolver(builtIn("", Facts{}))
	r.apply(api.FromBuiltIn, layers[api.FromBuiltIn])
	r.mount.StrategySet = false
	s.Defaults, s.Mounts = layers[api.FromDefaults], map[string]Layer{path: layers[api.FromEntry]}
	return s.resolve(r, path, layers[api.FromFlag], Facts{Plain: len(layers[api.FromLayout]) > 0})
}
