package e2e

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

// atOnce makes n calls at the same time.
func atOnce(n int, call func() answer) []answer {
	answers := make([]answer, n)
	var wg sync.WaitGroup
	for i := range answers {
		wg.Go(func() { answers[i] = call() })
	}
	wg.Wait()
	return answers
}

// bodies counts the answers by body, once it has seen that all are 200.
func bodies(t *testing.T, answers []answer) map[string]int {
	t.Helper()
	counts := map[string]int{}
	for _, a := range answers {
		counts[a.want(t, 200).body]++
	}
	return counts
}

// statuses counts answers by their status.
func statuses(answers []answer) string {
	counts := map[int]int{}
	for _, a := range answers {
		counts[a.status]++
	}
	return strings.TrimPrefix(fmt.Sprint(counts), "map")
}

// load keeps callers busy until it is stopped.
type load struct {
	calls   atomic.Int64
	done    atomic.Bool
	callers sync.WaitGroup
	mu      sync.Mutex
	answers []answer
}

func startLoad(t *testing.T, callers int, call func() answer) *load {
	t.Helper()
	l := &load{}
	l.start(t, callers, call)
	l.more(t, 20)
	return l
}

func (l *load) start(t *testing.T, callers int, call func() answer) {
	for range callers {
		l.callers.Go(func() {
			for !l.done.Load() && t.Context().Err() == nil {
				a := call()
				l.mu.Lock()
				l.answers = append(l.answers, answer{status: a.status, body: a.body})
				l.mu.Unlock()
				l.calls.Add(1)
			}
		})
	}
}

// more waits for n further calls.
func (l *load) more(t *testing.T, n int64) {
	t.Helper()
	want := l.calls.Load() + n
	testenv.Eventually(t, func() error { return same("enough calls", l.calls.Load() >= want, true) })
}

func (l *load) stop(t *testing.T) []answer {
	t.Helper()
	l.more(t, 20)
	return l.end()
}

func (l *load) end() []answer {
	l.done.Store(true)
	l.callers.Wait()
	return l.answers
}
