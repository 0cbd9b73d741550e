package settings

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"highwater/ebs"
	"highwater/internal/api"
	"highwater/internal/yamlfile"
	"highwater/trend"
)

// For gives the settings of a mount of which nothing is known but its path.
func (s *Settings) For(path string, stored Layer) (Mount, error) {
	m, _, err := s.With(path, stored, Facts{})
	return m, err
}

// With gives a mount's settings, and where each comes from: the built-in ones, under the file's defaults, under the cluster's policy,
// under those that were given to init or adopt, under the mount's own entry in the file.
func (s *Settings) With(path string, stored Layer, facts Facts) (Mount, []api.Setting, error) {
	return s.resolve(newResolver(builtIn(path, facts)), path, stored, facts)
}

func (s *Settings) resolve(r *resolver, path string, stored Layer, facts Facts) (Mount, []api.Setting, error) {
	m := &r.mount
	r.apply(api.FromDefaults, s.Defaults)
	without := *m
	if s.Server.Policy.Accept {
		r.apply(api.FromPolicy, PolicyLayer(s.Policy, path))
		r.apply(api.FromNodeLimit, s.Server.Policy.limits(without, *m, facts.Unmade))
		m.StrategySet = without.StrategySet
	}
	if facts.Plain { // it has no other way to grow, and handing it over was the consent
		r.apply(api.FromLayout, Layer{"strategy": string(trend.Modify), "modify_adopted": "true"})
	}
	stored = maps.Clone(stored) // an empty value takes a flag back
	maps.DeleteFunc(stored, func(key, text string) bool { return text == "" && slices.Contains(PolicyKeys(), key) })
	r.apply(api.FromFlag, stored)
	r.apply(api.FromEntry, s.Mounts[path])
	if facts.Plain && m.Strategy != trend.Modify {
		m.ModifyAdopted = m.ModifyAdopted && m.Strategy != trend.Attach
		r.apply(api.FromLayout, Layer{"strategy": string(trend.Modify)})
	}
	if m.Create && m.Making.Size > m.MaxSize && r.fromPolicy("max_size") { // or the file would be at fault
		r.apply(api.FromNodeLimit, Layer{"max_size": exactSize(m.Making.Size)})
	}
	for _, key := range []string{"fixed_trigger", "trend_trigger"} { // a pause stops growth in plain sight, and this would not
		if !m.Policy.Fixed && !m.Policy.Trend && r.fromPolicy(key) && without.Value(key) == "true" {
			r.apply(api.FromNodeLimit, Layer{key: "true"})
		}
	}
	return *m, r.explain(), cmp.Or(r.err, m.check())
}

func (m Mount) check() error {
	if len(m.Volume.Tags) > ebs.MaxUserTags {
		return fmt.Errorf("%d tags are too many: use at most %d", len(m.Volume.Tags), ebs.MaxUserTags)
	}
	if m.Create && m.Making.Size > m.MaxSize {
		return fmt.Errorf("a size of %s is past the maximum of %s: raise max_size", api.Size(m.Making.Size), api.Size(m.MaxSize))
	}
	spec := m.Volume.Over(ebs.DefaultSpec())
	if m.Volume.Type == "" && m.Volume.Throughput == 0 && m.Volume.IOPS != 0 {
		spec.Type = "io2" // the type will come from the mount's volumes, and this one has the widest range
	}
	return spec.Validate()
}

// resolver applies layers to a mount's settings, the lowest first, and records who set what. It stops at the first error.
type resolver struct {
	mount Mount
	keys  keys
	// sources has each key's values, the one in force first.
	sources map[string][]api.SettingValue
	err     error
}

func newResolver(builtIn Mount) *resolver {
	r := &resolver{mount: builtIn, sources: map[string][]api.SettingValue{}}
	r.keys = mountKeys(&r.mount)
	for _, key := range PolicyKeys() {
		r.sources[key] = []api.SettingValue{{Value: builtIn.Value(key), Source: api.FromBuiltIn}}
	}
	return r
}

func (r *resolver) apply(source api.Source, layer Layer) {
	if r.err != nil {
		return
	}
	r.overrule(layer)
	for _, key := range slices.Sorted(maps.Keys(layer)) {
		if err := r.keys.set(key, layer[key]); err != nil {
			r.err = fmt.Errorf("%s: %w", key, err)
			return
		} else if source == api.FromBuiltIn {
			r.sources[key] = nil
		}
		r.sources[key] = slices.Insert(r.sources[key], 0, api.SettingValue{Value: cmp.Or(r.mount.Value(key), layer[key]), Source: source})
	}
}

func (r *resolver) fromPolicy(key string) bool {
	return r.sources[key][0].Source == api.FromPolicy || r.sources[key][0].Source == api.FromNodeLimit
}

// overrule drops what lower layers set for another type, or for another choice of encryption.
func (r *resolver) overrule(l Layer) {
	w := &r.mount.Volume
	if t := strings.ToLower(strings.TrimSpace(l["volume.type"])); t != "" && t != w.Type {
		if w.Type != "" || t != "gp3" {
			w.Throughput, r.sources["volume.throughput"] = 0, nil
		}
		if w.Type != "" || t != "gp3" && !strings.HasPrefix(t, "io") {
			w.IOPS, r.sources["volume.iops"] = 0, nil
		}
	}
	if on, err := yamlfile.ParseBool(strings.TrimSpace(l["volume.encrypted"])); err == nil && !on {
		w.KMSKey, r.sources["volume.kms_key"] = "", nil
	}
	if strings.TrimSpace(l["volume.kms_key"]) != "" {
		w.Encrypted, r.sources["volume.encrypted"] = nil, nil
	}
}

// explain lists PolicyKeys, and then every other key that some layer sets.
func (r *resolver) explain() (list []api.Setting) {
	for _, key := range append(PolicyKeys(), slices.Sorted(maps.Keys(r.sources))...) {
		if values := r.sources[key]; len(values) > 0 {
			list, r.sources[key] = append(list, api.Setting{Key: key, SettingValue: values[0], Overrides: values[1:]}), nil
		}
	}
	return list
}
