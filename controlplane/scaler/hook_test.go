package scaler

import (
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"highwater/internal/api"
)

const (
	secret    = "hunter2"
	groupZero = `{"warehouse":"bi","group":0,"members":[{"name":"worker-0","instance":"i-0","hosts":["10.0.0.0"],"coordinator":false}]}`
)

// leaving is a warehouse whose one group is to go. At the test's end, no secret may have been written anywhere.
func leaving(t *testing.T, hook *Hook) *rig {
	r := newRig(t, func(s *Settings) { s.DrainHook = hook })
	r.control(api.ControlPin, 1)
	r.expect(3, "start 0")
	r.control(api.ControlSuspend)
	return r
}

func (r *rig) hookFails(cause string) {
	r.Helper()
	r.expect(3)
	r.contains(r.condition(hookFailing).Cause, cause)
	if written := r.log.String() + string(must(r.db.Warehouse(r.Context(), "bi")).State); strings.Contains(written, secret) {
		r.Fatalf("a secret was written down: %s", written)
	}
}

func write(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestADrainWaitsForAnHTTPHook(t *testing.T) {
	var status, asked atomic.Int32
	receiver := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if body := string(must(io.ReadAll(req.Body))); body != groupZero || req.Header.Get("Authorization") != "Bearer "+secret {
			t.Errorf("the hook got %s with %v", body, req.Header)
		}
		if asked.Add(1); status.Load() == 0 {
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Location", "/login")
		http.Error(w, secret, int(status.Load()))
	}))
	t.Cleanup(receiver.Close)
	r := leaving(t, &Hook{
		URL: receiver.URL + "/drain?key=" + secret, Timeout: time.Minute, TokenFile: write(t, "token", "\ufeff"+secret+"\r\n"),
		CAFile: write(t, "ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: receiver.Certificate().Raw}))),
	})
	r.hookFails("group 0")
	status.Store(http.StatusFound)
	r.hookFails("HTTP 302")
	status.Store(http.StatusAccepted)
	r.expect(3)
	r.equal(r.shown().Warehouse.Conditions, []api.Condition{})

	status.Store(http.StatusOK)
	asked.Store(0)
	r.rounds(2)
	r.failOver()
	r.expect(3, "stop 0")
	r.equal(asked.Load(), int32(1))
}

func TestADrainWaitsForACommandWhichNoShellReads(t *testing.T) {
	const argument = "$(id); two words " + secret
	status := write(t, "status", "3")
	script := write(t, "hook.sh",
		`{ cat; echo "$2|$HIGHWATER_WAREHOUSE|$HIGHWATER_GROUP"; } >"$1.got"; echo "$2"; echo "$2" >&2; exit "$(cat "$1")"`)
	r := leaving(t, &Hook{Command: Argv{"/bin/sh", script, status, argument}, Timeout: time.Minute})
	r.hookFails("exit status 3")
	r.equal(string(must(os.ReadFile(status+".got"))), groupZero+"\n"+argument+"|bi|0\n")
	r.equal(os.WriteFile(status, []byte("75"), 0o600), nil)
	r.expect(3)
	r.equal(r.shown().Warehouse.Conditions, []api.Condition{})
	r.equal(os.WriteFile(status, []byte("0"), 0o600), nil)
	r.expect(4, "stop 0")
}

func TestAHookThatCannotRunOrHangsHoldsTheGroup(t *testing.T) {
	for cause, command := range map[string]Argv{
		"no such file": {"/no/such/hook", secret}, "did not answer within 100ms": {"/bin/sleep", "600"},
	} {
		t.Run(cause, func(t *testing.T) {
			leaving(t, &Hook{Command: command, Timeout: 100 * time.Millisecond}).hookFails(cause)
		})
	}
}

func TestASlowHookHoldsUpNoDecision(t *testing.T) {
	r := leaving(t, &Hook{Command: Argv{"/bin/sleep", "600"}, Timeout: time.Hour})
	r.equal(r.loop.round(r.Context()), nil)
	r.equal(r.loop.round(r.Context()), nil)
	r.equal(r.loop.hooks[0].running.Load(), true)
	r.control(api.ControlPin, 1)
	r.equal(r.loop.round(r.Context()), nil)
	r.equal(r.calls, []string{"start 1"})
}

func TestACommandDoesNotGetTheDatabasesPassword(t *testing.T) {
	t.Setenv("HIGHWATER_DATABASE", secret)
	t.Setenv("PGPASSWORD", secret)
	hook := Hook{Command: Argv{"/bin/sh", write(t, "hook.sh", `test -z "$HIGHWATER_DATABASE$PGPASSWORD" -a -n "$PATH"`)}}
	if done, err := hook.run(t.Context(), hookRequest{}, nil); !done {
		t.Fatal(err)
	}
}
