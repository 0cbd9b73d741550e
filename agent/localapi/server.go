// Package localapi serves the agent on a unix socket. Anyone may read; only root may change anything.
package localapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"highwater/internal/api"
)

const maxCommand = 64 << 10

// Agent is what the socket serves.
type Agent interface {
	Status() api.Status
	History(path string) []api.Event
	Doctor(ctx context.Context) []api.Check
	Volumes(ctx context.Context) ([]api.Attached, error)
	Do(ctx context.Context, cmd api.Command, step func(string)) (api.Result, error)
}

type peerIsRoot struct{}

// Listen replaces any socket that a former agent left. The caller must hold the agent's lock.
func Listen(path string) (net.Listener, error) {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	l, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	return l, os.Chmod(path, 0o666)
}

// NewServer returns a server for a listener from Listen.
func NewServer(a Agent, metrics http.Handler) *http.Server {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metrics)
	mux.HandleFunc("GET /v1/status", func(w http.ResponseWriter, _ *http.Request) { send(w, a.Status()) })
	mux.HandleFunc("GET /v1/history", func(w http.ResponseWriter, r *http.Request) { send(w, a.History(r.URL.Query().Get("path"))) })
	// These two change nothing, but they spend the account's API quota.
	mux.HandleFunc("POST /v1/volumes", rootOnly(func(w http.ResponseWriter, r *http.Request) {
		if volumes, err := a.Volumes(r.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
		} else {
			send(w, volumes)
		}
	}))
	mux.HandleFunc("POST /v1/doctor", rootOnly(func(w http.ResponseWriter, r *http.Request) { send(w, a.Doctor(r.Context())) }))
	mux.HandleFunc("POST /v1/commands", rootOnly(func(w http.ResponseWriter, r *http.Request) { command(a, w, r) }))
	return &http.Server{
		Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 10 * time.Second, MaxHeaderBytes: 16 << 10,
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, peerIsRoot{}, fromRoot(c))
		},
	}
}

func command(a Agent, w http.ResponseWriter, r *http.Request) {
	var cmd api.Command
	body := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxCommand))
	body.DisallowUnknownFields() // a newer agentctl's flag must not be dropped in silence
	err := body.Decode(&cmd)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		http.Error(w, fmt.Sprintf("the command is over the limit of %s: shorten its settings", api.Size(maxCommand)),
			http.StatusRequestEntityTooLarge)
		return
	} else if err != nil {
		http.Error(w, fmt.Sprintf("the agent cannot read this command (%v); after an upgrade, restart it", err), http.StatusBadRequest)
		return
	}
	result, err := a.Do(r.Context(), cmd, func(step string) { send(w, api.Progress{Step: step}) })
	if err != nil {
		send(w, api.Progress{Error: err.Error()})
		return
	}
	send(w, api.Progress{Result: &result})
}

// send ignores a client that has gone: the work goes on without it.
func send(w http.ResponseWriter, v any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(v)
	_ = http.NewResponseController(w).Flush()
}

func rootOnly(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if root, _ := r.Context().Value(peerIsRoot{}).(bool); !root {
			http.Error(w, "only root may do this: use sudo", http.StatusForbidden)
			return
		}
		next(w, r)
	}
}

// fromRoot asks the kernel who is at the other end.
func fromRoot(c net.Conn) (root bool) {
	conn, ok := c.(*net.UnixConn)
	if !ok {
		return false
	}
	raw, err := conn.SyscallConn()
	if err != nil {
		return false
	}
	_ = raw.Control(func(fd uintptr) {
		peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
		root = err == nil && peer.Uid == 0
	})
	return root
}
