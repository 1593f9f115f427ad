package pod

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/record/logs"
	"github.com/tenon-faas/tenon/test/testenv"
)

// kubelet keeps one container's log as a kubelet does, and answers requests for it with the same options.
type kubelet struct {
	maxSize int

	mu      sync.Mutex
	changed *sync.Cond
	// lines holds every line printed, and those from file on are in the current file, which has size bytes.
	lines      []printedLine
	file, size int
	rotations  int
	// ended is set when the container has ended, and removed when its pod is gone.
	ended, removed bool
	// followed and polled count the lines that were sent in either way.
	followed, polled int
}

type printedLine struct {
	at   time.Time
	text string
}

func (k *kubelet) change(do func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	do()
	k.changed.Broadcast()
}

// rotate checks the file's size every ten seconds.
func (k *kubelet) rotate(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(10*time.Second + time.Millisecond):
		}
		k.change(func() {
			if k.size >= k.maxSize {
				k.file, k.size = len(k.lines), 0
				k.rotations++
			}
		})
	}
}

func (k *kubelet) open(_ context.Context, _ types.NamespacedName, o *corev1.PodLogOptions) (io.ReadCloser, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.removed {
		return nil, apierrors.NewNotFound(corev1.Resource("pods"), "pod")
	}
	s := &logStream{kubelet: k, next: k.file, follow: o.Follow}
	if o.TailLines != nil {
		s.next = max(s.next, len(k.lines)-int(*o.TailLines))
	}
	if o.SinceTime != nil {
		s.since = o.SinceTime.Truncate(time.Second)
	}
	if o.LimitBytes != nil {
		return io.NopCloser(io.LimitReader(s, *o.LimitBytes)), nil
	}
	return io.NopCloser(s), nil
}

// logStream is one response of a kubelet.
type logStream struct {
	*kubelet
	next   int
	since  time.Time
	follow bool
	unread []byte
}

func (s *logStream) Read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.unread) == 0 {
		switch {
		case s.next < len(s.lines):
			s.send(s.lines[s.next])
			s.next++
		case !s.follow || s.ended:
			return 0, io.EOF
		default:
			s.changed.Wait()
		}
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

func (s *logStream) send(line printedLine) {
	if line.at.Before(s.since) {
		return
	}
	s.unread = fmt.Appendf(nil, "%s %s\n", line.at.Format(time.RFC3339Nano), line.text)
	if s.follow {
		s.followed++
	} else {
		s.polled++
	}
}

// keptLines has an instance's rate limit, and remembers what it keeps.
type keptLines struct {
	mu           sync.Mutex
	limiter      *rate.Limiter
	texts, notes []string
}

const keptRate, keptBurst = 512 << 10, 4 << 20

func (k *keptLines) Add(at time.Time, _, _ string, text []byte) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	kept := k.limiter.AllowN(at, len(text)+logs.LineOverhead)
	if kept {
		k.texts = append(k.texts, string(text))
	}
	return kept
}

func (k *keptLines) Note(text string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.notes = append(k.notes, text)
}

func (k *keptLines) Allowance(at time.Time) int { return int(k.limiter.TokensAt(at)) }

// busyPod is a pod whose log is being read. It belongs in a synctest bubble.
type busyPod struct {
	t    *testing.T
	node *kubelet
	kept *keptLines
	log  *podLog
	// copied is closed when the reader has returned.
	copied chan struct{}
}

// newBusyPod starts to read a log. before, if set, prepares the pod and the reader.
func newBusyPod(t *testing.T, maxSize int, before func(*busyPod, *logReader)) *busyPod {
	node := &kubelet{maxSize: maxSize}
	node.changed = sync.NewCond(&node.mu)
	go node.rotate(t.Context())
	options := Options{Log: slog.New(slog.DiscardHandler), Logs: Logs{Open: node.open}}
	i := newInstance(&Backend{Options: options, life: t.Context(), followed: map[string]int{}}, types.NamespacedName{})
	i.pod = &corev1.Pod{Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{Name: "runtime"}}}}
	p := &busyPod{
		t: t, node: node, kept: &keptLines{limiter: rate.NewLimiter(keptRate, keptBurst)},
		log: newPodLog(i, "f"), copied: make(chan struct{}),
	}
	reader := newLogReader(p.log, p.kept, traits{})
	if before != nil {
		before(p, reader)
	}
	go func() {
		defer close(p.copied)
		reader.copy(t.Context())
	}()
	t.Cleanup(p.end)
	return p
}

// busyLine is the length of a printed line.
const busyLine = 800

// print prints numbered lines at a steady rate, which must be a multiple of 100 a second.
func (p *busyPod) print(perSecond int, duration time.Duration) {
	for end := time.Now().Add(duration); time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
		p.printNow(perSecond / 100)
	}
}

func (p *busyPod) printNow(lines int) {
	p.node.change(func() {
		for range lines {
			text := fmt.Sprintf("%08d", len(p.node.lines)) + strings.Repeat(".", busyLine-8)
			p.node.lines = append(p.node.lines, printedLine{time.Now(), text})
			p.node.size += busyLine + filePrefix
		}
	})
	synctest.Wait()
}

// end ends the container, and waits for the reader. After that the test may read the pod's fields.
func (p *busyPod) end() {
	p.log.instance.setPodEnded()
	p.node.change(func() { p.node.ended = true })
	<-p.copied
}

// lastIsKept reports whether the last line printed has arrived.
func (p *busyPod) lastIsKept() bool {
	p.kept.mu.Lock()
	defer p.kept.mu.Unlock()
	return p.kept.texts[len(p.kept.texts)-1] == p.node.lines[len(p.node.lines)-1].text
}

// wantAllKept checks that each line from the given one on was kept once, in order, and that nothing was noted.
func (p *busyPod) wantAllKept(from int) {
	p.t.Helper()
	same := func(text string, line printedLine) bool { return text == line.text }
	if !slices.EqualFunc(p.kept.texts, p.node.lines[from:], same) || len(p.kept.notes) > 0 {
		p.t.Errorf("kept %d of %d lines, with the notes %q", len(p.kept.texts), len(p.node.lines)-from, p.kept.notes)
	}
}

func TestABusyLogIsMostlyPolledAndLosesNoLineToRotation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newBusyPod(t, rotationSize, nil)
		p.print(500, 70*time.Second)
		p.end()
		p.wantAllKept(0)
		printed, node := len(p.node.lines), p.node
		if node.rotations < 2 || node.followed > printed/3 || node.followed+node.polled > printed*5/4 {
			t.Errorf("for %d lines and %d rotations, %d were followed and %d polled",
				printed, node.rotations, node.followed, node.polled)
		}
	})
}

func TestANewLeaderFollowsABusyLogUntilItKnowsTheFilesSize(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const stored = 11_000
		p := newBusyPod(t, rotationSize, func(p *busyPod, reader *logReader) {
			p.print(500, 24*time.Second)
			reader.resumeAfter(p.node.lines[stored-1].at.Add(time.Microsecond))
		})
		p.print(500, 15*time.Second)
		p.end()
		p.wantAllKept(stored)
		if p.node.rotations != 1 || p.node.polled < 3000 {
			t.Errorf("%d lines were polled after %d rotations", p.node.polled, p.node.rotations)
		}
	})
}

func TestAQuietLogsLinesArriveAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newBusyPod(t, rotationSize, nil)
		for _, step := range []struct {
			after string
			do    func()
		}{
			{"the start", func() {}},
			{"a steady trickle", func() { p.print(200, 2*time.Second) }},
			{"many lines at once", func() { p.printNow(2000); time.Sleep(time.Second) }},
			{"a busy time", func() { p.print(500, 3*time.Second); time.Sleep(1200 * time.Millisecond) }},
		} {
			step.do()
			p.printNow(1)
			testenv.Equal(t, "a line after "+step.after+" has arrived", p.lastIsKept(), true)
		}
		p.end()
		p.wantAllKept(0)
	})
}

func TestAPolledLogIsFollowedAsSoonAsItsPodIsToEnd(t *testing.T) {
	for name, begin := range map[string]func(*podLog){
		"stopped": func(l *podLog) { l.prepareDelete() },
		"deleted": func(l *podLog) { l.instance.setPodEnded() },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := newBusyPod(t, rotationSize, nil)
				p.print(500, 2500*time.Millisecond)
				testenv.Equal(t, "the log is followed", p.lastIsKept(), false)
				begin(p.log)
				synctest.Wait()
				p.node.change(func() { p.node.removed = true })
				p.print(500, 2*time.Second)
				p.end()
				p.wantAllKept(0)
			})
		})
	}
}

func TestOfAFloodOnlyWhatIsKeptIsFetched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const seconds = 17
		p := newBusyPod(t, rotationSize, nil)
		p.print(3000, seconds*time.Second)
		time.Sleep(3 * time.Second)
		testenv.Equal(t, "the flood's last line has arrived", p.lastIsKept(), true)
		p.printNow(1)
		testenv.Equal(t, "a later line has arrived at once", p.lastIsKept(), true)
		p.end()
		kept, fetched := len(p.kept.texts), p.node.followed+p.node.polled
		allowed := (keptBurst + seconds*keptRate) / (busyLine + logs.LineOverhead)
		if kept < allowed*9/10 || fetched > kept*14/10 {
			t.Errorf("the limits allow %d lines; %d were kept, and %d fetched", allowed, kept, fetched)
		}
		testenv.Equal(t, "the notes", strings.Join(slices.Compact(p.kept.notes), "|"), floodNote)
	})
}

func TestALogThatIsRotatedEarlyIsFollowedFromThenOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newBusyPod(t, 1<<20, nil)
		p.print(500, 35*time.Second)
		p.end()
		testenv.Equal(t, "the notes", strings.Join(p.kept.notes, "|"), rotationNote)
		if lost := len(p.node.lines) - len(p.kept.texts); lost > 500 {
			t.Errorf("%d rotations lost %d lines, more than those of a second", p.node.rotations, lost)
		}
	})
}

func TestALogSaysSoIfItsPodIsRemovedBetweenPolls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newBusyPod(t, rotationSize, nil)
		p.print(500, 2500*time.Millisecond)
		p.node.change(func() { p.node.removed = true })
		p.end()
		testenv.Equal(t, "the notes", strings.Join(p.kept.notes, "|"), vanishedNote)
	})
}
