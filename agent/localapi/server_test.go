package localapi

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"highwater/internal/api"
)

type fakeAgent struct {
	do func(api.Command, func(string)) (api.Result, error)
}

func (fakeAgent) Status() api.Status                 { return api.Status{Version: "1.2"} }
func (fakeAgent) History(path string) []api.Event    { return []api.Event{{Path: path}} }
func (fakeAgent) Doctor(context.Context) []api.Check { return []api.Check{{Name: "tools"}} }

func (fakeAgent) Volumes(context.Context) ([]api.Attached, error) { return nil, nil }

func (a fakeAgent) Do(_ context.Context, cmd api.Command, step func(string)) (api.Result, error) {
	return a.do(cmd, step)
}

func untouchable(t *testing.T) fakeAgent {
	return fakeAgent{func(cmd api.Command, _ func(string)) (api.Result, error) {
		t.Errorf("%s reached the agent", cmd.Verb)
		return api.Result{}, nil
	}}
}

func asRoot(ctx context.Context, _ net.Conn) context.Context {
	return context.WithValue(ctx, peerIsRoot{}, true)
}

// serve listens in a directory that any user can enter, over a socket that a former agent left.
func serve(t *testing.T, a Agent, trustAll bool) (socket string) {
	dir, err := os.MkdirTemp("", "localapi")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	socket = filepath.Join(dir, "sock")
	if err := errors.Join(os.Chmod(dir, 0o755), unix.Mknod(socket, unix.S_IFSOCK|0o600, 0)); err != nil {
		t.Fatal(err)
	}
	l, err := Listen(socket)
	if err != nil {
		t.Fatal(err)
	}
	server := NewServer(a, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	if trustAll {
		server.ConnContext = asRoot
	}
	go func() { _ = server.Serve(l) }()
	t.Cleanup(func() { server.Close() })
	return socket
}

// dialAsUser connects without privileges. Under root it drops them on one thread, which ends with its goroutine.
func dialAsUser(socket string) (conn net.Conn, err error) {
	const nobody = 65534
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread()
		if os.Geteuid() == 0 {
			if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, nobody, nobody, nobody); errno != 0 {
				err = errno
				return
			}
		}
		conn, err = net.Dial("unix", socket)
	}()
	<-done
	return conn, err
}

func TestAnOrdinaryUserMayOnlyRead(t *testing.T) {
	socket := serve(t, untouchable(t), false)
	client := http.Client{Transport: &http.Transport{Dial: func(string, string) (net.Conn, error) { return dialAsUser(socket) }}}
	for route, want := range map[string]int{
		"GET /v1/status": http.StatusOK, "GET /v1/history": http.StatusOK, "GET /metrics": http.StatusOK,
		"POST /v1/commands": http.StatusForbidden, "POST /v1/doctor": http.StatusForbidden, "GET /v1/commands": http.StatusMethodNotAllowed,
	} {
		method, path, _ := strings.Cut(route, " ")
		req, _ := http.NewRequest(method, "http://agent"+path, strings.NewReader(`{"verb":"destroy","path":"/data"}`))
		resp, err := client.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		text, _ := io.ReadAll(resp.Body)
		resp.Body.Close()
		if resp.StatusCode != want || want == http.StatusForbidden && !strings.Contains(string(text), "sudo") {
			t.Errorf("%s: got %d %s, want %d", route, resp.StatusCode, text, want)
		}
	}
}

func TestThisProcessIsLetInExactlyIfItIsRoot(t *testing.T) {
	checks, err := api.NewLocal(serve(t, untouchable(t), false)).Doctor(t.Context())
	if (len(checks) == 1) != (os.Geteuid() == 0) {
		t.Fatalf("user %d got %v, %v", os.Geteuid(), checks, err)
	}
}

func TestAPathStaysText(t *testing.T) {
	const path = "/my data/é&path=%2F+#?"
	events, err := api.NewLocal(serve(t, untouchable(t), false)).History(t.Context(), path)
	if err != nil || len(events) != 1 || events[0].Path != path {
		t.Fatalf("got %v, %v", events, err)
	}
}

func TestStepsArriveWhileTheCommandRuns(t *testing.T) {
	sent := api.Command{Verb: api.Init, Path: "/data", Size: api.TiB, Keep: true, Settings: map[string]string{"max_used": "80%"}}
	seen := make(chan string)
	client := api.NewLocal(serve(t, fakeAgent{func(cmd api.Command, step func(string)) (api.Result, error) {
		if !reflect.DeepEqual(cmd, sent) {
			return api.Result{}, errors.New("another command")
		}
		step("buying")
		return api.Result{Message: "done " + <-seen}, nil
	}}, true))
	if result, err := client.Do(t.Context(), sent, func(step string) { seen <- step }); err != nil || result.Message != "done buying" {
		t.Fatalf("got %+v, %v", result, err)
	}
	if _, err := client.Do(t.Context(), api.Command{}, nil); err == nil || err.Error() != "another command" {
		t.Fatalf("got %v", err)
	}
}

func TestACommandThatCannotBeReadIsNotRun(t *testing.T) {
	handler := NewServer(untouchable(t), http.NotFoundHandler()).Handler
	for want, body := range map[string]string{
		"limit of 64 KiB":  `{"verb":"init","path":"/` + strings.Repeat("a", maxCommand) + `"}`,
		"after an upgrade": `{"verb":"destroy","path":"/data","newer_flag":true}`,
		"cannot read":      `{"verb":`,
	} {
		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply,
			httptest.NewRequestWithContext(asRoot(t.Context(), nil), http.MethodPost, "/v1/commands", strings.NewReader(body)))
		if reply.Code/100 != 4 || !strings.Contains(reply.Body.String(), want) {
			t.Errorf("got %d %s, want %q", reply.Code, reply.Body, want)
		}
	}
}
