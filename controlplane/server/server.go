// Package server puts the central service together: its store, its routes and the leader's jobs.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	stdlog "log"
	"net"
	"net/http"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"highwater/controlplane/budget"
	"highwater/controlplane/dashboard"
	"highwater/controlplane/fleet"
	"highwater/controlplane/httpapi"
	"highwater/controlplane/orphans"
	"highwater/controlplane/policy"
	"highwater/controlplane/scaler"
	"highwater/controlplane/settings"
	"highwater/controlplane/store"
	"highwater/internal/api"
)

// stopWithin is how long requests in progress have to finish.
const stopWithin = 15 * time.Second

// Options is what a server is started with. The port in Settings.Listen may be 0.
type Options struct {
	Version  string
	Settings *settings.Settings
	Log      zerolog.Logger
}

// Server is one running replica.
type Server struct {
	Options
	url     string
	store   *store.Store
	fleet   *fleet.Fleet
	budgets *budget.Budgets
	orphans *orphans.Sweeper
	scaler  *scaler.Scaler
	handler *httpapi.Handler
	metrics *metrics
	stopped chan struct{}
	err     error
}

// OpenStore opens the database that the settings name. It works beside a running server.
func OpenStore(ctx context.Context, s *settings.Settings) (*store.Store, error) {
	database, err := s.DatabaseURL()
	if err != nil {
		return nil, err
	}
	if database == "" && s.DataDir == "" {
		return nil, errors.New("there is no home directory to keep the database in: name a directory with --data-dir")
	}
	return store.Open(ctx, store.Options{Database: database, DataDir: s.DataDir, Retention: store.Retention(s.Retention)})
}

// Start returns when the server answers. It stops gracefully when ctx ends.
func Start(ctx context.Context, o Options) (_ *Server, err error) {
	if err := o.Settings.Validate(); err != nil {
		return nil, err
	}
	s := &Server{Options: o, stopped: make(chan struct{})}
	listener, err := s.listen()
	if err != nil {
		return nil, err
	}
	if s.store, err = OpenStore(ctx, o.Settings); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	if err := s.assemble(ctx); err != nil {
		return nil, errors.Join(err, listener.Close(), s.store.Close())
	}
	go func() {
		defer close(s.stopped)
		s.err = errors.Join(s.run(ctx, listener), s.store.Close())
	}()
	return s, nil
}

func (s *Server) listen() (net.Listener, error) {
	var config *tls.Config
	if s.Settings.TLS.CertFile != "" {
		certificate := &certificate{files: s.Settings.TLS, log: s.Log}
		if err := certificate.load(); err != nil {
			return nil, err
		}
		config = &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: certificate.get, NextProtos: []string{"h2", "http/1.1"}}
	}
	listener, err := net.Listen("tcp", s.Settings.Listen)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%w: stop the other server, or pick another port with --listen", err)
	} else if err != nil {
		return nil, err
	}
	address := *listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	if s.url = "http://" + address.String(); config != nil {
		s.url, listener = "https://"+address.String(), tls.NewListener(listener, config)
	}
	return listener, nil
}

func (s *Server) assemble(ctx context.Context) error {
	pages, err := dashboard.New()
	if err != nil {
		return err
	}
	if s.fleet, err = fleet.New(ctx, s.store, s.Settings, s.Log, time.Now); err != nil {
		return err
	}
	// An operator may delete orphans through any replica, so this sweeper's store is not fenced by a lease.
	if s.orphans, err = orphans.New(ctx, s.Settings.Orphans, s.Settings.Prices, s.store, &evidence{s: s}, s.Log); err != nil {
		return err
	}
	nodes := func() (scaler.Nodes, error) { return s.fleet.Snapshot() }
	if s.scaler, err = scaler.New(s.Settings.Warehouses, s.store, nodes, s.Log); err != nil {
		return err
	}
	registry := prometheus.NewRegistry()
	s.metrics, s.budgets = newMetrics(s, registry), budget.New(s.store, s.fleet.Recent, time.Now)
	registry.MustRegister(s.budgets)
	s.handler, err = httpapi.New(httpapi.Options{
		Settings: s.Settings, Store: s.store, Fleet: s.fleet, Orphans: s.orphans, Warehouses: s.scaler,
		Policies: policy.New(s.store, s.fleet.Recent, s.Settings.Prices), Budgets: s.budgets,
		Dashboard: pages, Metrics: registry, Log: s.Log,
	})
	return err
}

func (s *Server) run(ctx context.Context, listener net.Listener) error {
	ctx, stop := context.WithCancel(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer stop()
	background.Go(func() { s.fleet.Run(ctx) })
	background.Go(func() { s.store.Lead(ctx, s.lead) })

	web := &http.Server{
		Handler: s.handler, MaxHeaderBytes: 32 << 10,
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute,
		WriteTimeout: 3 * time.Minute, // deleting orphans waits for EC2
		ErrorLog:     stdlog.New(warnings{s.Log.Sample(&zerolog.BurstSampler{Burst: 10, Period: time.Minute})}, "", 0),
	}
	failed := make(chan error, 1)
	background.Go(func() { failed <- web.Serve(listener) })
	select {
	case err := <-failed:
		return errors.Join(err, web.Close())
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopWithin)
	defer cancel()
	if web.Shutdown(grace) != nil {
		s.Log.Warn().Msg("Cancelled the requests that did not finish in time")
		return web.Close()
	}
	return nil
}

// warnings logs what net/http complains of, such as failed handshakes.
type warnings struct{ log zerolog.Logger }

func (w warnings) Write(line []byte) (int, error) {
	w.log.Warn().Msg(string(line[:len(line)-1]))
	return len(line), nil
}

// URL is where the server answers on this machine.
func (s *Server) URL() string { return s.url }

// Nodes is the size of the fleet.
func (s *Server) Nodes() int { return s.fleet.Size() }

// CreateToken creates a token without authentication, for whoever runs the server.
func (s *Server) CreateToken(ctx context.Context, r api.TokenRequest) (api.Token, error) {
	return s.store.CreateToken(ctx, r, "highwater-server")
}

// Wait returns when the server has stopped.
func (s *Server) Wait() error {
	<-s.stopped
	return s.err
}
