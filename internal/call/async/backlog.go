package async

import (
	"container/heap"
	"time"
)

// While Tenon itself cannot run a function's calls, they rest for a time that doubles between these.
const firstRest, longestRest = 100 * time.Millisecond, 10 * time.Second

// backlog decides which of one tenant's calls runs next.
type backlog struct {
	jobs    map[string]*job
	lanes   map[laneKey]*lane
	running int
	// ended is what has ended since the tenant was last tidied for that.
	ended load
}

// job is a call that waits or runs, as of the newest version that has been seen.
type job struct {
	id       string
	lane     laneKey
	due      time.Time
	sequence uint64
	pending  bool
	// at is its place in its lane, or -1 while it runs. taken is its sequence when it began to.
	at    int
	taken uint64
}

// laneKey has the source, so that a tenant's own calls do not wait behind those that strangers have stored.
type laneKey struct {
	function string
	source   source
}

// lane is one function's jobs from one source, as a heap by when they are due.
type lane struct {
	jobs    []*job
	running int
	rest    time.Duration
	resting time.Time
}

func newBacklog() *backlog { return &backlog{jobs: map[string]*job{}, lanes: map[laneKey]*lane{}} }

func (b *backlog) note(call *Call) {
	j := b.jobs[call.ID]
	if j == nil && call.State.pending() {
		j = &job{id: call.ID, lane: laneKey{call.Function, call.Source}}
		if b.jobs[j.id] = j; b.lanes[j.lane] == nil {
			b.lanes[j.lane] = &lane{}
		}
		heap.Push(b.lanes[j.lane], j)
	}
	if j == nil || call.sequence <= j.sequence {
		return
	}
	j.sequence, j.due, j.pending = call.sequence, call.Due, call.State.pending()
	switch l := b.lanes[j.lane]; {
	case j.at < 0: // putBack sees to it
	case j.pending:
		heap.Fix(l, j.at)
	default:
		heap.Remove(l, j.at)
		b.forget(j)
	}
}

func (b *backlog) forget(j *job) {
	delete(b.jobs, j.id)
	if l := b.lanes[j.lane]; l.running == 0 && len(l.jobs) == 0 {
		delete(b.lanes, j.lane)
	}
}

// take returns a job of the function that has the fewest running, or else when one will be due, or neither.
// A function with none running gets one even beyond atOnce, so that a slow one cannot hold up the others.
func (b *backlog) take(now time.Time, atOnce int) (_ *job, wake time.Time) {
	var best *lane
	for _, l := range b.lanes {
		if len(l.jobs) == 0 || l.running > 0 && b.running >= atOnce {
			continue
		}
		due := l.jobs[0].due
		if due.Before(l.resting) {
			due = l.resting
		}
		if due.After(now) {
			wake = earlier(wake, due)
		} else if best == nil || l.running < best.running {
			best = l
		}
	}
	if best == nil {
		return nil, wake
	}
	j := heap.Pop(best).(*job)
	j.taken, best.running, b.running = j.sequence, best.running+1, b.running+1
	return j, time.Time{}
}

// putBack ends a try. call is the record after it, or nil if there is none. If Tenon held the call up, it may be nil anyway.
func (b *backlog) putBack(j *job, call *Call, held bool, now time.Time) {
	l := b.lanes[j.lane]
	l.running, b.running = l.running-1, b.running-1
	if call != nil {
		b.note(call)
	} else if !held && j.sequence == j.taken {
		j.pending = false
	}
	if !held {
		l.rest = 0
	} else if !now.Before(l.resting) {
		l.rest = min(max(2*l.rest, firstRest), longestRest)
		l.resting = now.Add(l.rest)
	}
	if j.pending {
		heap.Push(l, j)
	} else {
		b.forget(j)
	}
}

// earlier takes the zero time for never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}

func (l *lane) Len() int { return len(l.jobs) }

func (l *lane) Less(i, k int) bool { return l.jobs[i].due.Before(l.jobs[k].due) }

func (l *lane) Swap(i, k int) {
	l.jobs[i], l.jobs[k] = l.jobs[k], l.jobs[i]
	l.jobs[i].at, l.jobs[k].at = i, k
}

func (l *lane) Push(item any) {
	j := item.(*job)
	j.at, l.jobs = len(l.jobs), append(l.jobs, j)
}

func (l *lane) Pop() any {
	last := len(l.jobs) - 1
	j := l.jobs[last]
	j.at, l.jobs[last], l.jobs = -1, nil, l.jobs[:last]
	return j
}
