package agent

import (
	"slices"
	"sync"
	"time"

	"github.com/tenon-faas/tenon/internal/instance/agent/link"
)

// turnLapse is how long a slot is kept for the router whose turn it is.
const turnLapse = 100 * time.Millisecond

// gate counts the calls of all routers.
//
// A slot that comes free goes to the router that has waited longest, so one busy
// router cannot keep an instance to itself.
type gate struct {
	// closed ends admission, and drained follows once no call is open, or none is waited for any more.
	closed, drained chan struct{}
	// setDrained closes drained. It can be called more than once.
	setDrained func()

	mu             sync.Mutex
	opened, isShut bool
	// calls counts those that have no answer yet; open counts their bodies too.
	calls, open int
	// lastCall is when the last call ended. lastUsed is the same, or the time of the load before any.
	lastCall, lastUsed time.Time
	line               []*turn
	// kept has a timer for each slot that is kept.
	kept []*time.Timer
}

// turn is a router's place in line.
type turn struct {
	limit int
	// tell gets link.Admitted or link.Gone, on a goroutine of its own.
	tell func(status byte)
}

func newGate() *gate {
	g := &gate{closed: make(chan struct{}), drained: make(chan struct{})}
	g.setDrained = sync.OnceFunc(func() { close(g.drained) })
	return g
}

func (g *gate) start() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.opened, g.lastUsed = true, time.Now()
}

// admit returns link.Admitted, link.Full or link.Gone. An admitted call ends in answered, and then done.
func (g *gate) admit(limit int, flags byte) byte {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.opened || g.isShut {
		return link.Gone
	}
	if flags&link.FlagTurn != 0 && len(g.kept) > 0 {
		g.kept[0].Stop()
		g.kept = g.kept[1:]
	}
	if g.calls+len(g.kept) >= limit {
		return link.Full
	}
	g.calls++
	g.open++
	if flags&link.FlagOnce != 0 {
		g.shut()
	}
	return link.Admitted
}

func (g *gate) answered() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.calls--
	g.advance()
}

func (g *gate) done() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.lastUsed = time.Now()
	g.lastCall = g.lastUsed
	if g.open--; g.open == 0 && g.isShut {
		g.setDrained()
	}
}

// queue puts a router in line, until it is told or leaves.
func (g *gate) queue(t *turn) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.line = append(g.line, t)
	g.advance()
}

func (g *gate) leave(t *turn) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.line = slices.DeleteFunc(g.line, func(other *turn) bool { return other == t })
}

func (g *gate) advance() {
	for ; len(g.line) > 0; g.line = g.line[1:] {
		switch next := g.line[0]; {
		case g.isShut:
			go next.tell(link.Gone)
		case g.calls+len(g.kept) < next.limit:
			g.keep()
			go next.tell(link.Admitted)
		default:
			return
		}
	}
}

func (g *gate) keep() {
	var timer *time.Timer
	timer = time.AfterFunc(turnLapse, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.kept = slices.DeleteFunc(g.kept, func(other *time.Timer) bool { return other == timer })
		g.advance()
	})
	g.kept = append(g.kept, timer)
}

// closeIfIdle closes the gate if it has been unused for idle. With 0 it always does.
func (g *gate) closeIfIdle(idle time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.unusedFor() >= idle {
		g.shut()
	}
}

func (g *gate) close() { g.closeIfIdle(0) }

func (g *gate) shut() {
	if g.isShut {
		return
	}
	g.isShut = true
	close(g.closed)
	if g.open == 0 {
		g.setDrained()
	}
	g.advance()
}

// linger gives work that the last call has left behind time to finish. The gate must be drained.
func (g *gate) linger() {
	g.mu.Lock()
	left := time.Until(g.lastCall.Add(link.Linger))
	g.mu.Unlock()
	time.Sleep(left)
}

func (g *gate) state() (closed bool, unused time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.isShut, g.unusedFor()
}

func (g *gate) unusedFor() time.Duration {
	if g.open > 0 || !g.opened {
		return 0
	}
	return time.Since(g.lastUsed)
}
