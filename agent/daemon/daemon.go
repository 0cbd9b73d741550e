// Package daemon runs an agent as a systemd service on a real node.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"github.com/coreos/go-systemd/v22/journal"
	"github.com/gofrs/flock"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/rs/zerolog"
	"github.com/rs/zerolog/journald"

	"highwater/agent"
	"highwater/agent/localapi"
	"highwater/agent/settings"
	"highwater/agent/state"
	"highwater/ebs"
	"highwater/lvm"
)

// Paths are where the daemon keeps its files.
type Paths struct {
	Settings string
	// State is on disk. Run is in memory, and holds the socket and the locks.
	State, Run string
}

func (p Paths) ledger(name string) *state.Ledger {
	return state.NewLedger(filepath.Join(p.State, name), filepath.Join(p.Run, name))
}

// Run serves until SIGTERM or SIGINT, and reloads the settings on SIGHUP.
func Run(ctx context.Context, version string, paths Paths) error {
	// The agent waits far more than it computes, and a second processor would only spin at each tick.
	runtime.GOMAXPROCS(1)
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGINT)
	defer stop()

	s, err := settings.Load(paths.Settings)
	if err != nil {
		notify("STATUS=" + err.Error())
		return err
	}
	log := newLogger(s)
	lock, err := claim(paths.Run)
	if err != nil {
		return err
	}
	defer lock.Close()
	options, cloud, err := wire(ctx, log, paths)
	if err != nil {
		return err
	}
	options.Version, options.Settings = version, s
	socket, err := localapi.Listen(filepath.Join(paths.Run, "agent.sock"))
	if err != nil {
		return err
	}
	a, err := agent.Start(ctx, options)
	if err != nil {
		return err
	}
	metrics := &metricsServer{handler: promhttp.HandlerFor(options.Metrics, promhttp.HandlerOpts{})}
	defer metrics.close()
	if err := metrics.listen(s.MetricsListen); err != nil {
		a.Reload(nil, err) // no reason to leave the disks unwatched
	}
	server := localapi.NewServer(a, metrics.handler)
	defer server.Close()
	go func() {
		if err := server.Serve(socket); !errors.Is(err, http.ErrServerClosed) {
			log.Error().Msgf("the socket failed: %v", err)
			stop()
		}
	}()
	reports := &reporting{agent: a, cloud: cloud, storage: paths.ledger("uplink")}
	reports.follow(ctx, s.Server)
	defer reports.sendFinal(ctx)
	log.Info().Msgf("highwater-agent %s has started", version)
	notify(systemd.SdNotifyReady)

	for {
		select {
		case <-hangups:
			s, err := settings.Load(paths.Settings)
			if err == nil {
				err = metrics.listen(s.MetricsListen)
			}
			if a.Reload(s, err); err == nil {
				setLevel(s)
				reports.follow(ctx, s.Server)
				log.Info().Msg("the settings were reloaded")
			}
		case <-ctx.Done():
			notify(systemd.SdNotifyStopping)
			return a.Wait()
		}
	}
}

// claim makes this the node's only agent. The lock ends with the process, however it ends.
func claim(runDir string) (*flock.Flock, error) {
	if err := os.MkdirAll(filepath.Join(runDir, "locks"), 0o755); err != nil {
		return nil, fmt.Errorf("%w; the agent must run as root", err)
	}
	lock := flock.New(filepath.Join(runDir, "agent.lock"))
	if held, err := lock.TryLock(); err != nil {
		return nil, err
	} else if !held {
		return nil, errors.New("another agent is running on this node: see systemctl status highwater-agent")
	}
	return lock, nil
}

func wire(ctx context.Context, log zerolog.Logger, paths Paths) (agent.Options, *ebs.Client, error) {
	aws, err := ebs.LoadNodeConfig(ctx)
	if err != nil {
		return agent.Options{}, nil, err
	}
	_ = os.MkdirAll(paths.State, 0o700) // on a full disk the state lives in memory, and a condition says so
	node := &lvm.Node{
		LockDir: filepath.Join(paths.Run, "locks"), Fstab: "/etc/fstab", TableDirs: []string{paths.Run, paths.State},
		ConfigDir: "/etc/lvm", Observe: func(argv []string, took time.Duration, err error) {
			log.Debug().Err(err).Msgf("%s took %s", strings.Join(argv, " "), took.Round(time.Millisecond))
		},
	}
	metrics := agent.NewMetrics()
	cloud := ebs.New(aws, func(action string, failure ebs.Kind) {
		metrics.ObserveCall(action, failure)
		log.Debug().Msgf("called %s %s", action, failure)
	})
	return agent.Options{
		Cloud: cloud, Block: node, Balloons: lvm.NewBalloons(node), OtherAutoscaler: checkOtherAutoscaler,
		Freezer: &lvm.Freezer{Node: node, StateDir: paths.State, Holds: lvm.HoldsIn(paths.Run)},
		Record:  paths.ledger("state"), History: paths.ledger("history"), Metrics: metrics, Log: log,
		Alive: func(summary string) { notify(systemd.SdNotifyWatchdog + "\nSTATUS=" + summary) },
	}, cloud, nil
}

// notify does nothing outside systemd. Under it, a message that is lost ends in a restart.
func notify(message string) { _, _ = systemd.SdNotify(false, message) }

func newLogger(s *settings.Settings) zerolog.Logger {
	setLevel(s)
	if underJournal, _ := journal.StderrIsJournalStream(); underJournal {
		return zerolog.New(journald.NewJournalDWriter())
	}
	return zerolog.New(os.Stderr).With().Timestamp().Logger()
}

func setLevel(s *settings.Settings) {
	zerolog.SetGlobalLevel(zerolog.InfoLevel)
	if s.Debug {
		zerolog.SetGlobalLevel(zerolog.DebugLevel)
	}
}

// metricsServer follows the metrics_listen setting.
type metricsServer struct {
	handler  http.Handler
	address  string
	listener net.Listener
	server   *http.Server
}

// listen moves to an address, or goes back to the old one if that fails. The old one is closed first, as they may share a port.
func (m *metricsServer) listen(address string) error {
	old := m.address
	if address == old {
		return nil
	}
	m.close()
	if err := m.open(address); err != nil {
		return errors.Join(err, m.open(old))
	}
	return nil
}

func (m *metricsServer) open(address string) error {
	if address == "" {
		return nil
	}
	l, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("metrics_listen: %w", err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", m.handler)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute}
	m.address, m.listener, m.server = address, l, server
	go func() { _ = server.Serve(l) }() // it ends only when closed
	return nil
}

func (m *metricsServer) close() {
	if m.server != nil {
		m.server.Close()
		m.listener.Close() // Serve may not have taken it yet
	}
	m.address, m.server = "", nil
}
