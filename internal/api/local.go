package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// DefaultSocket is where the agent listens.
const DefaultSocket = "/run/highwater/agent.sock"

// readTimeout ends a read from a frozen agent, whose socket still accepts connections.
const readTimeout = 10 * time.Second

// ErrNoAgent means that nothing answers on the agent's socket.
var ErrNoAgent = errors.New("the agent is not running")

// Local is a client of the agent on this node.
type Local struct {
	http *http.Client
}

// NewLocal returns a client of the agent that listens on socket.
func NewLocal(socket string) *Local {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
		if err != nil {
			return nil, fmt.Errorf("%w (%w); start it with: systemctl start highwater-agent", ErrNoAgent, err)
		}
		return conn, nil
	}
	return &Local{http: &http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}}
}

// Status reads the node's state.
func (c *Local) Status(ctx context.Context) (Status, error) {
	return read[Status](ctx, c, "status")
}

// History reads the events of one mount, or of all if path is empty, oldest first.
func (c *Local) History(ctx context.Context, path string) ([]Event, error) {
	return read[[]Event](ctx, c, "history?path="+url.QueryEscape(path))
}

// Doctor has the agent run every check now.
func (c *Local) Doctor(ctx context.Context) ([]Check, error) {
	return fetch[[]Check](ctx, c, http.MethodPost, "doctor")
}

// Volumes has the agent ask EC2 for the node's volumes.
func (c *Local) Volumes(ctx context.Context) ([]Attached, error) {
	return fetch[[]Attached](ctx, c, http.MethodPost, "volumes")
}

// Do runs a command, and calls step as each part of it begins.
func (c *Local) Do(ctx context.Context, cmd Command, step func(string)) (Result, error) {
	request, err := json.Marshal(cmd)
	if err != nil {
		return Result{}, err
	}
	body, err := c.open(ctx, http.MethodPost, "commands", request)
	if err != nil {
		return Result{}, err
	}
	defer body.Close()
	for lines := json.NewDecoder(body); ; {
		var p Progress
		switch err := lines.Decode(&p); {
		case err != nil:
			return Result{}, fmt.Errorf("lost touch with the agent (%w); it finishes work that it has begun: see agentctl status", err)
		case p.Error != "":
			return Result{}, errors.New(p.Error)
		case p.Result != nil:
			return *p.Result, nil
		}
		step(p.Step)
	}
}

func read[T any](ctx context.Context, c *Local, route string) (T, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, readTimeout, errors.New("the agent does not answer: see systemctl status highwater-agent"))
	defer cancel()
	return fetch[T](ctx, c, http.MethodGet, route)
}

func fetch[T any](ctx context.Context, c *Local, method, route string) (T, error) {
	var reply T
	body, err := c.open(ctx, method, route, nil)
	if err != nil {
		return reply, err
	}
	defer body.Close()
	err = json.NewDecoder(body).Decode(&reply)
	return reply, err
}

func (c *Local) open(ctx context.Context, method, route string, body []byte) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, method, "http://agent/v1/"+route, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, errors.Unwrap(err) // the made-up URL would only confuse
	}
	if resp.StatusCode != http.StatusOK {
		defer resp.Body.Close()
		text, _ := io.ReadAll(io.LimitReader(resp.Body, 4096))
		return nil, errors.New(cmp.Or(strings.TrimSpace(string(text)), "the agent answered: "+http.StatusText(resp.StatusCode)))
	}
	return resp.Body, nil
}
