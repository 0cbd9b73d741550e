// Package central runs the real highwater-server on loopback for the lab, and joins nodes to it.
package central

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"highwater/internal/api"
	"highwater/internal/lab"
	"highwater/internal/lab/guest"
)

const startLimit = 30 * time.Second

// Server is a highwater-server with a database of its own, which ends with it.
type Server struct {
	URL string
	// Tokens has one for the viewer, admin and enrol roles.
	Tokens map[api.Role]string

	program, dir string
	port         int
	env          []string
	cmd          *exec.Cmd
	log          bytes.Buffer
}

// Start runs the server from the folder bin, on a free port, with the default settings.
func Start(ctx context.Context, bin string) (*Server, error) { return StartWith(ctx, bin, "", nil) }

// StartWith is Start with the text of a settings file, and more environment. The server is given neither this
// machine's settings nor its AWS account.
func StartWith(ctx context.Context, bin, settings string, env map[string]string) (_ *Server, err error) {
	s := &Server{program: filepath.Join(bin, "highwater-server"), Tokens: map[api.Role]string{}}
	s.env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "AWS_") || strings.HasPrefix(v, "HIGHWATER_") })
	s.env = append(s.env, "AWS_EC2_METADATA_DISABLED=true")
	for name, value := range env {
		s.env = append(s.env, name+"="+value)
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s.port, s.URL = free.Addr().(*net.TCPAddr).Port, "http://"+free.Addr().String()
	free.Close()
	if s.dir, err = os.MkdirTemp("", "highwater-server"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	if err := os.WriteFile(s.settingsFile(), []byte(settings), 0o600); err != nil {
		return nil, err
	}
	if err := s.Resume(ctx); err != nil {
		return nil, err
	}
	for _, role := range []api.Role{api.RoleViewer, api.RoleAdmin, api.RoleEnrol} {
		secret, err := s.command(ctx, "token", "create", "--role", string(role), "--name", "lab "+string(role)).Output()
		if err != nil {
			return nil, fmt.Errorf("create a token: %w", err)
		}
		s.Tokens[role] = strings.TrimSpace(string(secret))
	}
	return s, nil
}

func (s *Server) settingsFile() string { return filepath.Join(s.dir, "server.yaml") }

func (s *Server) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, s.program, append([]string{"--config", s.settingsFile(), "--data-dir", s.dir}, args...)...)
	cmd.Env = s.env
	return cmd
}

// Resume starts a server that Kill has ended, on the same port and database.
func (s *Server) Resume(ctx context.Context) error {
	s.cmd = s.command(context.WithoutCancel(ctx), "--listen", strings.TrimPrefix(s.URL, "http://"))
	s.cmd.Stderr = &s.log
	s.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if err := s.cmd.Start(); err != nil {
		return err
	}
	for deadline := time.Now().Add(startLimit); time.Now().Before(deadline) && ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		if resp, err := http.Get(s.URL + "/readyz"); err == nil {
			if resp.Body.Close(); resp.StatusCode == http.StatusOK {
				return nil
			}
		}
	}
	s.Kill()
	return errors.Join(ctx.Err(), fmt.Errorf("the server did not get ready:\n%s", &s.log))
}

// Kill ends the server at once.
func (s *Server) Kill() {
	if s.cmd != nil && s.cmd.Process != nil {
		_ = s.cmd.Process.Kill()
		_ = s.cmd.Wait()
	}
	s.cmd = nil
}

// Close ends the server and deletes its database.
func (s *Server) Close() {
	s.Kill()
	_ = os.RemoveAll(s.dir)
}

// GuestURL is the server's address as a guest sees it.
func (s *Server) GuestURL() string { return fmt.Sprintf("http://%s:%d", guest.HostAddress, s.port) }

// Join replaces a node's settings with ones that report to the server under this name.
func (s *Server) Join(ctx context.Context, n *lab.Node, name string) error {
	const tokenFile = "/etc/highwater/enrol.token"
	settings := fmt.Sprintf("server: {url: %q, allow_http: true, token_file: %s, cluster: lab, name: %q}\n", s.GuestURL(), tokenFile, name)
	if err := errors.Join(n.WriteFile(ctx, tokenFile, s.Tokens[api.RoleEnrol]),
		n.WriteFile(ctx, "/etc/highwater/agent.yaml", settings)); err != nil {
		return err
	}
	_, err := n.Output(ctx, "systemctl", "reload", "highwater-agent")
	return err
}
