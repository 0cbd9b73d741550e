package daemon

import (
	"context"
	"os/exec"
	"strings"
	"time"

	"highwater/agent"
	"highwater/agent/settings"
	"highwater/agent/state"
	"highwater/agent/uplink"
	"highwater/ebs"
	"highwater/internal/api"
)

const finalReportTimeout = 3 * time.Second

// reporting runs the uplink as the server settings say. Its failures only raise a condition.
type reporting struct {
	agent   *agent.Agent
	cloud   *ebs.Client
	storage state.Storage
	uplink  *uplink.Uplink
	link    uplink.Link
	// stop is nil while nothing is reported.
	stop func()
}

// follow starts afresh at each reload, which also picks up a new certificate file and retries at once.
func (r *reporting) follow(ctx context.Context, s settings.Server) {
	if r.stop != nil {
		r.stop()
	}
	if r.stop = nil; s.URL == "" {
		r.agent.NoteServer("", "", "")
		return
	}
	client, err := api.NewServer(s.Address, "")
	if err == nil && r.uplink == nil {
		r.uplink, err = uplink.New(r.agent, r.storage)
	}
	if err != nil {
		r.agent.NoteServer("server-unreachable", err.Error(), "fix that, and reload")
		return
	}
	r.link = uplink.Link{Server: s, As: func(token string) uplink.Server { return client.As(token) }, Prove: r.cloud.ProveIdentity}
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		r.uplink.Run(ctx, r.link)
	}()
	r.stop = func() {
		cancel()
		<-done
		client.Close()
	}
}

// sendFinal tells the server if the whole instance is shutting down. If only the agent stops, the node should show as silent.
func (r *reporting) sendFinal(ctx context.Context) {
	if r.stop == nil {
		return
	}
	r.stop()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), finalReportTimeout)
	defer cancel()
	system, _ := exec.CommandContext(ctx, "systemctl", "is-system-running").Output() // it exits with 1 unless all is well
	r.uplink.SendFinal(ctx, r.link, strings.TrimSpace(string(system)) == "stopping")
}
