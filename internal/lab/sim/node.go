package sim

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/rs/zerolog"

	"highwater/agent"
	"highwater/agent/settings"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
	"highwater/lvm"
)

var errKilled = errors.New("the agent was killed")

// Node is an instance with an agent that systemd would restart.
type Node struct {
	*Machine
	Instance *fakeaws.Instance
	// Log receives the agent's log, if it is set before Start.
	Log zerolog.Logger
	// OnCall is given the parameters of each call to EC2 as it is sent, if it is set before Start.
	OnCall func(url.Values)
	// OnHold is told of each hold just before it begins, if it is set while no mount is watched.
	OnHold func(path string, h lvm.Hold)

	lvmLock         chan struct{}
	hung            map[string]chan struct{}
	record, history []byte
	// fuse counts down the moments, before and after each outside effect, until the agent is killed.
	fuse  atomic.Int64
	kills atomic.Int64

	// turn guards what follows, and is held while an agent starts or stops.
	turn     chan struct{}
	settings *settings.Settings
	closed   bool
	current  atomic.Pointer[process]
	all      sync.WaitGroup
}

// process is one run of the agent. Once it is dead, nothing that it does reaches the outside.
type process struct {
	*Machine
	node  *Node
	agent *agent.Agent
	stop  context.CancelFunc
	dead  atomic.Bool
	died  chan struct{}
}

func (p *process) die() {
	if !p.dead.Swap(true) {
		close(p.died)
	}
}

// Launch makes a node whose agent has not started.
func Launch(cloud *fakeaws.Cloud, spec fakeaws.InstanceSpec, s *settings.Settings) *Node {
	n := &Node{
		Machine: newMachine(spec.Type == "m4.large"), Log: zerolog.Nop(), settings: s,
		lvmLock: make(chan struct{}, 1), turn: make(chan struct{}, 1), hung: map[string]chan struct{}{},
	}
	spec.Host = n.Machine
	n.Instance = cloud.Launch(spec)
	return n
}

func (n *Node) take() func() {
	n.turn <- struct{}{}
	return func() { <-n.turn }
}

// Start starts the agent, unless it is running.
func (n *Node) Start() {
	defer n.take()()
	for p := n.current.Load(); !n.closed && (p == nil || p.dead.Load()); p = n.current.Load() {
		n.spawn()
	}
}

func (n *Node) spawn() {
	ctx, stop := context.WithCancel(context.Background())
	p := &process{Machine: n.Machine, node: n, stop: stop, died: make(chan struct{})}
	metrics := agent.NewMetrics()
	a, err := agent.Start(ctx, agent.Options{
		Settings: n.settings, Cloud: ebs.New(p.awsConfig(), metrics.ObserveCall), Block: p, Balloons: balloons{p}, Freezer: p,
		OtherAutoscaler: func(string) error { return nil },
		Record:          storage{p, &n.record}, History: storage{p, &n.history}, Metrics: metrics, Log: n.Log, Alive: func(string) {},
	})
	if errors.Is(err, errKilled) {
		return
	} else if err != nil {
		panic(err)
	}
	p.agent = a
	n.current.Store(p)
	n.all.Go(func() { _ = a.Wait() })
}

func (p *process) awsConfig() aws.Config {
	// The transport answers in memory, whatever the host; the endpoint only keeps real addresses out of the requests.
	cfg := aws.Config{HTTPClient: &http.Client{Transport: p}, ConfigSources: []any{metadataInMemory{}}}
	cfg.BaseEndpoint = aws.String("http://127.0.0.1")
	cfg.Credentials = aws.NewCredentialsCache(ec2rolecreds.New(func(o *ec2rolecreds.Options) { o.Client = imds.NewFromConfig(cfg) }))
	return cfg
}

// metadataInMemory overrides the environment, in which the Makefile turns instance metadata off.
type metadataInMemory struct{}

func (metadataInMemory) GetEC2IMDSClientEnableState() (imds.ClientEnableState, bool, error) {
	return imds.ClientEnabled, true, nil
}

func (metadataInMemory) GetEC2IMDSEndpoint() (string, bool, error) {
	return "http://127.0.0.1", true, nil
}

// Stop stops the agent as systemd would, and waits for it.
func (n *Node) Stop() {
	defer n.take()()
	if p := n.current.Load(); p != nil {
		p.stop()
		_ = p.agent.Wait()
		p.die()
	}
}

// Close ends the agent for good, with no chance to clean up.
func (n *Node) Close() {
	release := n.take()
	n.closed = true
	release()
	if p := n.current.Load(); p != nil {
		p.die()
		p.stop()
	}
	n.all.Wait()
}

// KillAt kills the agent at a coming moment, counted from one: each outside effect has one before and one after.
// It is restarted a second later. Zero disarms.
func (n *Node) KillAt(moment int) { n.fuse.Store(int64(moment)) }

// Kills counts the kills so far.
func (n *Node) Kills() int { return int(n.kills.Load()) }

func (p *process) alive() bool {
	if p.dead.Load() {
		return false
	}
	if p.node.fuse.Add(-1) != 0 {
		return true
	}
	p.die()
	p.stop()
	p.node.kills.Add(1)
	p.node.all.Go(func() {
		time.Sleep(time.Second)
		p.node.Start()
	})
	return false
}

func (p *process) effect(do func() error) error {
	if !p.alive() {
		return errKilled
	}
	err := do()
	if !p.alive() {
		return errKilled
	}
	return err
}

// RoundTrip counts each call to EC2 as an effect.
func (p *process) RoundTrip(r *http.Request) (resp *http.Response, err error) {
	send := func() error {
		if r.Method == http.MethodPost && p.node.OnCall != nil && r.Context().Err() == nil {
			if r, err = p.node.announce(r); err != nil {
				return err
			}
		}
		resp, err = p.node.Instance.Client().Transport.RoundTrip(r) //nolint:bodyclose // it is the caller's
		return err
	}
	if r.Method != http.MethodPost && !p.dead.Load() {
		err = send()
	} else if err = p.effect(send); err != nil {
		return nil, err
	}
	return resp, err
}

// announce tells OnCall of a request, and returns a copy whose body can still be read.
func (n *Node) announce(r *http.Request) (*http.Request, error) {
	body, err := io.ReadAll(r.Body)
	if err = errors.Join(err, r.Body.Close()); err != nil {
		return nil, err
	}
	params, err := url.ParseQuery(string(body))
	n.OnCall(params)
	r = r.WithContext(r.Context())
	r.Body = io.NopCloser(bytes.NewReader(body))
	return r, err
}

type storage struct {
	*process
	doc *[]byte
}

func (s storage) Load() ([]byte, error) {
	defer s.locked()()
	return *s.doc, nil
}

func (s storage) Save(doc []byte) error {
	return s.effect(func() error {
		defer s.locked()()
		*s.doc = doc
		return nil
	})
}

// Agent is the running agent, or the last one.
func (n *Node) Agent() *agent.Agent { return n.current.Load().agent }

// Do runs a command on the running agent.
func (n *Node) Do(cmd api.Command) (api.Result, error) {
	return n.Agent().Do(context.Background(), cmd, func(string) {})
}

// Reload gives this agent and every later one new settings.
func (n *Node) Reload(s *settings.Settings) {
	defer n.take()()
	n.settings = s
	n.Agent().Reload(s, nil)
}

// Record is the agent's stored record.
func (n *Node) Record() []byte {
	defer n.locked()()
	return n.record
}

// Restore replaces the stored record, as a lost write or a cloned image does. The agent must not be running.
func (n *Node) Restore(record []byte) {
	defer n.locked()()
	n.record = record
}

// AddVolume attaches an operator's own volume.
func (n *Node) AddVolume(spec fakeaws.VolumeSpec) (string, error) {
	v, err := n.Instance.AddVolume(spec)
	return v.ID, err
}

// HandMake mounts an operator's LV, striped over this many new volumes, that takes a share of their space.
func (n *Node) HandMake(path string, stripes int, spec fakeaws.VolumeSpec, share float64) error {
	var ids []string
	for range stripes {
		id, err := n.AddVolume(spec)
		if err != nil {
			return err
		}
		ids = append(ids, id)
	}
	n.handMake(path, ids, share)
	return nil
}

// Hang makes readings of a mount block until release is called.
func (n *Node) Hang(path string) (release func()) {
	defer n.locked()()
	hang := make(chan struct{})
	n.hung[path] = hang
	return func() { close(hang) }
}

// Succeed ends the instance with no shutdown, and launches another, which can read the volumes that are left.
func (n *Node) Succeed(cloud *fakeaws.Cloud, spec fakeaws.InstanceSpec) *Node {
	n.Close()
	n.LoseUnsynced()
	next := Launch(cloud, spec, n.settings)
	release := n.locked()
	next.media, next.groups = n.media, n.groups
	n.media, n.groups, n.plugged = map[string]*medium{}, map[string]*group{}, nil
	release()
	n.Instance.Terminate()
	return next
}
