package capacity

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

// stopTime is how long an instance takes to go, as a pod does.
const stopTime = 3 * time.Second

func onePod() quota.Use { return quota.Use{Pods: 1, LimitsMemory: 100 << 20} }

// fakeHolder is a Holder. Once evicted it stops, or with long goes on until the test ends.
type fakeHolder struct {
	reservation *Reservation
	long        bool

	mu      sync.Mutex
	state   State
	since   time.Time
	urgency Urgency
}

func (g *fakeHolder) State() (State, time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.state, g.since
}

func (g *fakeHolder) set(state State) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.state != Leaving {
		g.state, g.since = state, time.Now()
	}
}

func (g *fakeHolder) Evict(urgency Urgency) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.state == Leaving || (urgency == IfIdle && g.state != Idle && g.state != Paused) {
		return
	}
	g.state, g.since = Leaving, time.Now()
	g.urgency = urgency
	if !g.long {
		g.reservation.MarkStopping()
		time.AfterFunc(stopTime, g.reservation.Release)
	}
}

func request(use quota.Use, need Need) Request {
	return Request{Use: use, Need: func() Need { return need }, OnShortage: func(*quota.Shortage) {}}
}

// fill starts a fakeHolder of one function for each state, a moment apart.
func fill(t *testing.T, a *Account, states ...State) (holders []*fakeHolder) {
	t.Helper()
	for _, state := range states {
		g := &fakeHolder{reservation: reserve(t, a, request(onePod(), NeedMore), 0), state: state, since: time.Now()}
		g.reservation.SetHolder(g, &holders)
		holders = append(holders, g)
		time.Sleep(time.Millisecond)
	}
	return holders
}

func reserve(t *testing.T, a *Account, c Request, within time.Duration) *Reservation {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), within+time.Millisecond)
	defer cancel()
	reservation, err := a.Reserve(ctx, c)
	if err != nil {
		t.Errorf("no reservation within %s: %v", within, err)
	}
	return reservation
}

// wantEvicted takes an x for each fakeHolder that has been evicted, and a dot for each other.
func wantEvicted(t *testing.T, holders []*fakeHolder, want string) {
	t.Helper()
	synctest.Wait()
	got := []byte(strings.Repeat(".", len(holders)))
	for i, g := range holders {
		if state, _ := g.State(); state == Leaving {
			got[i] = 'x'
		}
	}
	if string(got) != want {
		t.Errorf("evicted: %s, want %s", got, want)
	}
}

func open(l *Ledger, quotas plan.Quotas) *Account {
	a := l.Open()
	a.SetQuotas(quotas)
	return a
}

// A bubble ends only when the ledger's goroutine has, so each test also shows that a ledger at rest has none.
func scenario(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func TestQuotas(t *testing.T) {
	scenario(t, "its own idle instances are evicted, and no more than needed", func(t *testing.T) {
		l := NewLedger(100, Memory{})
		others, a := fill(t, l.Open(), Idle), open(l, plan.Quotas{LimitsMemory: 500 << 20})
		own := fill(t, a, Busy, Idle, Idle, Idle, Idle)
		own[1].set(Idle)
		large := request(quota.Use{Pods: 1, LimitsMemory: 200 << 20}, NeedFirst)
		large.OnShortage = func(s *quota.Shortage) { t.Errorf("held up by %v", s) }
		reserve(t, a, large, stopTime)
		wantEvicted(t, append(own, others...), "..xx..")
	})
	scenario(t, "nothing goes in vain", func(t *testing.T) {
		a := open(NewLedger(100, Memory{}), plan.Quotas{LimitsMemory: 200 << 20})
		own := fill(t, a, Busy, Idle)
		large := request(quota.Use{LimitsMemory: 200 << 20}, NeedFirst)
		var told atomic.Int32
		began := time.Now()
		large.OnShortage = func(*quota.Shortage) { told.Add(1) }
		_, err := a.Reserve(t.Context(), large)
		const want = "limitsMemory has the limit 200Mi, with 200Mi in use and 200Mi more needed"
		wantEvicted(t, own, "..")
		if err == nil || err.Error() != want || told.Load() != 1 || time.Since(began) != QuotaTimeout {
			t.Errorf("got %v after %s, and was told %d times", err, time.Since(began), told.Load())
		}
	})
	scenario(t, "what can never fit is refused at once", func(t *testing.T) {
		began := time.Now()
		a := open(NewLedger(1, Memory{}), plan.Quotas{LimitsCPU: 500})
		_, err := a.Reserve(t.Context(), request(quota.Use{LimitsCPU: 2000}, NeedFirst))
		if err == nil || err.Error() != "it needs 2 of the quota limitsCPU, whose limit is 500m" || time.Since(began) > 0 {
			t.Errorf("got %v after %s", err, time.Since(began))
		}
	})
	scenario(t, "a request that is stuck holds up no smaller one", func(t *testing.T) {
		a := open(NewLedger(100, Memory{}), plan.Quotas{LimitsMemory: 200 << 20})
		fill(t, a, Busy)
		go func() { _, _ = a.Reserve(t.Context(), request(quota.Use{LimitsMemory: 200 << 20}, NeedMore)) }()
		synctest.Wait()
		reserve(t, a, request(onePod(), NeedMore), 0)
	})
	scenario(t, "a busy function makes way for a build, ahead of its own requests", func(t *testing.T) {
		a := open(NewLedger(100, Memory{}), plan.Quotas{Pods: 3})
		own := fill(t, a, Busy, Busy, Busy)
		go func() { _, _ = a.Reserve(t.Context(), request(onePod(), NeedMore)) }()
		synctest.Wait()
		build := request(onePod(), NeedFirst)
		build.Task = true
		reserve(t, a, build, busyTimeout+stopTime)
		wantEvicted(t, own, "..x")
		if own[2].urgency != WhenDone {
			t.Error("its calls were hurried")
		}
	})
	scenario(t, "a lower quota sheds the idle first and hurries no call", func(t *testing.T) {
		a := NewLedger(100, Memory{}).Open()
		own := fill(t, a, Busy, Idle, Busy, Idle)
		a.SetQuotas(plan.Quotas{Pods: 1})
		time.Sleep(time.Minute)
		wantEvicted(t, own, ".xxx")
		if own[2].urgency != WhenDone || a.Use() != onePod() {
			t.Errorf("the urgency is %d, and the use %+v", own[2].urgency, a.Use())
		}
	})
	scenario(t, "a higher quota ends a wait, and so does having no need", func(t *testing.T) {
		a := open(NewLedger(100, Memory{}), plan.Quotas{Pods: 1})
		fill(t, a, Busy)
		if _, err := a.Reserve(t.Context(), request(onePod(), NeedNone)); !errors.Is(err, ErrNotNeeded) {
			t.Errorf("got %v", err)
		}
		time.AfterFunc(time.Second, func() { a.SetQuotas(plan.Quotas{Pods: 2}) })
		reserve(t, a, request(onePod(), NeedFirst), time.Second)
	})
	scenario(t, "spares take only what is left over", func(t *testing.T) {
		l := NewLedger(6, Memory{})
		a, b := open(l, plan.Quotas{Pods: 1}), l.Open()
		for i, tt := range []struct {
			account *Account
			gets    bool
		}{{a, true}, {a, false}, {b, true}, {b, true}, {b, false}} {
			if got := tt.account.TryReserveSpare(onePod()) != nil; got != tt.gets {
				t.Errorf("%d: got %t", i, got)
			}
		}
	})
	scenario(t, "someone else's quota gets one instance at a time", func(t *testing.T) {
		a := NewLedger(100, Memory{}).Open()
		own := fill(t, a, Busy, Idle, Idle)
		if !a.EvictIdle() || a.TryReserveSpare(onePod()) != nil || !a.EvictIdle() {
			t.Error("nothing was evicted, or a spare took what was freed")
		}
		wantEvicted(t, own, ".x.")
	})
}

func TestAFullMachine(t *testing.T) {
	scenario(t, "the least recently used go first, whoever's they are", func(t *testing.T) {
		l := NewLedger(4, Memory{})
		a := l.Open()
		all := append(fill(t, l.Open(), Idle, Idle), fill(t, a, Idle, Busy)...)
		all[0].set(Idle)
		reserve(t, a, request(onePod(), NeedFirst), stopTime)
		wantEvicted(t, all, ".x..")
	})
	scenario(t, "a flood takes no instance that another is using, and delays it by one grant", func(t *testing.T) {
		l := NewLedger(4, Memory{})
		quiet, flood := l.Open(), l.Open()
		warm, busy := fill(t, quiet, Idle), fill(t, flood, Busy, Busy, Busy)
		for range 200 {
			go func() { _, _ = flood.Reserve(t.Context(), request(onePod(), NeedFirst)) }()
		}
		for range 20 {
			time.Sleep(recentUse / 2)
			warm[0].set(Idle)
		}
		wantEvicted(t, append(warm, busy...), "....")
		warm[0].set(Busy)
		time.AfterFunc(time.Second, busy[0].reservation.Release)
		reserve(t, quiet, request(onePod(), NeedFirst), time.Second)
	})
	scenario(t, "starts that never end make way at once", func(t *testing.T) {
		l := NewLedger(3, Memory{})
		stuck := fill(t, l.Open(), Starting, Starting, Busy)
		reserve(t, l.Open(), request(onePod(), NeedFirst), stopTime)
		wantEvicted(t, stuck, ".x.")
	})
	scenario(t, "a busy tenant makes way, with another instance if one has a long call", func(t *testing.T) {
		l := NewLedger(4, Memory{})
		busy := fill(t, l.Open(), Busy, Busy, Busy, Busy)
		busy[3].long = true
		reserve(t, l.Open(), request(onePod(), NeedFirst), 2*busyTimeout+stopTime)
		wantEvicted(t, busy, "..xx")
	})
	scenario(t, "tenants take turns at a single slot", func(t *testing.T) {
		l := NewLedger(1, Memory{})
		fill(t, l.Open(), Busy)
		reserve(t, l.Open(), request(onePod(), NeedFirst), busyTimeout+stopTime)
	})
}

func TestLimitsHoldUnderAnyMixOfRequests(t *testing.T) {
	for seed := range uint64(5) {
		synctest.Test(t, func(t *testing.T) {
			l, quotas := NewLedger(8, Memory{}), plan.Quotas{Pods: 5, LimitsMemory: 900}
			accounts, random := []*Account{open(l, quotas), open(l, quotas), open(l, quotas)}, rand.New(rand.NewPCG(seed, 0))
			var wg sync.WaitGroup
			var served atomic.Int32
			for range 200 {
				a := accounts[random.IntN(3)]
				c := request(quota.Use{Pods: 1, LimitsMemory: 100 + random.Int64N(300)}, NeedMore+Need(random.IntN(2)))
				after := time.Duration(random.IntN(200_000)) * time.Millisecond
				lasts := time.Duration(random.IntN(3000)) * time.Millisecond
				wg.Go(func() {
					time.Sleep(after)
					reservation, err := a.Reserve(t.Context(), c)
					if err != nil {
						return
					}
					served.Add(1)
					var pods int64
					l.mu.Lock()
					for _, each := range accounts {
						pods += each.use.Pods
					}
					l.mu.Unlock()
					if shortage := a.Use().FirstShortage(quota.Use{}, quotas); shortage != nil || pods > 8 {
						t.Errorf("seed %d: %d pods, and %v", seed, pods, shortage)
					}
					g := &fakeHolder{reservation: reservation, state: Busy}
					reservation.SetHolder(g, a)
					time.Sleep(lasts)
					g.set(Idle)
					time.Sleep(time.Minute)
					g.Evict(IfIdle)
				})
			}
			wg.Wait()
			time.Sleep(2 * stopTime)
			l.mu.Lock()
			defer l.mu.Unlock()
			left := len(l.active) + len(l.pending)
			if served.Load() < 180 || l.free != 8 || left > 0 {
				t.Errorf("seed %d: %d were served, %d slots are free, %d accounts are left", seed, served.Load(), l.free, left)
			}
		})
	}
}
