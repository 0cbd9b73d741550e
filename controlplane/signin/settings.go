package signin

import (
	"errors"
	"net/netip"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"highwater/controlplane/store"
	"highwater/internal/api"
)

// WholeFleet stands in a group's clusters for all of them, and for the nodes of none.
const WholeFleet = "*"

// Settings is the section sign_in.
type Settings struct {
	Issuer           string `yaml:"issuer"`
	ClientID         string `yaml:"client_id"`
	ClientSecretFile string `yaml:"client_secret_file"`
	// Scopes, if empty, follow from what the provider offers.
	Scopes      []string `yaml:"scopes"`
	GroupsClaim string   `yaml:"groups_claim"`
	Groups      []Group  `yaml:"groups"`
}

// SetDefaults is for a section that is about to be read.
func (s *Settings) SetDefaults() { s.GroupsClaim = "groups" }

// Validate reports the first setting at fault. It repeats no text, which may be a secret that was pasted by mistake.
func (s *Settings) Validate() error {
	switch {
	case s == nil:
		return nil
	case !isIssuer(s.Issuer):
		return errors.New("issuer: this is not a provider's issuer URL: write it like https://example.okta.com, without /.well-known")
	case s.ClientID == "":
		return errors.New("client_id: it is missing: copy it from the application at the provider")
	case !filepath.IsAbs(s.ClientSecretFile):
		return errors.New("client_secret_file: this is not an absolute path: write it like /etc/highwater/client-secret")
	case s.GroupsClaim == "":
		return errors.New("groups_claim: it is empty: leave it out for the claim groups")
	case len(s.Groups) == 0:
		return errors.New("groups: nobody could sign in: list at least one, like {name: platform, role: admin}")
	}
	return nil
}

// isIssuer lets the client secret go unencrypted only to this machine.
func isIssuer(text string) bool {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.User != nil || u.RawQuery+u.Fragment != "" || strings.Contains(u.Path, "/.well-known") {
		return false
	}
	ip, _ := netip.ParseAddr(u.Hostname())
	return u.Scheme == "https" || u.Scheme == "http" && (ip.IsLoopback() || u.Hostname() == "localhost")
}

// Group gives the members of one of the provider's groups a role.
type Group struct {
	Name     string   `yaml:"name"`
	Role     string   `yaml:"role"`
	Clusters []string `yaml:"clusters"`
}

// SetDefaults tells a list that is left out from one that is empty, which must not mean everything.
func (g *Group) SetDefaults() { g.Clusters = []string{WholeFleet} }

func (g *Group) role() api.Role { return api.Role(strings.ToLower(g.Role)) }

// Validate reports the first setting at fault.
func (g *Group) Validate() error {
	switch {
	case g.Name == "":
		return errors.New("name: it is missing: write the group as the provider's claim has it")
	case !api.RoleAdmin.Includes(g.role()):
		return errors.New("role: use viewer or admin")
	case len(g.Clusters) == 0 || slices.Contains(g.Clusters, ""):
		return errors.New("clusters: it is empty: name some, or leave it out for the whole fleet")
	}
	return nil
}

// Access is all that a person's groups allow. It is nothing for a person from another provider, or without one.
func (s *Settings) Access(p store.Person) (a api.Access) {
	if s == nil || p.Issuer != s.Issuer {
		return a
	}
	for _, g := range s.Groups {
		switch {
		case !slices.Contains(p.Groups, g.Name):
		case slices.Contains(g.Clusters, WholeFleet):
			a.Grant(g.role(), nil)
		case len(g.Clusters) > 0:
			a.Grant(g.role(), g.Clusters)
		}
	}
	return a
}
