package capacity

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenon-faas/tenon/internal/base/machine"
)

const mib = 1 << 20

// computer is a machine of 1 GiB, whose thresholds are therefore at 128 and at 64 MiB available.
type computer struct {
	*Ledger
	t         *testing.T
	available atomic.Int64
	broken    atomic.Bool
	// lag is how long after an instance's exit its memory is available. It is never 0, because the race detector
	// crashes if two goroutines of a bubble set timers that are due at once.
	lag time.Duration
	// looks counts the calls of the instances' gauges and State methods.
	looks     atomic.Int64
	processes []*process
}

// onComputer runs a test on a machine with that many MiB of headroom. It stops all instances afterwards, so the end of
// the bubble shows that an empty ledger measures nothing.
func onComputer(t *testing.T, name string, headroom, budget int64, test func(*computer)) {
	scenario(t, name, func(t *testing.T) {
		c := &computer{t: t, lag: time.Microsecond}
		c.available.Store((128 + headroom) * mib)
		c.Ledger = NewLedger(10_000, Memory{Read: c.read, Budget: budget * mib})
		test(c)
		for _, p := range c.processes {
			p.exit()
		}
		time.Sleep(time.Minute)
		if used := c.MemoryUse().Used; used != 0 {
			t.Errorf("%d bytes are still counted", used)
		}
	})
}

func (c *computer) read() (machine.Memory, error) {
	if c.broken.Load() {
		return machine.Memory{}, errors.New("too many open files")
	}
	return machine.Memory{Total: 1 << 30, Available: c.available.Load()}, nil
}

// process is a Holder with memory. Unless it is stubborn, it exits a millisecond after its eviction.
type process struct {
	fakeHolder
	computer         *computer
	size             atomic.Int64
	stubborn         bool
	killed, finished atomic.Bool
}

func (p *process) State() (State, time.Time) {
	p.computer.looks.Add(1)
	return p.fakeHolder.State()
}

func (p *process) resident() int64 {
	p.computer.looks.Add(1)
	return p.size.Load()
}

func (p *process) Evict(urgency Urgency) {
	was, _ := p.fakeHolder.State()
	p.fakeHolder.Evict(urgency)
	switch {
	case urgency == Now:
		p.killed.Store(true)
		time.AfterFunc(time.Millisecond, p.exit)
	case was == Busy: // its call goes on
	case p.stubborn:
		p.reservation.MarkStopping()
	default:
		time.AfterFunc(time.Millisecond, p.exit)
	}
}

func (p *process) grow(mibs int64) {
	p.size.Add(mibs * mib)
	p.computer.available.Add(-mibs * mib)
}

func (p *process) exit() {
	if !p.finished.Swap(true) {
		time.AfterFunc(p.computer.lag, func() { p.computer.available.Add(p.size.Load()) })
		p.reservation.Release()
	}
}

// start starts an instance of that many MiB for each state, a moment apart.
func (c *computer) start(a *Account, mibs int64, states ...State) (last *process) {
	c.t.Helper()
	for _, state := range states {
		p := &process{computer: c}
		p.reservation, p.long = reserve(c.t, a, request(onePod(), NeedFirst), time.Second), true
		p.set(state)
		p.grow(mibs)
		p.reservation.SetHolder(p, p)
		p.reservation.SetGauge(p.resident)
		p.reservation.MarkLoaded()
		c.processes = append(c.processes, p)
		last = p
		time.Sleep(time.Millisecond)
	}
	return last
}

// want lets the ledger settle. It takes a k for each instance that was killed, an x for another eviction, and a dot.
func (c *computer) want(want string) {
	c.t.Helper()
	time.Sleep(3 * time.Second)
	synctest.Wait()
	got := ""
	for _, p := range c.processes {
		switch state, _ := p.State(); {
		case p.killed.Load():
			got += "k"
		case state == Leaving:
			got += "x"
		default:
			got += "."
		}
	}
	if got != want {
		c.t.Errorf("evicted: %s, want %s", got, want)
	}
}

func TestMemoryForStarts(t *testing.T) {
	onComputer(t, "the least recently used paused instances go first, and then the idle", 105, 0, func(c *computer) {
		c.start(c.Open(), 20, Idle, Paused, Busy, Paused, Idle)
		c.want(".....")
		for _, want := range []string{".x....", ".x.x...", "xx.x...."} {
			c.start(c.Open(), 20, Busy)
			c.want(want)
		}
	})
	onComputer(t, "starts in flight count", 100, 0, func(c *computer) {
		a := c.Open()
		var granted []*Reservation
		for r := a.TryReserve(onePod()); r != nil; r = a.TryReserve(onePod()) {
			granted = append(granted, r)
			time.Sleep(time.Second)
		}
		if len(granted) != 6 {
			c.t.Errorf("%d starts of 16 MiB fit into 100", len(granted))
		}
		for _, r := range granted {
			r.Release()
		}
	})
	onComputer(t, "a budget binds before the machine does", 800, 100, func(c *computer) {
		c.start(c.Open(), 20, Paused, Paused, Paused, Paused)
		c.want("....")
		c.start(c.Open(), 20, Busy)
		c.want("x....")
	})
	onComputer(t, "spares leave half", 100, 0, func(c *computer) {
		a := c.Open()
		c.start(a, 20, Busy, Busy)
		c.want("..")
		if a.TryReserveSpare(onePod()) != nil {
			c.t.Error("a third instance of 20 MiB is more than half of 100")
		}
	})
	onComputer(t, "other programs cannot stop all calls", -120, 0, func(c *computer) {
		c.start(c.Open(), 2, Busy, Idle)
		c.want("..")
	})
	onComputer(t, "the largest user gives way to a start", 140, 0, func(c *computer) {
		small, large := c.Open(), c.Open()
		c.start(small, 10, Busy, Busy, Busy)
		hog := c.start(large, 10, Busy)
		c.start(large, 10, Busy)
		hog.grow(85)
		c.want(".....")
		time.AfterFunc(busyTimeout+time.Second, hog.exit)
		reserve(c.t, c.Open(), request(onePod(), NeedFirst), busyTimeout+time.Second).Release()
		c.want("...x.")
	})
}

func TestMemoryForGrowth(t *testing.T) {
	onComputer(t, "no more is evicted while memory is on its way back", 200, 0, func(c *computer) {
		c.lag = 3 * evictionPeriod
		c.start(c.Open(), 20, Paused, Paused, Paused, Paused, Paused)
		hog := c.start(c.Open(), 20, Busy)
		c.want("......")
		hog.grow(110)
		c.want("xx....")
	})
	onComputer(t, "an instance that is slow to exit causes no second eviction", 100, 0, func(c *computer) {
		c.start(c.Open(), 20, Paused).stubborn = true
		c.start(c.Open(), 20, Paused)
		c.start(c.Open(), 20, Busy).grow(50)
		c.want("x..")
		c.want("x..")
	})
	onComputer(t, "working instances are killed only near the end, the largest user's largest first", 300, 0, func(c *computer) {
		c.lag = 3 * evictionPeriod
		small, large := c.Open(), c.Open()
		c.start(small, 100, Busy)
		c.start(large, 70, Busy)
		hog := c.start(large, 80, Busy)
		c.available.Add(-100 * mib)
		c.want("...")
		hog.grow(15)
		c.want("..k")
	})
	onComputer(t, "an instance that is slow to exit is killed before any that works", 100, 0, func(c *computer) {
		c.start(c.Open(), 30, Paused).stubborn = true
		c.start(c.Open(), 30, Busy).grow(110)
		c.want("k.")
	})
	onComputer(t, "a budget is not exceeded", 800, 200, func(c *computer) {
		c.start(c.Open(), 20, Paused, Busy)
		hog := c.start(c.Open(), 20, Busy)
		hog.grow(155)
		c.want("x..")
		hog.grow(10)
		c.want("x.k")
	})
	onComputer(t, "a reading that fails evicts nothing", 200, 0, func(c *computer) {
		c.start(c.Open(), 20, Paused, Paused, Paused, Paused)
		c.broken.Store(true)
		c.want("....")
	})
}

func TestABurstCostsTheSameForEachStartAtAnySize(t *testing.T) {
	const starts = 500
	for _, instances := range []int64{500, 4000} {
		onComputer(t, "on a full machine", 4*instances, 0, func(c *computer) {
			a := c.Open()
			c.start(a, 4, slices.Repeat([]State{Paused}, int(instances))...)
			before := c.looks.Load()
			c.start(a, 4, slices.Repeat([]State{Paused}, starts)...)
			if each := (c.looks.Load() - before) / starts; each > 6*batchShare {
				c.t.Errorf("each start looked at %d of %d instances", each, instances)
			}
		})
	}
}
