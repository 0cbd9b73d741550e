// Package settings reads the central service's settings file.
package settings

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"highwater/controlplane/alerts"
	"highwater/controlplane/enrol"
	"highwater/controlplane/orphans"
	"highwater/controlplane/scaler"
	"highwater/controlplane/signin"
	"highwater/ebs"
	"highwater/internal/api"
)

// DefaultPath is where the server looks for its settings. Without that file it runs on the defaults.
const DefaultPath = "/etc/highwater/server.yaml"

// Settings is a whole file. A field with a yaml tag is a setting, and a section checks itself with Validate.
type Settings struct {
	Listen string `yaml:"listen"`
	// PublicURL is the address that people open, or empty.
	PublicURL string `yaml:"public_url"`
	TLS       TLS    `yaml:"tls"`
	DataDir   string `yaml:"data_dir"`
	// Database is a PostgreSQL URL, which may hold a password. With DatabaseFile empty too, SQLite is used.
	Database     string `yaml:"database"`
	DatabaseFile string `yaml:"database_file"`

	ReportInterval time.Duration `yaml:"report_interval"`
	// SilentAfter, if zero, follows from ReportInterval: see Silence.
	SilentAfter     time.Duration `yaml:"silent_after"`
	CommandLifetime time.Duration `yaml:"command_lifetime"`
	LoginLifetime   time.Duration `yaml:"login_lifetime"`

	Prices ebs.Prices `yaml:"prices"`
	// FixedDiskSize, unless zero, is what each mount would have without Highwater.
	FixedDiskSize api.Size `yaml:"fixed_disk_size"`

	Enrolment enrol.Settings `yaml:"enrolment"`
	// SignIn is nil without an identity provider.
	SignIn *signin.Settings `yaml:"sign_in"`

	Retention Retention        `yaml:"retention"`
	Alerts    alerts.Settings  `yaml:"alerts"`
	Orphans   orphans.Settings `yaml:"orphans"`

	Warehouses scaler.Warehouses `yaml:"warehouses"`
}

// TLS says who encrypts.
type TLS struct {
	CertFile string `yaml:"cert_file"`
	KeyFile  string `yaml:"key_file"`
	// Proxy is the operator's statement that clients come through a proxy that provides TLS.
	Proxy bool `yaml:"proxy"`
}

// On says whether clients use HTTPS.
func (t TLS) On() bool { return t.CertFile != "" || t.Proxy }

// Retention is how long things are kept.
type Retention struct {
	History     time.Duration `yaml:"history"`
	EndedNodes  time.Duration `yaml:"ended_nodes"`
	SilentNodes time.Duration `yaml:"silent_nodes"`
	Audit       time.Duration `yaml:"audit"`
}

// Default is the settings without a file.
func Default() *Settings {
	return &Settings{
		Listen: "127.0.0.1:8470", DataDir: defaultDataDir(),
		ReportInterval: 10 * time.Second, CommandLifetime: 2 * time.Minute, LoginLifetime: 12 * time.Hour,
		Prices:    ebs.DefaultPrices(),
		Retention: Retention{History: 30 * day, EndedNodes: 2 * day, SilentNodes: 7 * day, Audit: 400 * day},
		Alerts:    alerts.Defaults(), Orphans: orphans.Defaults(),
	}
}

// defaultDataDir is the same for the unit and for root, so that root's commands find the service's database.
func defaultDataDir() string {
	const name = "highwater-server"
	switch state, home := os.Getenv("XDG_STATE_HOME"), os.Getenv("HOME"); {
	case filepath.Base(os.Getenv("STATE_DIRECTORY")) == name:
		return os.Getenv("STATE_DIRECTORY")
	case os.Geteuid() == 0:
		return filepath.Join("/var/lib", name)
	case filepath.IsAbs(state):
		return filepath.Join(state, name)
	case home != "":
		return filepath.Join(home, ".local/state", name)
	}
	return ""
}

// Silence is how long a node may go unheard.
func (s *Settings) Silence() time.Duration {
	return cmp.Or(s.SilentAfter, max(time.Minute, 6*s.ReportInterval))
}

// DatabaseURL is the PostgreSQL URL, or empty for SQLite.
func (s *Settings) DatabaseURL() (string, error) {
	if s.DatabaseFile == "" {
		return s.Database, nil
	}
	text, err := api.ReadToken(s.DatabaseFile)
	if err == nil {
		err = checkDatabase(text)
	}
	if err != nil {
		return "", fmt.Errorf("database_file: %w", err)
	}
	return text, nil
}

// Validate reports the first setting at fault.
func (s *Settings) Validate() error {
	return cmp.Or(
		s.checkListen(), s.checkPublicURL(), s.checkData(), s.SignIn.Validate(),
		within("report_interval", s.ReportInterval, time.Second, 10*time.Minute),
		within("silent_after", s.Silence(), 3*s.ReportInterval, day),
		within("command_lifetime", s.CommandLifetime, time.Second, day),
		within("login_lifetime", s.LoginLifetime, time.Minute, 90*day),
		within("retention.history", s.Retention.History, day, 3650*day),
		within("retention.ended_nodes", s.Retention.EndedNodes, time.Minute, 3650*day),
		within("retention.silent_nodes", s.Retention.SilentNodes, max(time.Hour, 2*s.Silence()), 3650*day),
		within("retention.audit", s.Retention.Audit, day, 3650*day),
		s.checkFixedSize(), s.Prices.Validate(), s.Alerts.Validate(), s.Orphans.Validate(), s.Warehouses.Validate(), s.Enrolment.Validate(),
		s.Enrolment.CheckAddress(s.PublicURL),
	)
}

func (s *Settings) checkListen() error {
	host, port, err := net.SplitHostPort(s.Listen)
	_, badPort := strconv.ParseUint(port, 10, 16)
	ip, _ := netip.ParseAddr(host)
	switch {
	case err != nil || badPort != nil:
		return keyErrorf("listen", "%q is not an address with a port: write it like 127.0.0.1:8470", s.Listen)
	case (s.TLS.CertFile == "") != (s.TLS.KeyFile == ""):
		return keyErrorf("tls", "cert_file and key_file go together: set both")
	case !s.TLS.On() && !ip.IsLoopback() && !strings.EqualFold(host, "localhost"):
		return keyErrorf("listen", "on %s tokens would cross the network in the clear: set cert_file and key_file under tls, "+
			"or, if a proxy provides TLS, say so with \"proxy: true\" under tls or with --tls-proxy", s.Listen)
	}
	return cmp.Or(checkPath("tls.cert_file", s.TLS.CertFile), checkPath("tls.key_file", s.TLS.KeyFile))
}

func (s *Settings) checkPublicURL() error {
	if s.PublicURL == "" && s.SignIn != nil {
		return keyErrorf("sign_in", "the provider needs an address to lead people back to: set public_url")
	} else if s.PublicURL == "" {
		return nil
	}
	u, err := url.Parse(s.PublicURL)
	switch {
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" || u.User != nil || u.RawQuery+u.Fragment != "":
		return keyErrorf("public_url", "this is not the server's address: write it like https://highwater.example.com")
	case strings.Trim(u.Path, "/") != "":
		return keyErrorf("public_url", "the server cannot live under a path: give it a host name of its own")
	case u.Scheme == "https" && !s.TLS.On():
		return keyErrorf("public_url", "https needs TLS: set cert_file and key_file, or \"proxy: true\", under tls")
	case u.Scheme == "http" && s.TLS.On():
		return keyErrorf("public_url", "with TLS it begins with https://")
	}
	return nil
}

// Origin is PublicURL as a browser spells it, or empty.
func (s *Settings) Origin() string {
	return strings.TrimSuffix(strings.ToLower(strings.TrimRight(s.PublicURL, "/")), ":443")
}

func (s *Settings) checkData() error {
	switch {
	case s.Database != "" && s.DatabaseFile != "":
		return keyErrorf("database_file", "database is set too: remove one")
	case s.Database != "" && checkDatabase(s.Database) != nil:
		return keyErrorf("database", "%v", checkDatabase(s.Database))
	case strings.HasPrefix(s.DataDir, "~"):
		return keyErrorf("data_dir", "~ is not expanded: write the whole path")
	}
	return checkPath("database_file", s.DatabaseFile)
}

// checkDatabase never repeats the text, nor a parser's error about it.
func checkDatabase(text string) error {
	if !strings.HasPrefix(text, "postgres://") && !strings.HasPrefix(text, "postgresql://") {
		return errors.New("this is not a PostgreSQL URL: write it like postgres://user:password@host/highwater, or leave it out for SQLite")
	}
	// A stray character moves part of the password into the host, path or fragment, which connection errors repeat.
	if u, err := url.Parse(text); err != nil || u.Fragment != "" || strings.Contains(u.Path, "@") ||
		u.User == nil && strings.Contains(u.RawQuery, "@") && u.Path == "" {
		return errors.New("the URL cannot be read: in a password, write # as %23, / as %2F, ? as %3F, % as %25 and a space as %20")
	}
	return nil
}

func (s *Settings) checkFixedSize() error {
	if s.FixedDiskSize != 0 && (s.FixedDiskSize < api.GiB || s.FixedDiskSize > 1024*api.TiB) {
		return keyErrorf("fixed_disk_size", "%s is out of range: use 1GiB to 1PiB", s.FixedDiskSize)
	}
	return nil
}

// checkPath does not repeat the text, which may be a secret that was pasted by mistake.
func checkPath(key, path string) error {
	if path != "" && !filepath.IsAbs(path) {
		return keyErrorf(key, "this is not an absolute path: write it like /etc/highwater/file")
	}
	return nil
}

func within(key string, d, least, most time.Duration) error {
	if d < least || d > most {
		return keyErrorf(key, "%s is out of range: use %s to %s", spell(d), spell(least), spell(most))
	}
	return nil
}

func spell(d time.Duration) string {
	if d > 0 && d%day == 0 {
		return fmt.Sprintf("%dd", d/day)
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}
