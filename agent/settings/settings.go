// Package settings reads the agent's settings file.
package settings

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"highwater/ebs"
	"highwater/internal/api"
	"highwater/internal/yamlfile"
	"highwater/trend"
)

// DefaultPath is where the agent looks for its settings. Without that file it runs on the defaults.
const DefaultPath = "/etc/highwater/agent.yaml"

// Settings is a whole file. The zero value is the defaults.
type Settings struct {
	ObserveOnly bool
	Debug       bool
	// MetricsListen is empty unless metrics are to be served on the network.
	MetricsListen string
	Server        Server
	Defaults      Layer
	// Mounts are by path.
	Mounts map[string]Layer
}

// Server is how to report to the central service. Without a URL, the node reports to nobody.
type Server struct {
	api.Address
	// TokenFile holds an enrolment token, which is needed only until the node has a credential of its own.
	TokenFile string
	// Name, if empty, is the instance's ID.
	Name, Cluster string
	Policy        Consent
}

// Consent is what the node lets its cluster's policy do. The zero value is nothing.
type Consent struct {
	Accept bool
	// MaxSize, unless zero, is the most that a policy can raise a mount's max_size to.
	MaxSize int64
	// Shrink lets a policy turn shrink on.
	Shrink bool
}

// Layer holds some of a mount's settings as text, by dotted key, such as "volume.type".
type Layer map[string]string

// Mount is the settings in force for one mount.
type Mount struct {
	Policy   trend.Policy
	MaxSize  int64
	Strategy trend.Strategy
	// StrategySet means that the operator chose it.
	StrategySet bool
	// ModifyAdopted allows growth in place of volumes that Highwater did not make.
	ModifyAdopted bool
	// Shrink has the agent give space back by itself.
	Shrink bool
	// MaxHold is the longest that writers are made to wait for a growth. Zero is never.
	MaxHold time.Duration
	// MaxVolumes, unless zero, is the most EBS volumes that the mount may have.
	MaxVolumes int
	Volume     ebs.VolumeOptions
	// InstanceTags copies the instance's tags to new volumes.
	InstanceTags bool
	// Create has the agent make a listed mount that does not exist yet.
	Create bool
	Making Making
}

// Making is how a new mount begins. It has no effect on one that exists.
type Making struct {
	// Size is zero for the default, which depends on the maximum.
	Size       int64
	Filesystem string
	Keep       bool
	// Stripes is zero for one, or AutoStripes.
	Stripes int
	// InstanceStore is api.StoreScratch, api.StoreCache or empty.
	InstanceStore string
	// Owner is a user, a user:group, or empty. Mode is octal, or empty.
	Owner, Mode string
}

// AutoStripes asks for as many stripes as the instance's bandwidth can use.
const AutoStripes = -1

// For gives the settings of a mount of which nothing is known but its path.
func (s *Settings) For(path string, stored Layer) (Mount, error) {
	return s.With(path, stored, Facts{})
}

// With gives a mount's settings: the built-in ones, under the file's defaults, under those that were
// given to init or adopt, under the mount's own entry in the file.
func (s *Settings) With(path string, stored Layer, facts Facts) (Mount, error) {
	m := builtIn(path, facts)
	keys := mountKeys(&m)
	var handedOver Layer
	if facts.Plain { // it has no other way to grow, and handing it over was the consent
		handedOver = Layer{"strategy": string(trend.Modify), "modify_adopted": "true"}
	}
	for _, layer := range []Layer{s.Defaults, handedOver, stored, s.Mounts[path]} {
		layer.overrule(&m.Volume)
		for _, key := range slices.Sorted(maps.Keys(layer)) {
			if err := keys.set(key, layer[key]); err != nil {
				return m, fmt.Errorf("%s: %w", key, err)
			}
		}
	}
	if facts.Plain {
		m.Strategy, m.ModifyAdopted = trend.Modify, m.ModifyAdopted && m.Strategy != trend.Attach
	}
	if len(m.Volume.Tags) > ebs.MaxUserTags {
		return m, fmt.Errorf("%d tags are too many: use at most %d", len(m.Volume.Tags), ebs.MaxUserTags)
	}
	if m.Create && m.Making.Size > m.MaxSize {
		return m, fmt.Errorf("a size of %s is past the maximum of %s: raise max_size", api.Size(m.Making.Size), api.Size(m.MaxSize))
	}
	spec := m.Volume.Over(ebs.DefaultSpec())
	if m.Volume.Type == "" && m.Volume.Throughput == 0 && m.Volume.IOPS != 0 {
		spec.Type = "io2" // the type will come from the mount's volumes, and this one has the widest range
	}
	return m, spec.Validate()
}

// overrule drops what lower layers set for another type, or for another choice of encryption.
func (l Layer) overrule(w *ebs.VolumeOptions) {
	if t := strings.ToLower(strings.TrimSpace(l["volume.type"])); t != "" && t != w.Type {
		if w.Type != "" || t != "gp3" {
			w.Throughput = 0
		}
		if w.Type != "" || t != "gp3" && !strings.HasPrefix(t, "io") {
			w.IOPS = 0
		}
	}
	if on, err := yamlfile.ParseBool(strings.TrimSpace(l["volume.encrypted"])); err == nil && !on {
		w.KMSKey = ""
	}
	if strings.TrimSpace(l["volume.kms_key"]) != "" {
		w.Encrypted = nil
	}
}

// maxPath keeps a path within the names of a tag and of a systemd unit.
const maxPath = 200

// CleanPath gives the one spelling of a mount point.
func CleanPath(path string) (string, error) {
	switch {
	case !filepath.IsAbs(path):
		return "", fmt.Errorf("%q is not an absolute path: write it like /data", path)
	case len(path) > maxPath:
		return "", fmt.Errorf("a mount point has at most %d bytes: pick a shorter path", maxPath)
	case !utf8.ValidString(path) || strings.ContainsFunc(path, func(r rune) bool { return !unicode.IsPrint(r) }):
		return "", fmt.Errorf("%q has a character that cannot be printed: pick another path", path)
	}
	return filepath.Clean(path), nil
}

// Resolve follows the links in the part of a path that exists.
func Resolve(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	if dir := filepath.Dir(path); dir != path {
		return filepath.Join(Resolve(dir), filepath.Base(path))
	}
	return path
}
