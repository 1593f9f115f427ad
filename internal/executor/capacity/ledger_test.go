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

	"github.com/tenon-faas/tenon/internal/tenant/quota"

	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// stopTime is how long an instance takes to go, as a pod does.
const stopTime = 3 * time.Second

func onePod() quota.Use { return quota.Use{Pods: 1, LimitsMemory: 100 << 20} }

// guest is a Keeper. Once given up it stops, or with long goes on until the test ends.
type guest struct {
	room *Room
	long bool

	mu      sync.Mutex
	state   State
	since   time.Time
	urgency Urgency
}

func (g *guest) State() (State, time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.state, g.since
}

func (g *guest) set(state State) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.state != Leaving {
		g.state, g.since = state, time.Now()
	}
}

func (g *guest) GiveUp(urgency Urgency) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.state == Leaving || (urgency == IfIdle && g.state != Idle) {
		return
	}
	if g.state, g.since, g.urgency = Leaving, time.Now(), urgency; !g.long {
		g.room.Stopping()
		time.AfterFunc(stopTime, g.room.Release)
	}
}

func claim(use quota.Use, need Need) Claim {
	return Claim{Use: use, Need: func() Need { return need }, HeldUp: func(*quota.Shortage) {}}
}

// fill starts a guest of one function for each state, a moment apart.
func fill(t *testing.T, a *Account, states ...State) (guests []*guest) {
	t.Helper()
	for _, state := range states {
		g := &guest{room: take(t, a, claim(onePod(), More), 0), state: state, since: time.Now()}
		g.room.Keep(g, &guests)
		guests = append(guests, g)
		time.Sleep(time.Millisecond)
	}
	return guests
}

func take(t *testing.T, a *Account, c Claim, within time.Duration) *Room {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), within+time.Millisecond)
	defer cancel()
	room, err := a.Take(ctx, c)
	if err != nil {
		t.Errorf("no room within %s: %v", within, err)
	}
	return room
}

// wantGone takes an x for each guest that has been given up, and a dot for each other.
func wantGone(t *testing.T, guests []*guest, want string) {
	t.Helper()
	synctest.Wait()
	got := []byte(strings.Repeat(".", len(guests)))
	for i, g := range guests {
		if state, _ := g.State(); state == Leaving {
			got[i] = 'x'
		}
	}
	if string(got) != want {
		t.Errorf("given up: %s, want %s", got, want)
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
	scenario(t, "its own idle instances make room, and no more than needed", func(t *testing.T) {
		l := NewLedger(100)
		others, a := fill(t, l.Open(), Idle), open(l, plan.Quotas{LimitsMemory: 500 << 20})
		own := fill(t, a, Busy, Idle, Idle, Idle, Idle)
		own[1].set(Idle)
		large := claim(quota.Use{Pods: 1, LimitsMemory: 200 << 20}, First)
		large.HeldUp = func(s *quota.Shortage) { t.Errorf("held up by %v", s) }
		take(t, a, large, stopTime)
		wantGone(t, append(own, others...), "..xx..")
	})
	scenario(t, "nothing goes in vain", func(t *testing.T) {
		a := open(NewLedger(100), plan.Quotas{LimitsMemory: 200 << 20})
		own := fill(t, a, Busy, Idle)
		large, told, began := claim(quota.Use{LimitsMemory: 200 << 20}, First), atomic.Int32{}, time.Now()
		large.HeldUp = func(*quota.Shortage) { told.Add(1) }
		_, err := a.Take(t.Context(), large)
		const want = "limitsMemory has the limit 200Mi, with 200Mi in use and 200Mi more needed"
		if wantGone(t, own, ".."); err == nil || err.Error() != want || told.Load() != 1 || time.Since(began) != Patience {
			t.Errorf("got %v after %s, and was told %d times", err, time.Since(began), told.Load())
		}
	})
	scenario(t, "what can never fit is refused at once", func(t *testing.T) {
		began := time.Now()
		_, err := open(NewLedger(1), plan.Quotas{LimitsCPU: 500}).Take(t.Context(), claim(quota.Use{LimitsCPU: 2000}, First))
		if err == nil || err.Error() != "it needs 2 of the quota limitsCPU, whose limit is 500m" || time.Since(began) > 0 {
			t.Errorf("got %v after %s", err, time.Since(began))
		}
	})
	scenario(t, "a claim that is stuck holds up no smaller one", func(t *testing.T) {
		a := open(NewLedger(100), plan.Quotas{LimitsMemory: 200 << 20})
		fill(t, a, Busy)
		go func() { _, _ = a.Take(t.Context(), claim(quota.Use{LimitsMemory: 200 << 20}, More)) }()
		synctest.Wait()
		take(t, a, claim(onePod(), More), 0)
	})
	scenario(t, "a busy function makes way for a build, ahead of its own claims", func(t *testing.T) {
		a := open(NewLedger(100), plan.Quotas{Pods: 3})
		own := fill(t, a, Busy, Busy, Busy)
		go func() { _, _ = a.Take(t.Context(), claim(onePod(), More)) }()
		synctest.Wait()
		build := claim(onePod(), First)
		build.Task = true
		take(t, a, build, busyPatience+stopTime)
		if wantGone(t, own, "..x"); own[2].urgency != WhenDone {
			t.Error("its calls were hurried")
		}
	})
	scenario(t, "a lower quota sheds the idle first and hurries no call", func(t *testing.T) {
		a := NewLedger(100).Open()
		own := fill(t, a, Busy, Idle, Busy, Idle)
		a.SetQuotas(plan.Quotas{Pods: 1})
		time.Sleep(time.Minute)
		if wantGone(t, own, ".xxx"); own[2].urgency != WhenDone || a.Use() != onePod() {
			t.Errorf("the urgency is %d, and the use %+v", own[2].urgency, a.Use())
		}
	})
	scenario(t, "a higher quota ends a wait, and so does having no need", func(t *testing.T) {
		a := open(NewLedger(100), plan.Quotas{Pods: 1})
		fill(t, a, Busy)
		if _, err := a.Take(t.Context(), claim(onePod(), None)); !errors.Is(err, ErrNotNeeded) {
			t.Errorf("got %v", err)
		}
		time.AfterFunc(time.Second, func() { a.SetQuotas(plan.Quotas{Pods: 2}) })
		take(t, a, claim(onePod(), First), time.Second)
	})
	scenario(t, "spares take only what is left over", func(t *testing.T) {
		l := NewLedger(6)
		a, b := open(l, plan.Quotas{Pods: 1}), l.Open()
		for i, tt := range []struct {
			account *Account
			gets    bool
		}{{a, true}, {a, false}, {b, true}, {b, true}, {b, false}} {
			if got := tt.account.Spare(onePod()) != nil; got != tt.gets {
				t.Errorf("%d: got %t", i, got)
			}
		}
	})
	scenario(t, "someone else's quota gets one instance at a time", func(t *testing.T) {
		a := NewLedger(100).Open()
		own := fill(t, a, Busy, Idle, Idle)
		if !a.MakeRoom() || a.Spare(onePod()) != nil || !a.MakeRoom() {
			t.Error("no room was made, or a spare took it")
		}
		wantGone(t, own, ".x.")
	})
}

func TestAFullMachine(t *testing.T) {
	scenario(t, "the least recently used go first, whoever's they are", func(t *testing.T) {
		l := NewLedger(4)
		a := l.Open()
		all := append(fill(t, l.Open(), Idle, Idle), fill(t, a, Idle, Busy)...)
		all[0].set(Idle)
		take(t, a, claim(onePod(), First), stopTime)
		wantGone(t, all, ".x..")
	})
	scenario(t, "a flood takes no instance that another is using, and delays it by one turn", func(t *testing.T) {
		l := NewLedger(4)
		quiet, flood := l.Open(), l.Open()
		warm, busy := fill(t, quiet, Idle), fill(t, flood, Busy, Busy, Busy)
		for range 200 {
			go func() { _, _ = flood.Take(t.Context(), claim(onePod(), First)) }()
		}
		for range 20 {
			time.Sleep(inUse / 2)
			warm[0].set(Idle)
		}
		wantGone(t, append(warm, busy...), "....")
		warm[0].set(Busy)
		time.AfterFunc(time.Second, busy[0].room.Release)
		take(t, quiet, claim(onePod(), First), time.Second)
	})
	scenario(t, "starts that never end make way at once", func(t *testing.T) {
		l := NewLedger(3)
		stuck := fill(t, l.Open(), Starting, Starting, Busy)
		take(t, l.Open(), claim(onePod(), First), stopTime)
		wantGone(t, stuck, ".x.")
	})
	scenario(t, "a busy tenant makes way, with another instance if one has a long call", func(t *testing.T) {
		l := NewLedger(4)
		busy := fill(t, l.Open(), Busy, Busy, Busy, Busy)
		busy[3].long = true
		take(t, l.Open(), claim(onePod(), First), 2*busyPatience+stopTime)
		wantGone(t, busy, "..xx")
	})
	scenario(t, "tenants take turns at a single slot", func(t *testing.T) {
		l := NewLedger(1)
		fill(t, l.Open(), Busy)
		take(t, l.Open(), claim(onePod(), First), busyPatience+stopTime)
	})
}

func TestLimitsHoldUnderAnyMixOfClaims(t *testing.T) {
	for seed := range uint64(5) {
		synctest.Test(t, func(t *testing.T) {
			l, quotas := NewLedger(8), plan.Quotas{Pods: 5, LimitsMemory: 900}
			accounts, random := []*Account{open(l, quotas), open(l, quotas), open(l, quotas)}, rand.New(rand.NewPCG(seed, 0))
			var wg sync.WaitGroup
			var served atomic.Int32
			for range 200 {
				a, c := accounts[random.IntN(3)], claim(quota.Use{Pods: 1, LimitsMemory: 100 + random.Int64N(300)}, More+Need(random.IntN(2)))
				after, lasts := time.Duration(random.IntN(200_000))*time.Millisecond, time.Duration(random.IntN(3000))*time.Millisecond
				wg.Go(func() {
					time.Sleep(after)
					room, err := a.Take(t.Context(), c)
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
					if shortage := a.Use().Lacks(quota.Use{}, quotas); shortage != nil || pods > 8 {
						t.Errorf("seed %d: %d pods, and %v", seed, pods, shortage)
					}
					g := &guest{room: room, state: Busy}
					room.Keep(g, a)
					time.Sleep(lasts)
					g.set(Idle)
					time.Sleep(time.Minute)
					g.GiveUp(IfIdle)
				})
			}
			wg.Wait()
			time.Sleep(2 * stopTime)
			l.mu.Lock()
			defer l.mu.Unlock()
			if served.Load() < 180 || l.free != 8 || len(l.active)+len(l.pending) > 0 {
				t.Errorf("seed %d: %d were served, %d slots are free, %d accounts are left", seed, served.Load(), l.free, len(l.active)+len(l.pending))
			}
		})
	}
}
