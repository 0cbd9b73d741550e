//go:build engines

package engines

import (
	"cmp"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"
)

// patience is far more than any step needs on an idle machine.
const patience = 4 * time.Minute

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// installed finds what scripts/engine-deps.sh put in place.
func installed(t *testing.T, path string) string {
	t.Helper()
	path = filepath.Join(cmp.Or(os.Getenv("HIGHWATER_ENGINES"), filepath.Join(must(os.UserCacheDir()), "highwater-engines")), path)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%v: run scripts/engine-deps.sh", err)
	}
	return path
}

// freePort leaves the port in TIME_WAIT, where a server can bind it but the kernel gives it to nobody else.
func freePort() string {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	defer l.Close()
	defer must(net.Dial("tcp", l.Addr().String())).Close()
	must(l.Accept()).Close()
	return strconv.Itoa(l.Addr().(*net.TCPAddr).Port)
}

func write(dir, name, text string) string {
	path := filepath.Join(dir, name)
	must(0, os.MkdirAll(filepath.Dir(path), 0o700))
	must(0, os.WriteFile(path, []byte(text), 0o600))
	return path
}

type process struct {
	cmd   *exec.Cmd
	log   string
	ended chan struct{}
}

// launch supervises a program in a folder, with none of the user's environment.
func launch(t *testing.T, dir string, env []string, program string, args ...string) *process {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{}
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "LANG=C.UTF-8", "AWS_EC2_METADATA_DISABLED=true"}, env...)
	return supervise(t, dir, cmd)
}

// supervise runs a command until the test ends, and shows the end of its output, kept in dir, if the test fails.
func supervise(t *testing.T, dir string, cmd *exec.Cmd) *process {
	log := must(os.CreateTemp(dir, "*.log"))
	defer log.Close()
	p := &process{cmd, log.Name(), make(chan struct{})}
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL // a test that times out runs no clean-up
	must(0, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // most are killed
		close(p.ended)
	}()
	t.Cleanup(func() {
		if p.kill(); t.Failed() {
			output := p.output()
			t.Logf("%s in %s:\n%s", filepath.Base(cmd.Path), filepath.Base(dir), output[max(0, len(output)-1000):])
		}
	})
	return p
}

func (p *process) output() string {
	text, _ := os.ReadFile(p.log) // gone if the test has ended
	return string(text)
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have ended
	<-p.ended
}

func (p *process) alive() bool {
	select {
	case <-p.ended:
		return false
	default:
		return true
	}
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	began := time.Now()
	for ; !holds(); time.Sleep(250 * time.Millisecond) {
		if time.Since(began) > patience {
			t.Fatalf("never saw %s", what)
		}
	}
	t.Logf("%5.1f s for %s", time.Since(began).Seconds(), what)
}

func throughout(t *testing.T, span time.Duration, what string, holds func() bool) {
	t.Helper()
	for began := time.Now(); time.Since(began) < span; time.Sleep(250 * time.Millisecond) {
		if !holds() {
			t.Fatalf("after %s it was no longer so that %s", time.Since(began).Round(time.Second), what)
		}
	}
}
