// Package settings reads the agent's settings file.
package settings

import (
	"fmt"
	"path/filepath"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"highwater/ebs"
	"highwater/internal/api"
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
	// Policy is not from the file, but the last that the server has sent. It counts only with the file's consent.
	Policy api.Policy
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

// Layer holds some of a mount's settings as text, by dotted key, such as "volume.type".
type Layer map[string]string

// Mount is the settings in force for one mount.
type Mount struct {
	Policy   trend.Policy
	MaxSize  int64
	Strategy trend.Strategy
	// StrategySet means that the node's operator chose it, and no central policy.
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
	// Shrinkable lays an XFS or ext4 out so that it can give space back.
	Shrinkable bool
	// Stripes is zero for one, or AutoStripes.
	Stripes int
	// InstanceStore is api.StoreScratch, api.StoreCache or empty.
	InstanceStore string
	// Owner is a user, a user:group, or empty. Mode is octal, or empty.
	Owner, Mode string
}

// AutoStripes asks for as many stripes as the instance's bandwidth can use.
const AutoStripes = -1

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
