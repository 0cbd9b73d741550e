package selftest

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sys/unix"

	"highwater/internal/api"
)

// remove keeps trying, since whatever failed the test may stand in its way for a while too.
func (t *Test) remove(ctx context.Context) (*api.Event, error) {
	event, err := backoff.Retry(ctx, func() (*api.Event, error) { return t.destroy(ctx) }, backoff.WithMaxElapsedTime(t.Timeout))
	if err != nil {
		return nil, fmt.Errorf("%w; volumes may still be billed: see agentctl status, and run agentctl destroy %s", err, t.report.Path)
	}
	return event, removeMountPoint(t.report.Path)
}

func (t *Test) destroy(ctx context.Context) (*api.Event, error) {
	status, err := t.Agent.Status(ctx)
	if err != nil {
		return nil, err
	}
	if t.mountIn(status) != nil {
		return t.do(ctx, api.Command{Verb: api.Destroy})
	}
	// After a failed init the agent deletes its purchase by itself, and says so only if it cannot.
	for _, c := range status.Conditions {
		if c.Name == "cleanup-pending" {
			return nil, fmt.Errorf("%s; %s", c.Cause, c.Cure)
		}
	}
	return nil, nil
}

// removeMountPoint also takes the one that a failed init leaves immutable.
func removeMountPoint(path string) error {
	const immutable = 0x10 // FS_IMMUTABLE_FL
	dir, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer dir.Close()
	if flags, err := unix.IoctlGetUint32(int(dir.Fd()), unix.FS_IOC_GETFLAGS); err == nil && flags&immutable != 0 {
		_ = unix.IoctlSetPointerInt(int(dir.Fd()), unix.FS_IOC_SETFLAGS, int(flags&^immutable)) // a failure shows below
	}
	return os.Remove(path)
}
