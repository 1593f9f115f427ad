package governor

import (
	"math"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	unlimited time.Duration = math.MaxInt64
	// minShare is in millicores. It keeps a tenant going however many others there are.
	minShare = 10
)

// share returns the CPU time that millicores amount to in a span of time.
func share(span time.Duration, millicores int64) time.Duration {
	return span / 1000 * time.Duration(millicores)
}

// budget is CPU time that accrues at a rate. As with the kernel's cap, up to two periods' worth can be saved.
type budget struct {
	millicores int64
	balance    time.Duration
	updated    time.Time
}

// spend takes what was used since the last call, and sets the rate from now on, where 0 is no limit. It returns what is
// left, and if that is nothing, how long to wait for half a period's worth.
func (b *budget) spend(used time.Duration, millicores int64, now time.Time) (left, wait time.Duration) {
	full := share(2*capPeriod, millicores)
	if b.millicores == 0 {
		b.balance = full
	} else {
		earned := share(min(now.Sub(b.updated), time.Hour), b.millicores)
		b.balance = min(b.balance+earned-used, full)
	}
	b.millicores, b.updated = millicores, now
	switch {
	case millicores == 0:
		return unlimited, 0
	case b.balance > 0:
		return b.balance, 0
	}
	return 0, -b.balance*1000/time.Duration(millicores) + capPeriod/2
}

// fairShare is the budget that all groups of one tenant draw on.
type fairShare struct {
	mu     sync.Mutex
	budget budget
	// millicores is 0 while the tenant is not held back.
	millicores int64
	// used and overdrawn cover the time since the last balancing.
	used      time.Duration
	overdrawn bool
}

func (s *fairShare) spend(used time.Duration, now time.Time) (left, wait time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	left, wait = s.budget.spend(used, s.millicores, now)
	s.used += used
	s.overdrawn = s.overdrawn || wait > 0
	return left, wait
}

// takeDemand returns the millicores that the tenant would use. That is taken as twice what it got, so that one who is
// being crowded out gains room.
func (s *fairShare) takeDemand(span time.Duration) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	demand := int64(2 * 1000 * s.used / span)
	if s.overdrawn {
		demand = maxMillicores
	}
	s.used, s.overdrawn = 0, false
	return demand
}

func (s *fairShare) set(millicores int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.millicores = millicores
}

// balancer divides the CPU that Tenon itself leaves among the tenants.
type balancer struct {
	at  time.Time
	own time.Duration
}

func newBalancer() *balancer { return &balancer{at: time.Now(), own: ownCPU()} }

func ownCPU() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &now) // this clock always exists
	return time.Duration(now.Nano())
}

func (b *balancer) balance(tenants []*tenant) {
	previous := *b
	*b = *newBalancer()
	span := max(b.at.Sub(previous.at), time.Millisecond)
	var demands []int64
	for _, t := range tenants {
		if demand := t.share.takeDemand(span); demand > 0 {
			demands = append(demands, demand)
		}
	}
	capacity := int64(runtime.NumCPU())*1000 - int64(1000*(b.own-previous.own)/span)
	level := fairLevel(demands, capacity)
	for _, t := range tenants {
		t.share.set(level)
	}
}

// fairLevel returns the most that any tenant may have, so that those who want less get all they want and the others
// get equal parts of the rest. It is 0 if nobody has to be held back.
func fairLevel(demands []int64, capacity int64) int64 {
	if len(demands) < 2 {
		return 0
	}
	slices.Sort(demands)
	for i, demand := range demands {
		level := capacity / int64(len(demands)-i)
		if demand > level {
			return max(level, minShare)
		}
		capacity -= demand
	}
	return 0
}
