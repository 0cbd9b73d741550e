package orphans

import (
	"errors"
	"fmt"
	"time"

	"highwater/internal/unattached"
)

// Settings say where to look for orphans, and whether any are deleted automatically.
type Settings struct {
	// Regions is empty for no AWS access: then no call is made, and no credentials are looked for.
	Regions    []string `yaml:"regions"`
	AutoDelete bool     `yaml:"auto_delete"`
	// Every is the time between two scans.
	Every time.Duration `yaml:"every"`
}

// maxEvery leaves several scans in the hour for which EC2 shows a terminated instance.
const maxEvery = 15 * time.Minute

// Defaults scans nowhere and deletes nothing.
func Defaults() Settings { return Settings{Every: 5 * time.Minute} }

// Validate reports the first setting at fault, by its key.
func (s Settings) Validate() error {
	if _, err := unattached.ParseRegions(s.Regions); err != nil {
		return fmt.Errorf("regions: %w", err)
	}
	switch {
	case s.AutoDelete && len(s.Regions) == 0:
		return errors.New("auto_delete needs regions to look in")
	case s.Every < time.Second || s.Every > maxEvery:
		return errors.New("every is out of range: use 1s to 15m, since EC2 forgets a terminated instance within about an hour")
	}
	return nil
}
