package selftest

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"highwater/internal/api"
)

func TestVerifyFindsOneWrongByte(t *testing.T) {
	d, err := createData(filepath.Join(t.TempDir(), "data"))
	if err != nil {
		t.Fatal(err)
	}
	defer d.close()
	if err := errors.Join(d.put(0), d.put(2), d.verify()); err != nil {
		t.Fatal(err)
	}
	text, _ := os.ReadFile(d.Name())
	text[len(text)-1]++
	if err := os.WriteFile(d.Name(), text, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := d.verify(); err == nil || !strings.Contains(err.Error(), "damaged") {
		t.Errorf("got %v", err)
	}
}

// stubborn makes the mount, fails all else, and refuses so many destroys.
type stubborn struct {
	refusals int
	mounts   []api.Mount
}

func (a *stubborn) Do(_ context.Context, cmd api.Command, _ func(string)) (api.Result, error) {
	switch {
	case cmd.Verb == api.Init:
		a.mounts = append(a.mounts, api.Mount{Path: cmd.Path})
		return api.Result{}, os.Mkdir(cmd.Path, 0o700)
	case cmd.Verb != api.Destroy:
		return api.Result{}, errors.New("EC2 is down")
	case a.refusals > 0:
		a.refusals--
		return api.Result{}, errors.New("busy")
	}
	a.mounts = slices.DeleteFunc(a.mounts, func(m api.Mount) bool { return m.Path == cmd.Path })
	return api.Result{}, os.RemoveAll(cmd.Path)
}

func (a *stubborn) Status(context.Context) (api.Status, error) {
	return api.Status{Mounts: a.mounts}, nil
}

func (*stubborn) History(context.Context, string) ([]api.Event, error) { return nil, nil }

func TestRemovalIsRetriedAndItsFailureIsTold(t *testing.T) {
	for timeout, removed := range map[time.Duration]bool{time.Minute: true, time.Nanosecond: false} {
		ctx, interrupt := context.WithCancel(t.Context())
		agent := &stubborn{refusals: 1, mounts: []api.Mount{{Path: "/data"}}}
		test := Test{Agent: agent, Parent: t.TempDir(), Timeout: timeout, Say: func(step string) {
			if strings.Contains(step, "grow in place") {
				interrupt()
			}
		}}
		report, err := test.Run(ctx)
		interrupt()
		if !errors.Is(err, errInterrupted) || report.Passed || report.Removed != removed ||
			(len(agent.mounts) == 1) != removed || agent.mounts[0].Path != "/data" ||
			strings.Contains(err.Error(), "agentctl destroy "+report.Path) == removed {
			t.Errorf("%+v, %v, with %+v left", report, err, agent.mounts)
		}
	}
}
