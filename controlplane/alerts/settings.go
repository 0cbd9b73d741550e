package alerts

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"highwater/internal/api"
)

// The formats of a webhook.
const (
	FormatJSON      = "json"
	FormatSlack     = "slack"
	FormatPagerDuty = "pagerduty"
)

const (
	maxWebhooks = 10
	maxURL      = 4096
)

// Settings say what is worth an alert, and where it goes. A limit of zero is no limit.
type Settings struct {
	Webhooks []Webhook `yaml:"webhooks"`
	// MaxMonthlyCost is in dollars, for the volumes of all nodes.
	MaxMonthlyCost float64 `yaml:"max_monthly_cost"`
	// MaxGrowthPerDay is for the capacity that all nodes added in the last 24 hours.
	MaxGrowthPerDay api.Size `yaml:"max_growth_per_day"`
	// PausedFor is how long a node may stay paused.
	PausedFor time.Duration `yaml:"paused_for"`
	// FullWithin is the time to full from which a mount that cannot grow counts as about to fill.
	FullWithin time.Duration `yaml:"full_within"`
	// FireAfter and ClearAfter are how long a cause must last, and be gone, before anyone is told.
	FireAfter  time.Duration `yaml:"fire_after"`
	ClearAfter time.Duration `yaml:"clear_after"`
}

// Webhook is one receiver. Its address is a secret.
type Webhook struct {
	URL string `yaml:"url"`
	// URLFile holds the address instead, and is read for each delivery.
	URLFile string `yaml:"url_file"`
	// Format is FormatJSON, which is the default, FormatSlack or FormatPagerDuty. The last needs no address.
	Format string `yaml:"format"`
	// RoutingKeyFile holds PagerDuty's integration key, and is read for each delivery.
	RoutingKeyFile string `yaml:"routing_key_file"`
}

// Defaults has no webhook and no limit on the fleet.
func Defaults() Settings {
	return Settings{PausedFor: 4 * time.Hour, FullWithin: api.DefaultFullWithin, FireAfter: 30 * time.Second, ClearAfter: 2 * time.Minute}
}

// Validate reports the first setting at fault, by its key.
func (s Settings) Validate() error {
	switch {
	case len(s.Webhooks) > maxWebhooks:
		return fmt.Errorf("webhooks has %d entries: use at most %d", len(s.Webhooks), maxWebhooks)
	case s.MaxMonthlyCost < 0 || math.IsNaN(s.MaxMonthlyCost) || math.IsInf(s.MaxMonthlyCost, 0):
		return errors.New("max_monthly_cost takes dollars, or 0 for no limit")
	case s.MaxGrowthPerDay < 0:
		return errors.New("max_growth_per_day takes a size, or 0 for no limit")
	case s.PausedFor < 0:
		return errors.New("paused_for takes a duration, or 0 for no limit")
	case s.FullWithin < 0:
		return errors.New("full_within cannot be negative")
	case s.FireAfter < 0:
		return errors.New("fire_after cannot be negative")
	case s.ClearAfter < 0:
		return errors.New("clear_after cannot be negative")
	}
	seen := map[string]bool{}
	for _, w := range s.Webhooks {
		if err := w.Validate(); err != nil {
			return err
		}
		if seen[w.identity()] {
			return errors.New("webhooks has the same address twice: remove one")
		}
		seen[w.identity()] = true
	}
	return nil
}

// Validate never repeats the address or the key, and reads no file.
func (w Webhook) Validate() error {
	switch {
	case w.Format != "" && !w.is(FormatJSON) && !w.is(FormatSlack) && !w.is(FormatPagerDuty):
		return errors.New("format is json, slack or pagerduty")
	case w.is(FormatPagerDuty) != (w.RoutingKeyFile != ""):
		return errors.New("format: pagerduty and routing_key_file go together: give both")
	case w.RoutingKeyFile != "" && !filepath.IsAbs(w.RoutingKeyFile): // the key itself would show in an error about the file
		return errors.New("routing_key_file takes the absolute path of a file that holds the key")
	case w.URL != "" && w.URLFile != "", w.URL == "" && w.URLFile == "" && !w.is(FormatPagerDuty):
		return errors.New("a webhook takes either url or url_file")
	case strings.Contains(w.URLFile, "://"):
		return errors.New("url_file takes the path of a file: use url for an address")
	case w.URL != "":
		return checkURL(w.URL)
	}
	return nil
}

func (w Webhook) is(format string) bool { return strings.EqualFold(w.Format, format) }

// identity tells webhooks apart. Its hash is in the database.
func (w Webhook) identity() string { return w.URL + "\n" + w.URLFile + w.RoutingKeyFile }

func (w Webhook) routingKey() (string, error) {
	key, err := api.ReadToken(w.RoutingKeyFile)
	if err == nil && len(key) != routingKeyLength {
		return "", fmt.Errorf("%s does not hold an integration key, which has %d characters", w.RoutingKeyFile, routingKeyLength)
	}
	return key, err
}

func checkURL(address string) error {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" ||
		u.Hostname() == "" || strings.Contains(address, " ") || len(address) > maxURL {
		return errors.New("url is not one address that begins with https:// or http://")
	}
	return nil
}

func (w Webhook) address() (string, error) {
	if w.URLFile == "" {
		return cmp.Or(w.URL, pagerDutyURL), nil // no other format is valid without an address
	}
	text, err := api.ReadText(w.URLFile, 2*maxURL)
	if err != nil {
		return "", err
	}
	address := strings.TrimSpace(text)
	if checkURL(address) != nil {
		return "", fmt.Errorf("%s does not hold one address that begins with https:// or http://", w.URLFile)
	}
	return address, nil
}
