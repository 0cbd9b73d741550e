package httpapi

import (
	"context"
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"highwater/controlplane/store"
	"highwater/internal/api"
)

const (
	maxBody = 16 << 10
	// reportBudget is for the bodies of all reports in progress. After an outage every node brings a backlog at once.
	reportBudget = 16 << 20
	// queueTimeout is how long a request may be queued.
	queueTimeout = 3 * time.Second

	failuresPerSecond = 1
	failureBurst      = 20
)

// quota is what one credential may ask of one replica.
type quota struct{ perSecond, burst, atOnce int }

func quotaOf(role api.Role) quota {
	switch role {
	case api.RoleNode:
		return quota{10, 60, 8}
	case api.RoleEnrol: // a whole fleet shares the token
		return quota{1000, 2000, 1000}
	}
	return quota{100, 500, 64}
}

func bodyLimit(role api.Role) int64 {
	if role == api.RoleNode {
		return api.MaxReportBytes
	}
	return maxBody
}

type allowance struct {
	rate    *rate.Limiter
	running atomic.Int32
	// notes spaces the writes of a token's last use.
	notes *rate.Limiter
}

// limits is kept by credential, so that nobody can use up another's share. Addresses count only for failures.
type limits struct {
	callers  *lru.Cache[string, *allowance]
	failures *lru.Cache[netip.Prefix, *rate.Limiter]
	// recentlyValid are tokens and logins that worked when last tried. They are still checked each time.
	recentlyValid *lru.Cache[store.Hash, struct{}]
	slowLane      *semaphore.Weighted
	reports       *semaphore.Weighted
}

func newLimits() *limits {
	l := &limits{slowLane: semaphore.NewWeighted(1), reports: semaphore.NewWeighted(reportBudget)}
	// Only a size below one is an error.
	l.callers, _ = lru.New[string, *allowance](1 << 16)
	l.failures, _ = lru.New[netip.Prefix, *rate.Limiter](1 << 12)
	l.recentlyValid, _ = lru.New[store.Hash, struct{}](1 << 12)
	return l
}

func fetch[K comparable, V any](cache *lru.Cache[K, V], key K, create func() V) V {
	value, found := cache.Get(key)
	if !found {
		value = create()
		if other, raced, _ := cache.PeekOrAdd(key, value); raced {
			return other
		}
	}
	return value
}

func (l *limits) allowanceOf(c *caller) *allowance {
	return fetch(l.callers, c.id, func() *allowance {
		q := quotaOf(c.role)
		a := &allowance{rate: rate.NewLimiter(rate.Limit(q.perSecond), q.burst)}
		if c.node == nil {
			a.notes = rate.NewLimiter(rate.Every(time.Minute), 1)
		}
		return a
	})
}

// admit counts a request against its caller's quota, until done is called.
func (l *limits) admit(ctx context.Context, c *caller, bodyBytes int64) (done func(), err error) {
	q, a := quotaOf(c.role), l.allowanceOf(c)
	if c.role != api.RoleNode {
		bodyBytes = 0
	}
	switch running := int(a.running.Add(1)); {
	case !a.rate.Allow():
		err = retryAfter(1,
			problem(http.StatusTooManyRequests, "this credential is over its limit of %d requests a second: slow down", q.perSecond))
	case running > q.atOnce:
		err = retryAfter(1,
			problem(http.StatusTooManyRequests, "this credential is over its limit of %d requests at once: let some finish", q.atOnce))
	case bodyBytes > 0 && !acquire(ctx, l.reports, bodyBytes):
		err = retryAfter(5, problem(http.StatusServiceUnavailable, "the server is busy with other reports: try again shortly"))
	default:
		return func() {
			if a.running.Add(-1); bodyBytes > 0 {
				l.reports.Release(bodyBytes)
			}
		}, nil
	}
	a.running.Add(-1)
	return nil, err
}

func acquire(ctx context.Context, s *semaphore.Weighted, n int64) bool {
	if s.TryAcquire(n) {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, queueTimeout)
	defer cancel()
	return s.Acquire(ctx, n) == nil
}

// overFailureLimit says whether an address has used up its failures.
func (l *limits) overFailureLimit(from netip.Prefix) bool {
	budget, found := l.failures.Peek(from)
	return found && budget.Tokens() < 1
}

// fail counts a failure, and says whether it is within the address's budget.
func (l *limits) fail(from netip.Prefix) bool {
	return fetch(l.failures, from, func() *rate.Limiter { return rate.NewLimiter(failuresPerSecond, failureBurst) }).Allow()
}

func tooManyFailures() error {
	return retryAfter(2, problem(http.StatusTooManyRequests, "too many wrong tokens from this address: after %d, the limit is %d a second",
		failureBurst, failuresPerSecond))
}

// addressOf is the client's address, or for IPv6 its network. A proxy puts it last in X-Forwarded-For.
func (h *Handler) addressOf(r *http.Request) netip.Prefix {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr)
	address := peer.Addr()
	if h.Settings.TLS.Proxy {
		hops := strings.Join(r.Header.Values("X-Forwarded-For"), ",")
		if last, err := netip.ParseAddr(strings.TrimSpace(hops[strings.LastIndexByte(hops, ',')+1:])); err == nil {
			address = last
		}
	}
	address = address.Unmap()
	network, _ := address.Prefix(min(address.BitLen(), 64))
	return network
}
