// Package background keeps one lab.Node running between commands, in a process of its own
// that answers on a unix socket in the user's cache.
package background

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/rpc"
	"os"
	"path/filepath"
	"sync"

	"github.com/gofrs/flock"

	"highwater/internal/lab"
	"highwater/internal/lab/fakeaws"
	"highwater/internal/lab/guest"
)

// Files in the cache.
const (
	socketFile = "node.sock"
	logFile    = "node.log"
	aliveFile  = "node.lock"    // held by the node's process for as long as it lives
	switchFile = "up-down.lock" // held during Up and Down
)

// Serve runs a node until ctx ends or Down is called.
func Serve(ctx context.Context, opts lab.Options) (err error) {
	dir, err := guest.CacheDir()
	if err != nil {
		return err
	}
	alive := flock.New(filepath.Join(dir, aliveFile))
	if got, err := alive.TryLock(); !got {
		return errors.Join(errors.New("a node is running already"), err)
	}
	defer alive.Close()

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	node, err := lab.Start(ctx, opts)
	if err != nil {
		return err
	}
	svc := &service{ctx: ctx, stop: stop, node: node, hardware: hardwareOf(opts)}
	defer func() {
		stop()
		svc.power.Lock() // a boot in progress gives up first
		err = errors.Join(err, node.Close())
	}()
	server := rpc.NewServer()
	if err := server.RegisterName("Node", svc); err != nil {
		return err
	}
	socket := filepath.Join(dir, socketFile)
	if err := os.RemoveAll(socket); err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", socket)
	if err != nil {
		return err
	}
	defer listener.Close()
	go server.Accept(listener)
	<-ctx.Done()
	return nil
}

// Hardware is what cannot change while a node is up.
type Hardware struct {
	Release string
	Amazon  bool
	NVMe    bool
	Slots   int
	Local   string
}

func hardwareOf(opts lab.Options) Hardware {
	return Hardware{Release: opts.Release, Amazon: opts.Amazon, NVMe: opts.NVMe, Slots: opts.Slots, Local: fmt.Sprint(opts.Local)}
}

// State is what the stand-in knows now.
type State struct {
	Hardware Hardware
	Volumes  []fakeaws.Volume
	Calls    map[string]int
	HostEnv  []string
}

// Disk is an operator's volume and its path in the guest.
type Disk struct {
	ID     string
	Device string
}

// Limit is a rate in bytes a second for each of some volumes, or for all if none is named.
type Limit struct {
	Rate    int64
	Volumes []string
}

// None fills the argument or reply that net/rpc demands of every method.
type None bool

type service struct {
	ctx      context.Context
	stop     func()
	node     *lab.Node
	hardware Hardware
	power    sync.RWMutex // written while the guest is going down or coming up
}

func (s *service) State(_ None, state *State) error {
	*state = State{s.hardware, s.node.Cloud.Volumes(), s.node.Cloud.Calls(), s.node.HostEnv()}
	return nil
}

func (s *service) Access(_ None, access *guest.Access) (err error) {
	s.power.RLock()
	defer s.power.RUnlock()
	if *access, err = s.node.Access(); err != nil {
		return errors.New("the node is off: highwater-lab power-cut boots it")
	}
	return nil
}

func (s *service) AddDisk(gib int, disk *Disk) (err error) {
	s.power.RLock()
	defer s.power.RUnlock()
	disk.ID, disk.Device, err = s.node.AddDisk(s.ctx, fakeaws.VolumeSpec{SizeGiB: gib})
	return err
}

func (s *service) Inject(fault fakeaws.Fault, _ *None) error { return s.node.Cloud.Inject(fault) }

func (s *service) Throttle(limit Limit, _ *None) error {
	return s.node.Throttle(limit.Rate, limit.Volumes...)
}

func (s *service) Do(action Action, _ *None) error {
	switch action {
	case ClearFaults:
		s.node.Cloud.ClearFaults()
	case SpotNotice:
		s.node.Instance.SpotNotice()
	case Reboot:
		s.power.Lock()
		defer s.power.Unlock()
		return s.node.Reboot(s.ctx)
	case PowerCut:
		s.power.Lock()
		defer s.power.Unlock()
		return s.node.PowerCut(s.ctx)
	case StopStart, StopStartBare:
		s.power.Lock()
		defer s.power.Unlock()
		return s.node.StopStart(s.ctx, action == StopStart)
	case end:
		s.stop()
	}
	return nil
}
