package demand

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"highwater/internal/warehouse"
)

// A firewall may leave a discovered address silent, and the listed coordinators' queries must still be counted in time.
const impalaDiscoveryTimeout = 3 * time.Second

// discover returns a view from every coordinator of the cluster. If it cannot, it returns the listed ones' and says why.
func (s *impala) discover(ctx context.Context, listed []impalaView, groups []warehouse.Supply) ([]impalaView, error) {
	all := impalaCoordinators(listed)
	if len(all) <= len(listed) {
		return listed, nil
	}
	// A listed URL that is no coordinator's own address, such as a proxy's, is passed over, or one would count twice.
	var views []impalaView
	var others []*client
	var addresses []string
	for _, b := range all {
		web := b.webAddress(s.coordinators[0].base)
		addresses = append(addresses, web.String())
		if i := slices.IndexFunc(s.coordinators, func(c *client) bool { return b.isAt(web, c.base) }); i >= 0 {
			views = append(views, listed[i])
		} else {
			others = append(others, s.follow(web, groups))
		}
	}
	ctx, cancel := context.WithTimeout(ctx, impalaDiscoveryTimeout)
	defer cancel()
	found, err := readServers(ctx, others, readImpala)
	if views = append(views, found...); err == nil && len(impalaCoordinators(views)) > len(views) {
		err = fmt.Errorf("more than %d were listed during the reading", len(views))
	}
	if err != nil {
		return listed, fmt.Errorf("queries may be running on an unlisted coordinator, which gets no credentials: "+
			"name all %d in url and coordinators (%.300s): %w", len(all), strings.Join(addresses, ", "), err)
	}
	return views, nil
}

// follow reaches an address that Impala gave. Whatever joins the cluster can give one, so the credentials go only to
// a member of a group, by the exact name that the target has for it, and with the scheme and the port of url.
func (s *impala) follow(web *url.URL, groups []warehouse.Supply) *client {
	first := s.coordinators[0]
	c := first.at(web.Hostname(), web.Port())
	c.base.Scheme = web.Scheme
	for _, g := range groups {
		for _, m := range g.Members {
			if hasName(m.Hosts, web.Hostname()) && web.Scheme == first.base.Scheme && web.Port() == portOf(first.base) {
				return c
			}
		}
	}
	return c.anonymous()
}

// impalaCoordinators lists each coordinator that any view knows, once.
func impalaCoordinators(views []impalaView) (all []impalaBackend) {
	seen := map[string]bool{}
	for _, v := range views {
		for _, b := range v.Backends {
			if b.Coordinator && !seen[b.Address] {
				seen[b.Address], all = true, append(all, b)
			}
		}
	}
	return all
}

// webAddress falls back on the scheme and port of a listed URL, since older releases do not give theirs.
func (b impalaBackend) webAddress(like *url.URL) *url.URL {
	host, _, _ := net.SplitHostPort(b.Address)
	web, err := url.Parse(b.WebURL)
	if err != nil || web.Scheme != "http" && web.Scheme != "https" {
		web = like
	} else if !net.ParseIP(web.Hostname()).IsUnspecified() {
		host = web.Hostname()
	}
	return &url.URL{Scheme: web.Scheme, Host: net.JoinHostPort(cmp.Or(host, "unnamed.invalid"), portOf(web))}
}

func (b impalaBackend) isAt(web, listed *url.URL) bool {
	ip, _, _ := net.SplitHostPort(b.KRPCAddress)
	return portOf(listed) == web.Port() && listed.Path == "" && hasName([]string{web.Hostname(), ip}, listed.Hostname())
}

func portOf(u *url.URL) string {
	return cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
}
