package demand

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"unicode"

	"highwater/internal/api"
)

const maxSecret = 64 << 10

// Connection is how to reach an engine. Each source's settings embed it.
type Connection struct {
	// URL may end in a path, for an engine behind a proxy.
	URL  string `yaml:"url"`
	User string `yaml:"user"`
	// PasswordFile is for Basic authentication and TokenFile for a bearer token. Each request reads them anew.
	PasswordFile string `yaml:"password_file"`
	TokenFile    string `yaml:"token_file"`
	// KeytabFile is for Kerberos, with User as the principal. Krb5File is /etc/krb5.conf unless it is set,
	// and KerberosService is HTTP.
	KeytabFile      string `yaml:"keytab_file"`
	Krb5File        string `yaml:"krb5_file"`
	KerberosService string `yaml:"kerberos_service"`
	// CAFile replaces the system's authorities. CertFile and KeyFile are a client certificate.
	CAFile   string `yaml:"ca_file"`
	CertFile string `yaml:"cert_file"`
	KeyFile  string `yaml:"key_file"`
}

// Validate reports the first setting at fault, by its key. It never repeats the address, which may hold a secret.
func (c Connection) Validate() error {
	u, err := url.Parse(c.URL)
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.Contains(c.URL, " "):
		return errors.New("url takes one address that begins with https:// or http://")
	case u.User != nil:
		return errors.New("url has a user in it: use user and password_file")
	case u.RawQuery != "" || u.Fragment != "":
		return errors.New("url has a ? or # in it: give the address up to there")
	case strings.ContainsFunc(c.User, unicode.IsControl):
		return errors.New("user takes a name on one line")
	case c.PasswordFile != "" && c.TokenFile != "", c.KeytabFile != "" && c.PasswordFile+c.TokenFile != "":
		return errors.New("password_file, token_file and keytab_file exclude each other: keep one")
	case c.PasswordFile != "" && (c.User == "" || strings.Contains(c.User, ":")):
		return errors.New("password_file needs a user, whose name has no colon")
	case c.KeytabFile != "" && c.User == "":
		return errors.New("keytab_file needs a user, such as highwater@EXAMPLE.COM")
	case c.KeytabFile == "" && c.Krb5File+c.KerberosService != "":
		return errors.New("krb5_file and kerberos_service need a keytab_file")
	case (c.CertFile == "") != (c.KeyFile == ""):
		return errors.New("cert_file and key_file go together")
	case u.Scheme == "http" && c.CAFile+c.CertFile != "":
		return errors.New("url begins with http://, so ca_file and cert_file would not be used: write https://")
	}
	return nil
}

// readSecret takes a file's one line as an editor saved it. Spaces may be part of a password, so they stay.
func readSecret(path string) (string, error) {
	text, err := api.ReadText(path, maxSecret+1)
	if err != nil {
		return "", err
	}
	secret := strings.Trim(text, "\r\n")
	if secret == "" || len(text) > maxSecret || strings.ContainsAny(secret, "\r\n\x00") {
		return "", fmt.Errorf("%s must hold the secret alone, on one line of UTF-8", path)
	}
	return secret, nil
}
