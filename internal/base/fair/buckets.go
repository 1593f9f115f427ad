package fair

import (
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Rate is the size of a token bucket, and how fast it refills. Both fields must be above zero.
type Rate struct {
	PerSecond, Burst int
}

// refillTime returns how long an empty bucket takes to become full.
func (r Rate) refillTime() time.Duration {
	return time.Duration(float64(r.Burst) / float64(r.PerSecond) * float64(time.Second))
}

// Buckets is a rate limiter with one token bucket for each key. A bucket that has not been used for as long as it
// takes to refill is forgotten, so the memory grows only with the keys in recent use, and no goroutine is needed.
//
// The zero value is ready to use. It must not be copied once in use.
type Buckets[K comparable] struct {
	// mu guards the fields below, and every bucket.
	mu      sync.Mutex
	byKey   map[K]*bucket
	sweptAt time.Time
}

type bucket struct {
	rate    Rate
	limiter *rate.Limiter
	usedAt  time.Time
	// refused counts the requests that have been refused since the last one that was allowed.
	refused int
}

// Decision is the result of [Buckets.Take].
type Decision struct {
	Allowed bool
	// Delay is how long it is until the bucket has the tokens. If the request is allowed, the caller waits that long.
	Delay time.Duration
	// RefusedBefore is set on an allowed request. It counts the key's refusals since its last allowed request.
	RefusedBefore int
}

// Allow takes one token from the key's bucket, and reports whether there was one.
func (b *Buckets[K]) Allow(key K, r Rate) bool { return b.Take(key, r, 1, 0).Allowed }

// Take takes tokens from the key's bucket if it will have them within maxDelay, and otherwise takes none. It does not
// wait. A request for more than the burst takes the burst. A key whose rate has changed gets a new, full bucket.
func (b *Buckets[K]) Take(key K, r Rate, tokens int, maxDelay time.Duration) Decision {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	own := b.bucketLocked(key, r)
	own.usedAt = now
	if now.Sub(b.sweptAt) > r.refillTime() {
		b.sweepLocked(now)
	}

	reservation := own.limiter.ReserveN(now, min(tokens, r.Burst))
	delay := reservation.DelayFrom(now)
	if delay > maxDelay {
		reservation.CancelAt(now)
		own.refused++
		return Decision{Delay: delay}
	}
	decision := Decision{Allowed: true, Delay: delay, RefusedBefore: own.refused}
	own.refused = 0
	return decision
}

func (b *Buckets[K]) bucketLocked(key K, r Rate) *bucket {
	if b.byKey == nil {
		b.byKey = map[K]*bucket{}
	}
	own := b.byKey[key]
	if own == nil || own.rate != r {
		own = &bucket{rate: r, limiter: rate.NewLimiter(rate.Limit(r.PerSecond), r.Burst)}
		b.byKey[key] = own
	}
	return own
}

// sweepLocked forgets the idle buckets. It checks that each is full, because a delayed request leaves a debt.
func (b *Buckets[K]) sweepLocked(now time.Time) {
	b.sweptAt = now
	maps.DeleteFunc(b.byKey, func(_ K, old *bucket) bool {
		idle := now.Sub(old.usedAt) > old.rate.refillTime()
		return idle && old.limiter.TokensAt(now) >= float64(old.rate.Burst)
	})
}

// Len returns how many buckets are in memory.
func (b *Buckets[K]) Len() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.byKey)
}
