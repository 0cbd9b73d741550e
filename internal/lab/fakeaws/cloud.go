// Package fakeaws is a strict stand-in for one account's EC2 and Auto Scaling
// APIs and for its instances' metadata service (IMDSv2). It speaks the real wire
// format, in memory or on a listener, and can be told to misbehave as EC2 does.
//
// It waits only on timers and channels, so it runs inside testing/synctest.
// Only its STS checks request signatures. An IAM policy can be enforced.
package fakeaws

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Where the account lives. The Region has zones a, b and c.
const (
	Account = "123456789012"
	Region  = "us-east-1"
	Zone    = Region + "a" // of an instance that names none
	// Role is that of an instance that names none.
	Role = "highwater-node"
	// DefaultKMSKey encrypts the volumes that name no key.
	DefaultKMSKey = "arn:aws:kms:" + Region + ":" + Account + ":key/00000000-0000-4000-8000-000000000eb5"
)

// Delays says how long things take. A zero field is realistic, and a negative
// one is no delay.
type Delays struct {
	Create         time.Duration // creating to available: 1.5 s
	Attach         time.Duration // attaching to Host.Plug: 2 s
	Detach         time.Duration // detaching to Host.Unplug: 1 s
	Delete         time.Duration // deleting to gone: 1 s
	Modify         time.Duration // modifying to optimizing: 2 s
	OptimizePerTiB time.Duration // optimizing to completed, per TiB of the new size: 6 h
	OptimizeMin    time.Duration // and at least: 5 min
	Late           time.Duration // until a call hit by Late takes effect: 20 s
	Stale          time.Duration // age of what Stale and Backward show: 5 s
}

func orRealistic(set, realistic time.Duration) time.Duration { return max(0, cmp.Or(set, realistic)) }

func (d Delays) withDefaults() Delays {
	or := orRealistic
	return Delays{
		Create:         or(d.Create, 1500*time.Millisecond),
		Attach:         or(d.Attach, 2*time.Second),
		Detach:         or(d.Detach, time.Second),
		Delete:         or(d.Delete, time.Second),
		Modify:         or(d.Modify, 2*time.Second),
		OptimizePerTiB: or(d.OptimizePerTiB, 6*time.Hour),
		OptimizeMin:    or(d.OptimizeMin, 5*time.Minute),
		Late:           or(d.Late, 20*time.Second),
		Stale:          or(d.Stale, 5*time.Second),
	}
}

// Options configures a Cloud. The zero value is ready to use.
type Options struct {
	Delays           Delays
	Seed             uint64 // decides IDs and the order of lists in replies
	Throttle         bool   // enforce EC2's token buckets, one per action
	PageSize         int    // most items on a page, even if the caller asks for more; 0 = no cap
	QuotaGiB         int    // the account's storage quota per volume type; 0 = none
	EncryptByDefault bool   // encrypt every new volume, asked or not
	// CustomerKey is the ARN of the account's default key for EBS; "" = the AWS managed one.
	CustomerKey string
	// LookUpFirst refuses a dry run on an unknown volume before it checks permissions. AWS documents no order.
	LookUpFirst bool
}

// Cloud is one account in one Region. It is safe for concurrent use.
// As an http.Handler it serves the EC2 API to callers outside any instance.
type Cloud struct {
	opts    Options
	done    chan struct{}
	running sync.WaitGroup // timers that are pending or firing

	signer func() identitySigner // made when first needed

	// mu guards all that follows, and every instance, volume and fault.
	mu        sync.Mutex
	closed    bool
	ids       *rand.Rand
	order     *rand.Rand // apart from ids, so that reads do not change later IDs
	timers    map[*time.Timer]struct{}
	instances map[string]*Instance
	launched  []*Instance
	volumes   map[string]*volume // deleted ones stay, for stale reads
	all       []*volume
	byTag     map[tag][]*volume // every volume that ever had the tag
	snapshots []*snapshot
	tokens    map[string]clientToken
	sessions  map[string]Session // by access key
	buckets   map[string]*rate.Limiter
	faults    []*fault
	intercept func(action string, after bool)
	calls     map[string]int
	created   int
	hostErr   error
	iam       enforcement

	scalingGroups []*ScalingGroup
	metrics       []Metric
}

// New returns an empty account. Close it when done.
func New(opts Options) *Cloud {
	opts.Delays = opts.Delays.withDefaults()
	return &Cloud{
		opts:      opts,
		signer:    sync.OnceValue(newIdentitySigner),
		sessions:  map[string]Session{},
		done:      make(chan struct{}),
		ids:       rand.New(rand.NewPCG(opts.Seed, 1)),
		order:     rand.New(rand.NewPCG(opts.Seed, 2)),
		timers:    map[*time.Timer]struct{}{},
		instances: map[string]*Instance{},
		volumes:   map[string]*volume{},
		byTag:     map[tag][]*volume{},
		tokens:    map[string]clientToken{},
		buckets:   map[string]*rate.Limiter{},
		calls:     map[string]int{},
	}
}

// Close stops every timer, releases hung calls and waits for Host calls in
// progress. Later requests get no reply; Volumes and the counters still work.
func (c *Cloud) Close() {
	c.mu.Lock()
	if !c.closed {
		c.closed = true
		close(c.done)
		for t := range c.timers {
			if t.Stop() {
				c.running.Done()
			}
		}
	}
	c.mu.Unlock()
	c.running.Wait()
}

// Created counts the volumes ever made through CreateVolume.
func (c *Cloud) Created() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.created
}

// Calls counts EC2 calls by action, refused ones and dry runs included.
func (c *Cloud) Calls() map[string]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.calls)
}

// HostErr returns the errors that Hosts have returned so far, joined.
func (c *Cloud) HostErr() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.hostErr
}

// Intercept sets a hook, or removes it if nil. The hook runs before every EC2
// call, and again between the effect of a call that succeeded and its reply.
// It may block and may use the Cloud. A call whose caller gave up during the
// first run has no effect.
func (c *Cloud) Intercept(hook func(action string, after bool)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.intercept = hook
}

// after runs f under the lock once d has passed, unless the Cloud closes first.
func (c *Cloud) after(d time.Duration, f func()) {
	if c.closed {
		return
	}
	c.running.Add(1)
	var t *time.Timer
	t = time.AfterFunc(d, func() {
		defer c.running.Done()
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.timers, t)
		if !c.closed {
			f()
		}
	})
	c.timers[t] = struct{}{}
}

// callHost releases the lock for the length of a Host call.
func (c *Cloud) callHost(verb, volumeID string, call func() error) error {
	c.mu.Unlock()
	err := call()
	c.mu.Lock()
	if err != nil {
		err = fmt.Errorf("%s %s: %w", verb, volumeID, err)
		c.hostErr = errors.Join(c.hostErr, err)
	}
	return err
}

func (c *Cloud) newID(prefix string) string {
	return fmt.Sprintf("%s-0%016x", prefix, c.ids.Uint64())
}

// zoneIDs maps the Region's zones to their IDs.
func zoneIDs() map[string]string {
	return map[string]string{Region + "a": "use1-az1", Region + "b": "use1-az2", Region + "c": "use1-az4"}
}
