package async

import (
	"container/heap"
	"time"
)

// While Tenon itself cannot run a function's calls, their queue pauses for a time that doubles from the first of these
// to the second.
const firstQueuePause, maxQueuePause = 100 * time.Millisecond, 10 * time.Second

// backlog decides which of one tenant's calls runs next. It is not safe for concurrent use.
type backlog struct {
	jobs    map[string]*job
	queues  map[queueKey]*jobQueue
	running int
	// ended sums the calls that have ended since the last cleanup that this sum set off.
	ended load
}

// job is a call that waits or runs, as of the newest version that has been seen.
type job struct {
	id       string
	queue    queueKey
	due      time.Time
	sequence uint64
	pending  bool
	// heapIndex is the job's position in its queue, or -1 while it runs.
	heapIndex int
	// sequenceAtStart is the value of sequence when the current try began.
	sequenceAtStart uint64
}

// queueKey includes the source, so that a tenant's own calls do not wait behind those of anonymous callers.
type queueKey struct {
	function string
	source   source
}

// jobQueue holds one function's jobs from one source, in a heap by due time.
type jobQueue struct {
	jobs        []*job
	running     int
	pause       time.Duration
	pausedUntil time.Time
}

func newBacklog() *backlog {
	return &backlog{jobs: map[string]*job{}, queues: map[queueKey]*jobQueue{}}
}

// update applies a version of a call's record, unless a later version has been applied.
func (b *backlog) update(call *Call) {
	j := b.jobs[call.ID]
	if j == nil && call.State.pending() {
		j = &job{id: call.ID, queue: queueKey{call.Function, call.Source}}
		b.jobs[j.id] = j
		if b.queues[j.queue] == nil {
			b.queues[j.queue] = &jobQueue{}
		}
		heap.Push(b.queues[j.queue], j)
	}
	if j == nil || call.sequence <= j.sequence {
		return
	}
	j.sequence = call.sequence
	j.due = call.Due
	j.pending = call.State.pending()
	switch q := b.queues[j.queue]; {
	case j.heapIndex < 0: // the job runs, and finish will queue or forget it
	case j.pending:
		heap.Fix(q, j.heapIndex)
	default:
		heap.Remove(q, j.heapIndex)
		b.forget(j)
	}
}

func (b *backlog) forget(j *job) {
	delete(b.jobs, j.id)
	if q := b.queues[j.queue]; q.running == 0 && len(q.jobs) == 0 {
		delete(b.queues, j.queue)
	}
}

// take starts a job that is due, from the queue that has the fewest running. If none is due, it returns when one will
// be, or the zero time. A queue with none running gets a job even beyond atOnce, so that a slow function cannot hold up
// the others.
func (b *backlog) take(now time.Time, atOnce int) (_ *job, wake time.Time) {
	var best *jobQueue
	for _, q := range b.queues {
		if len(q.jobs) == 0 || q.running > 0 && b.running >= atOnce {
			continue
		}
		due := q.jobs[0].due
		if due.Before(q.pausedUntil) {
			due = q.pausedUntil
		}
		if due.After(now) {
			wake = earlier(wake, due)
		} else if best == nil || q.running < best.running {
			best = q
		}
	}
	if best == nil {
		return nil, wake
	}
	j := heap.Pop(best).(*job)
	j.sequenceAtStart = j.sequence
	best.running++
	b.running++
	return j, time.Time{}
}

// finish ends a job's try. call is the record after the try. If postponed is set, Tenon itself kept the call from
// running, and call is nil if the record is unknown. Otherwise nil means that the record is gone.
func (b *backlog) finish(j *job, call *Call, postponed bool, now time.Time) {
	q := b.queues[j.queue]
	q.running--
	b.running--
	if call != nil {
		b.update(call)
	} else if !postponed && j.sequence == j.sequenceAtStart {
		j.pending = false
	}
	if !postponed {
		q.pause = 0
	} else if !now.Before(q.pausedUntil) {
		q.pause = min(max(2*q.pause, firstQueuePause), maxQueuePause)
		q.pausedUntil = now.Add(q.pause)
	}
	if j.pending {
		heap.Push(q, j)
	} else {
		b.forget(j)
	}
}

// earlier returns the earlier time. If a is zero, which stands for never, it returns b.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}

func (q *jobQueue) Len() int { return len(q.jobs) }

func (q *jobQueue) Less(i, k int) bool { return q.jobs[i].due.Before(q.jobs[k].due) }

func (q *jobQueue) Swap(i, k int) {
	q.jobs[i], q.jobs[k] = q.jobs[k], q.jobs[i]
	q.jobs[i].heapIndex, q.jobs[k].heapIndex = i, k
}

func (q *jobQueue) Push(item any) {
	j := item.(*job)
	j.heapIndex = len(q.jobs)
	q.jobs = append(q.jobs, j)
}

func (q *jobQueue) Pop() any {
	last := len(q.jobs) - 1
	j := q.jobs[last]
	j.heapIndex = -1
	q.jobs[last] = nil
	q.jobs = q.jobs[:last]
	return j
}
