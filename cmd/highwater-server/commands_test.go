//go:build services

package main

import (
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"highwater/internal/api"
	"highwater/internal/lab/postgres"
)

func TestItSaysHowToLogInAndTellsSystemd(t *testing.T) {
	systemd := must(net.ListenPacket("unixgram", filepath.Join(t.TempDir(), "n")))
	defer systemd.Close()
	t.Setenv("NOTIFY_SOCKET", systemd.LocalAddr().String())
	r := newReplica(t, "", "")
	_ = systemd.SetDeadline(time.Now().Add(time.Minute))
	message := make([]byte, 64)
	if n, _, err := systemd.ReadFrom(message); string(message[:n]) != "READY=1" {
		t.Fatalf("systemd got %q, %v", message[:n], err)
	}
	file := filepath.Join(r.dir, "admin-token")
	admin := must(api.ReadToken(file))
	if status, _ := r.get(admin, "/api/v1/tokens"); status != http.StatusOK ||
		!strings.Contains(r.output(), file) || strings.Contains(r.output(), admin) {
		t.Errorf("the first token gets %d, and the output is %s", status, r.output())
	}
	if _ = r.process.Process.Signal(syscall.SIGTERM); r.process.Wait() != nil {
		t.Error("it did not stop cleanly")
	}

	os.Remove(file)
	r.start()
	_, command, _ := strings.Cut(r.output(), "To make one: ")
	command, _, _ = strings.Cut(strings.Replace(command, " --database URL", "", 1), "\n")
	words := strings.Fields(command)
	if status, _ := r.get(strings.TrimSpace(string(must(exec.Command(words[0], words[1:]...).Output()))),
		"/api/v1/tokens"); status != http.StatusOK {
		t.Errorf("the token from %q gets %d", command, status)
	}
}

func TestABackupOfARunningServerCanBeRestored(t *testing.T) {
	r := newReplica(t, "", "")
	secret := r.enrol(r.token("enrol"), "a")
	restored := t.TempDir()
	if out, err := exec.Command("highwater-server", "--data-dir", r.dir, "backup",
		filepath.Join(restored, "highwater.db")).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	r.kill()
	r.flags = []string{"--config", os.DevNull, "--data-dir", restored}
	r.start()
	must(r.as(secret).Report(t.Context(), api.Report{}))
}

func TestMistakesAreExplainedWithoutThePassword(t *testing.T) {
	db := postgres.Start(t)
	stranger := must(url.Parse(db.Database(t)))
	stranger.User = url.UserPassword("nobody", "hunter2")
	for want, args := range map[string][]string{
		"nobody":            {"--database", stranger.String(), "--listen", "127.0.0.1:0"},
		"postgres://user":   {"--database", "nobody:hunter2@localhost"},
		"given with flags":  {stranger.String()},
		"--tls-proxy":       {"--listen", "192.0.2.1:8470"},
		"holds no database": {"backup", filepath.Join(t.TempDir(), "copy")},
		"with a unit":       {"token", "create", "--role", "admin", "--name", "n", "--expires", "30"},
		"viewer, admin or":  {"token", "create", "--role", "node", "--name", "n"},
	} {
		out, err := exec.Command("highwater-server",
			append([]string{"--config", os.DevNull, "--data-dir", t.TempDir()}, args...)...).CombinedOutput()
		if err == nil || !strings.Contains(string(out), want) || strings.Contains(string(out), "hunter2") {
			t.Errorf("%q gives %v: %s", args, err, out)
		}
	}
}

func TestATokenForSomeClusters(t *testing.T) {
	r := newReplica(t, "", "")
	create := func(flags ...string) (string, error) {
		out, err := exec.Command(r.process.Path,
			append([]string{"token", "create", "--data-dir", r.dir, "--role", "viewer", "--name", "team"}, flags...)...).CombinedOutput()
		return strings.TrimSpace(string(out)), err
	}
	token := must(create("--cluster", "etl, ml", "--cluster", "ci"))
	for cluster, want := range map[string]int{"etl": http.StatusOK, "ml": http.StatusOK, "ci": http.StatusOK, "web": http.StatusForbidden} {
		if status, _ := r.get(token, "/api/v1/nodes?cluster="+cluster); status != want {
			t.Errorf("%s: got %d, want %d", cluster, status, want)
		}
	}
	if out, err := create("--cluster", ""); err == nil || !strings.Contains(out, "cluster") { // as from a variable that is not set
		t.Errorf("an empty name gave %q", out)
	}
}
