package e2e

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

// concurrently makes n calls at the same time.
func concurrently(n int, call func() answer) []answer {
	answers := make([]answer, n)
	var wg sync.WaitGroup
	for i := range answers {
		wg.Go(func() { answers[i] = call() })
	}
	wg.Wait()
	return answers
}

// countBodies checks that all answers are 200, and counts them by body.
func countBodies(t *testing.T, answers []answer) map[string]int {
	t.Helper()
	counts := map[string]int{}
	for _, a := range answers {
		counts[a.want(t, 200).body]++
	}
	return counts
}

// countStatuses counts answers by status, in the form [200:3 404:1].
func countStatuses(answers []answer) string {
	counts := map[int]int{}
	for _, a := range answers {
		counts[a.status]++
	}
	return strings.TrimPrefix(fmt.Sprint(counts), "map")
}

// load is a set of goroutines that repeat a call until they are stopped.
type load struct {
	calls   atomic.Int64
	done    atomic.Bool
	callers sync.WaitGroup
	mu      sync.Mutex // guards answers
	answers []answer
}

// startLoad starts callers, and returns once they have made 20 calls.
func startLoad(t *testing.T, callers int, call func() answer) *load {
	t.Helper()
	l := &load{}
	l.start(t, callers, call)
	l.awaitMore(t, 20)
	return l
}

func (l *load) start(t *testing.T, callers int, call func() answer) {
	// A caller could otherwise take up an earlier test's idle connection just as a router that shuts down closes it.
	httpClient.CloseIdleConnections()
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

// awaitMore waits for n further calls.
func (l *load) awaitMore(t *testing.T, n int64) {
	t.Helper()
	want := l.calls.Load() + n
	testenv.Eventually(t, func() error { return same("enough calls", l.calls.Load() >= want, true) })
}

// bodies returns how many different bodies the answers have had so far.
func (l *load) bodies() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	seen := map[string]bool{}
	for _, a := range l.answers {
		seen[a.body] = true
	}
	return len(seen)
}

// stop waits for 20 further calls, stops the callers, and returns all answers.
func (l *load) stop(t *testing.T) []answer {
	t.Helper()
	l.awaitMore(t, 20)
	return l.end()
}

// end stops the callers at once, and returns all answers.
func (l *load) end() []answer {
	l.done.Store(true)
	l.callers.Wait()
	return l.answers
}
