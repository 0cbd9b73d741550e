// Package postgres runs Debian's PostgreSQL for a test, on loopback, with data of its own and default settings.
package postgres

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

// nobody runs the server for root, whom it refuses.
const nobody = 65534

// Server is a running PostgreSQL. It ends with its test.
type Server struct {
	tb       testing.TB
	bin, dir string
	password string
	port     int
	process  *exec.Cmd
}

// Start installs PostgreSQL if it is missing, and returns when it answers.
func Start(tb testing.TB) *Server {
	tb.Helper()
	s := &Server{tb: tb, password: rand.Text()}
	_, source, _, _ := runtime.Caller(0)
	s.run(exec.Command(filepath.Join(filepath.Dir(source), "../../../scripts/server-deps.sh")))
	installed, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	s.bin = filepath.Dir(installed[len(installed)-1])

	var err error
	s.dir, err = os.MkdirTemp("", "highwater-postgres-") // the test's own directory is closed to other users
	s.must(err)
	tb.Cleanup(func() {
		s.Kill()
		os.RemoveAll(s.dir)
	})
	if os.Getuid() == 0 {
		s.must(os.Chown(s.dir, nobody, nobody))
	}
	s.must(os.WriteFile(filepath.Join(s.dir, "password"), []byte(s.password), 0o644))
	s.run(s.command("initdb", "--pgdata=data", "--username=highwater", "--auth=password",
		"--pwfile=password", "--encoding=UTF8", "--no-locale", "--no-sync"))

	free, err := net.Listen("tcp", "127.0.0.1:0")
	s.must(err)
	s.port = free.Addr().(*net.TCPAddr).Port
	s.must(free.Close())
	s.Restart()
	return s
}

// Database makes an empty database, and returns its URL.
func (s *Server) Database(tb testing.TB) string {
	tb.Helper()
	name := "test_" + strings.ToLower(rand.Text())
	if err := s.exec("CREATE DATABASE " + name); err != nil {
		tb.Fatal(err)
	}
	return s.url(name)
}

// Tool is the path of a program that came with the server, such as pg_dump.
func (s *Server) Tool(name string) string { return filepath.Join(s.bin, name) }

// Kill ends every process of the server at once, with no checkpoint, so that the next start recovers from a crash.
func (s *Server) Kill() {
	if s.process != nil {
		_ = s.process.Process.Signal(syscall.SIGQUIT)
		_ = s.process.Wait()
		s.process = nil
	}
}

// Restart starts the server again on the same data and port, and returns when it answers.
func (s *Server) Restart() {
	s.tb.Helper()
	s.Kill()
	log, err := os.Create(filepath.Join(s.dir, "log"))
	s.must(err)
	defer log.Close()
	cmd := s.command("postgres", "-D", "data", "-h", "127.0.0.1", "-p", fmt.Sprint(s.port), "-k", "")
	cmd.Stderr = log
	s.must(cmd.Start())
	s.process = cmd
	for deadline := time.Now().Add(time.Minute); s.exec("SELECT") != nil; time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			text, _ := os.ReadFile(log.Name())
			s.tb.Fatalf("PostgreSQL did not start:\n%s", text)
		}
	}
}

func (s *Server) url(database string) string {
	return fmt.Sprintf("postgres://highwater:%s@127.0.0.1:%d/%s?sslmode=disable", s.password, s.port, database)
}

func (s *Server) exec(statement string) error {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, s.url("postgres"))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement)
	return err
}

func (s *Server) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(s.Tool(name), args...)
	cmd.Dir, cmd.SysProcAttr = s.dir, &syscall.SysProcAttr{Pdeathsig: syscall.SIGQUIT}
	if os.Getuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return cmd
}

func (s *Server) run(cmd *exec.Cmd) {
	s.tb.Helper()
	if out, err := cmd.CombinedOutput(); err != nil {
		s.tb.Fatalf("%s: %v\n%s", cmd, err, out)
	}
}

func (s *Server) must(err error) {
	s.tb.Helper()
	if err != nil {
		s.tb.Fatal(err)
	}
}
