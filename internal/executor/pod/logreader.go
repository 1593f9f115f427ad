package pod

import (
	"context"
	"errors"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/output"
)

const (
	// statusPeriod is how often the pod's cached status is checked for the container's start.
	statusPeriod = 50 * time.Millisecond
	// followedPerNode is half of the inotify instances that Linux allows by default,
	// of which a kubelet takes one for each followed log. Other logs are polled.
	followedPerNode     = 64
	firstPoll, lastPoll = time.Second, 8 * time.Second
	// A request begins this far before the last line taken, since a log's timestamps can go backwards.
	quietOverlap, busyOverlap = time.Second, 100 * time.Millisecond
	// lastLines is the least number of lines that are asked for at the end of a pod that floods.
	lastLines = 1000
	// rotationPeriod is how often a busy log that must be followed is checked for a new file.
	rotationPeriod = time.Second
)

// What a function's log says where lines were not read.
const (
	floodNote    = "lines were skipped here: the instance printed more than can be kept"
	rotationNote = "lines may be missing here: the node rotated the log before they were read"
	vanishedNote = "lines may be missing here: the pod was removed before they were read"
)

var errBusy = errors.New("the log is cheaper to poll than to follow")

// logWriter is the part of a logs.Writer that a logReader uses.
type logWriter interface {
	Add(at time.Time, stream, requestID string, text []byte) (kept bool)
	Note(text string)
	Allowance(at time.Time) int
}

// logReader makes the requests for one pod's log, and stores its lines. One goroutine uses it.
type logReader struct {
	*podLog
	writer logWriter
	lines  *logParser
	pace   *logPace
	// polling is set if the latest request is a poll that the pace has chosen.
	polling bool
	// gaps counts the places where lines may be missing.
	gaps int
	// lastRead is when the last new line was read, and lastCheck when the file's start was last asked for.
	lastRead, lastCheck time.Time
}

func newLogReader(l *podLog, writer logWriter, t traits) *logReader {
	r := &logReader{podLog: l, writer: writer, pace: newLogPace()}
	r.lines = &logParser{add: r.add, gap: r.noteGap, marked: t.Language != ""}
	return r
}

// resumeAfter skips the lines up to a time, which an earlier controller has stored.
func (r *logReader) resumeAfter(position time.Time) {
	r.lines.position = position
	r.pace.skipped()
}

func (r *logReader) add(at time.Time, stream, requestID string, text []byte) (kept bool) {
	r.lastRead = time.Now()
	r.pace.add(at, len(text)+output.MarkSize(requestID))
	return r.writer.Add(at, stream, requestID, text)
}

func (r *logReader) noteGap() {
	r.gaps++
	r.pace.skipped()
	switch {
	case r.pace.flooding:
		r.writer.Note(floodNote)
	case !r.lastRead.IsZero(): // the position that a log is resumed at need not be that of a line
		r.writer.Note(rotationNote)
		r.pace.rotatesEarly = r.pace.rotatesEarly || r.polling
	}
}

// ending reports whether the pod may soon be gone, so that only a stream that is open is sure to get the rest.
func (r *logReader) ending() bool { return r.serving.Err() != nil || r.instance.podEnded.Err() != nil }

// copy stores the container's log, by following or by polling it. It returns when the container has ended and all of
// the log is read, or when ctx ends.
func (r *logReader) copy(ctx context.Context) {
	i := r.instance
	// calm ends when ending becomes true.
	calm, endCalm := context.WithCancel(r.serving)
	defer endCalm()
	defer context.AfterFunc(i.podEnded, endCalm)()
	for wait := firstPoll; ctx.Err() == nil; {
		container, node := runtimeStatus(i.status())
		if container.Name == "" || container.State.Waiting != nil {
			if r.serving.Err() != nil && !r.running.Load() {
				return
			}
			lifecycle.Sleep(ctx, statusPeriod)
			continue
		}
		before := r.lines.position
		stopping, polled := r.serving.Err() != nil, r.pace.polls()
		done, err := r.read(ctx, container, node)
		if r.lines.position.After(before) {
			wait = firstPoll
		}
		switch {
		case done:
			return
		case apierrors.IsNotFound(err):
			if polled {
				r.writer.Note(vanishedNote)
			}
			return
		case errors.Is(err, errFlood):
			r.pace.flooding = true
			lifecycle.Sleep(r.serving, firstPoll)
		case errors.Is(err, errBusy), err == nil && r.polling && r.pace.polls():
			lifecycle.Sleep(calm, r.pace.pause())
		case err == nil && r.polling: // it is to be followed again, at once
		case stopping: // nothing is gained by keeping the pod
			r.allowDelete()
			lifecycle.Sleep(ctx, firstPoll)
		default:
			if err != nil && ctx.Err() == nil {
				i.backend.logWarnings.Do(func() {
					i.backend.Log.Warn("a pod's log cannot be read", "pod", i.key, "error", err)
				})
			}
			lifecycle.Sleep(r.serving, wait)
			wait = min(2*wait, lastPoll)
		}
	}
}

// read makes one request for the log, and reports whether the response had the container's last line.
func (r *logReader) read(ctx context.Context, container corev1.ContainerStatus, node string) (done bool, err error) {
	i := r.instance
	overlap := quietOverlap
	if r.polling || r.pace.polls() {
		overlap = busyOverlap
	}
	r.polling = r.pace.polls() && !r.ending()
	options := r.options(container.Name, overlap)
	began, gaps := r.nodeTime(), r.gaps
	options.Follow = !r.polling && i.backend.countFollowed(node, 1)
	if options.Follow {
		defer i.backend.countFollowed(node, -1)
	}
	options.Follow = options.Follow || r.serving.Err() != nil
	answer, err := i.backend.Logs.Open(ctx, i.key, options)
	if err != nil {
		return false, err
	}
	defer answer.Close()
	var body io.Reader = answer
	if options.Follow {
		keepProtecting := context.AfterFunc(r.serving, r.allowDelete)
		defer keepProtecting()
		body = untilBusy{answer, func() bool { return r.shouldPoll(ctx, container.Name) && keepProtecting() }}
	}
	err = r.lines.read(body, func() bool {
		done = container.State.Terminated != nil || (options.Follow && i.podEnded.Err() != nil)
		return done
	})
	if err == nil {
		r.pace.caughtUp(began, r.gaps > gaps)
	}
	return done, err
}

// nodeTime returns a time that the node's clock has reached, going by the last line.
func (r *logReader) nodeTime() time.Time { return r.lines.position.Add(time.Since(r.lastRead)) }

// options asks for the lines that have not been taken yet, or in a flood for as many of them as would be kept.
func (r *logReader) options(container string, overlap time.Duration) *corev1.PodLogOptions {
	options := &corev1.PodLogOptions{Container: container, Timestamps: true}
	if !r.lines.position.IsZero() {
		options.SinceTime = &metav1.Time{Time: r.lines.position.Add(-overlap)}
	}
	if r.pace.flooding {
		tail := r.pace.tail(r.writer.Allowance(r.nodeTime()))
		if r.ending() {
			tail = max(tail, lastLines)
		}
		options.TailLines = &tail
	}
	return options
}

// shouldPoll reports whether to hang up on a log that is being followed.
func (r *logReader) shouldPoll(ctx context.Context, container string) bool {
	if !r.pace.busy() || r.ending() {
		return false
	}
	if r.pace.mayRotate() && !r.pace.rotatesEarly && time.Since(r.lastCheck) >= rotationPeriod {
		r.findFileStart(ctx, container)
		r.lastCheck = time.Now()
	}
	return r.pace.polls()
}

// findFileStart asks for the time of the first line that the node serves, which changes when the log is rotated.
// If that fails, the log is only followed for longer.
func (r *logReader) findFileStart(ctx context.Context, container string) {
	ctx, cancel := context.WithTimeout(ctx, rotationPeriod)
	defer cancel()
	const stampSize = 64
	options := &corev1.PodLogOptions{Container: container, Timestamps: true, LimitBytes: new(int64(stampSize))}
	answer, err := r.instance.backend.Logs.Open(ctx, r.instance.key, options)
	if err != nil {
		return
	}
	defer answer.Close()
	start, _ := io.ReadAll(io.LimitReader(answer, stampSize+1)) // to its end, so that the connection is used again
	if at, _, ok := cutStamp(start); ok {
		r.pace.fileStart = at
	}
}

// untilBusy is a followed log that ends with errBusy as soon as busy reports true.
type untilBusy struct {
	log  io.Reader
	busy func() bool
}

func (u untilBusy) Read(p []byte) (int, error) {
	if u.busy() {
		return 0, errBusy
	}
	return u.log.Read(p)
}

// runtimeStatus returns the status of the runtime's container, and the address of its node. Both are zero until the
// pod's status has them.
func runtimeStatus(pod *corev1.Pod) (status corev1.ContainerStatus, node string) {
	if pod != nil {
		for _, c := range pod.Status.ContainerStatuses {
			if c.Name != agentContainer {
				return c, pod.Status.HostIP
			}
		}
	}
	return status, ""
}

// countFollowed adds change to the number of logs that are followed on a node. It reports false, and changes nothing,
// if that would exceed followedPerNode.
func (b *Backend) countFollowed(node string, change int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.followed[node]+change > followedPerNode {
		return false
	}
	b.followed[node] += change
	if b.followed[node] == 0 {
		delete(b.followed, node)
	}
	return true
}
