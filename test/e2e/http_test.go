package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tenon-faas/tenon/internal/testenv"
)

var httpClient = &http.Client{
	Transport:     &http.Transport{MaxIdleConnsPerHost: 64, DisableCompression: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// answer has the status 0, and the error as its body, if there was no answer.
type answer struct {
	status int
	body   string
	header http.Header
}

// open sends a request. headers are names and values in turn.
func open(ctx context.Context, method, url string, body io.Reader, headers ...string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		return nil, err
	}
	for i := 0; i < len(headers); i += 2 {
		if headers[i] == "Host" {
			request.Host = headers[i+1]
		} else {
			request.Header.Add(headers[i], headers[i+1])
		}
	}
	return httpClient.Do(request)
}

func fetch(ctx context.Context, method, url string, body io.Reader, headers ...string) answer {
	response, err := open(ctx, method, url, body, headers...)
	if err != nil {
		return answer{body: err.Error()}
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		return answer{body: err.Error()}
	}
	return answer{response.StatusCode, string(data), response.Header}
}

// is returns an error unless a has the status, and each of the texts in its body.
func (a answer) is(status int, texts ...string) error {
	if a.status != status {
		return fmt.Errorf("got %d %.1500q, want %d %q", a.status, a.body, status, texts)
	}
	return lacks(a.body, texts...)
}

func (a answer) want(t *testing.T, status int, texts ...string) answer {
	t.Helper()
	testenv.Must(t, a.is(status, texts...))
	return a
}

func (a answer) decode(t *testing.T, into any) {
	t.Helper()
	testenv.Must(t, json.Unmarshal([]byte(a.want(t, 200).body), into))
}

func lacks(text string, wanted ...string) error {
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			return fmt.Errorf("%q is not in:\n%s", want, tail(text))
		}
	}
	return nil
}

func contains(t *testing.T, text string, wanted ...string) {
	t.Helper()
	if err := lacks(text, wanted...); err != nil {
		t.Error(err)
	}
}

func omits(t *testing.T, text string, unwanted ...string) {
	t.Helper()
	for _, part := range unwanted {
		if strings.Contains(text, part) {
			t.Errorf("%q must not be in:\n%s", part, tail(text))
		}
	}
}

func same[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s = %v, want %v", what, got, want)
	}
	return nil
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if err := same(what, got, want); err != nil {
		t.Error(err)
	}
}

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
