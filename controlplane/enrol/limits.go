package enrol

import (
	"net/netip"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/time/rate"
)

// limits bound what anonymous callers cost one replica. Only a signed document of an allowed account counts against
// the last two, so strangers cannot use up the fleet's share of STS.
type limits struct {
	// addresses is generous, since a whole fleet may be behind one.
	addresses *buckets[netip.Prefix]
	instances *buckets[instanceAt]
	// sts is well under its quota of 600 a second for an account.
	sts *rate.Limiter
}

// instanceAt has the address too, so that a copy of a document elsewhere cannot keep its instance out.
type instanceAt struct {
	instance string
	from     netip.Prefix
}

func newLimits() limits {
	return limits{newBuckets[netip.Prefix](100, 1000), newBuckets[instanceAt](1, 20), rate.NewLimiter(100, 500)}
}

// buckets is a rate limit for each of the keys that were seen last.
type buckets[K comparable] struct {
	perSecond rate.Limit
	burst     int
	mu        sync.Mutex
	byKey     *simplelru.LRU[K, *rate.Limiter]
}

func newBuckets[K comparable](perSecond rate.Limit, burst int) *buckets[K] {
	byKey, _ := simplelru.NewLRU[K, *rate.Limiter](1<<12, nil) // only a size below one is an error
	return &buckets[K]{perSecond: perSecond, burst: burst, byKey: byKey}
}

func (b *buckets[K]) allow(key K) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	limiter, found := b.byKey.Get(key)
	if !found {
		limiter = rate.NewLimiter(b.perSecond, b.burst)
		b.byKey.Add(key, limiter)
	}
	return limiter.Allow()
}
