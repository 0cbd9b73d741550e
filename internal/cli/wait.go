package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/moby/sys/mountinfo"
	"github.com/urfave/cli/v2"

	"highwater/internal/api"
)

// agentStart is how long an agent that was just installed may take to listen.
const agentStart = time.Minute

func timeoutFlag() cli.Flag {
	return &cli.StringFlag{Name: "timeout", Usage: "give up after this `TIME`", Value: "3m"}
}

func timeoutOf(c *cli.Context) (time.Duration, error) {
	limit, err := time.ParseDuration(c.String("timeout"))
	if err != nil {
		limit, err = time.ParseDuration(c.String("timeout") + "s")
	}
	if err != nil || limit <= 0 {
		return 0, fmt.Errorf("--timeout: %q is not a time above zero: write it like 90s or 5m", c.String("timeout"))
	}
	return limit, nil
}

func poll(ctx context.Context, limit time.Duration, try func() error) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, try() },
		backoff.WithBackOff(backoff.NewConstantBackOff(250*time.Millisecond)), backoff.WithMaxElapsedTime(limit))
	return err
}

// sendWithRetry is for commands in user data, which may be ahead of the agent and of the instance's credentials.
func sendWithRetry(c *cli.Context, cmd api.Command) error {
	limit, err := timeoutOf(c)
	if err != nil {
		return err
	}
	start, said := time.Now(), false
	err = poll(c.Context, min(limit, agentStart), func() error {
		if _, err := client(c).Status(c.Context); !errors.Is(err, api.ErrNoAgent) {
			return backoff.Permanent(err)
		} else if said {
			return err
		}
		said = true
		fmt.Fprintln(c.App.ErrWriter, "Waiting for the agent to start")
		return api.ErrNoAgent
	})
	if err != nil {
		return err
	}
	if c.IsSet("timeout") {
		cmd.Timeout = max(1, (limit - time.Since(start)).Seconds())
	}
	return send(c, cmd)
}

func waitCommand() *cli.Command {
	return &cli.Command{
		Name: "wait", Usage: "wait until a mount is ready for use", ArgsUsage: "PATH", Flags: []cli.Flag{timeoutFlag()},
		Action: func(c *cli.Context) error {
			path, err := pathArg(c, true)
			if err != nil {
				return err
			}
			limit, err := timeoutOf(c)
			if err != nil {
				return err
			}
			if err := poll(c.Context, limit, func() error { return checkReady(c, path) }); err != nil {
				return fmt.Errorf("%s is not ready after %s: %w", path, limit, err)
			}
			return printResult(c, api.Result{Message: path + " is ready"})
		},
	}
}

// checkReady asks the agent only whether it is still making the mount. One that is there needs no agent.
func checkReady(c *cli.Context, path string) error {
	mounted, _ := mountinfo.Mounted(path)
	status, err := client(c).Status(c.Context)
	i := slices.IndexFunc(status.Mounts, func(m api.Mount) bool { return m.Path == path })
	switch {
	case mounted && (i < 0 || status.Mounts[i].Usage != nil):
		return nil
	case err != nil:
		return err
	case i < 0:
		return errors.New("nothing is mounted there, and the agent has not been told to make it")
	case len(status.Mounts[i].Conditions) > 0:
		worst := status.Mounts[i].Conditions[0]
		return fmt.Errorf("%s; %s", worst.Cause, worst.Cure)
	}
	return errors.New("the agent is still at work on it: see agentctl status")
}
