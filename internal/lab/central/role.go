package central

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"highwater/internal/lab"
	"highwater/internal/lab/fakeaws"
)

// StartForRole starts a server, with any more settings, that lets the node's IAM role enrol in the cluster lab.
func StartForRole(ctx context.Context, bin string, n *lab.Node, settings string) (*Server, error) {
	// The guest signs for the stand-in's address as it sees it. The server asks for that address too, with the stand-in as its proxy.
	proxy := endpointIn(n.HostEnv())
	s, err := StartWith(ctx, bin, "", map[string]string{
		"AWS_ENDPOINT_URL_STS": endpointIn(n.Env), "HTTP_PROXY": proxy, "http_proxy": proxy, "NO_PROXY": "localhost", "no_proxy": "localhost",
	})
	if err != nil {
		return nil, err
	}
	s.Kill() // its settings need its port
	certificate := filepath.Join(s.dir, "aws.pem")
	settings += fmt.Sprintf("\nenrolment: {server_urls: %q, certificate_file: %q, roles: {role: 'arn:aws:iam::%s:role/%s', clusters: lab}}\n",
		s.GuestURL(), certificate, fakeaws.Account, fakeaws.Role)
	if err := errors.Join(os.WriteFile(certificate, n.Cloud.IdentityCertificate(), 0o600),
		os.WriteFile(s.settingsFile(), []byte(settings), 0o600), s.Resume(ctx)); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func endpointIn(env []string) string {
	for _, variable := range env {
		if url, found := strings.CutPrefix(variable, "AWS_ENDPOINT_URL="); found {
			return url
		}
	}
	return ""
}

// JoinByRole replaces a node's settings with ones that report to the server under this name, with no token, and accept its policy.
func (s *Server) JoinByRole(ctx context.Context, n *lab.Node, name string) error {
	settings := fmt.Sprintf("server: {url: %q, allow_http: true, accept_policy: true, name: %q}\n", s.GuestURL(), name)
	if err := n.WriteFile(ctx, "/etc/highwater/agent.yaml", settings); err != nil {
		return err
	}
	_, err := n.Output(ctx, "systemctl", "reload", "highwater-agent")
	return err
}
