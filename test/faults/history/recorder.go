package history

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"
)

// Recorder lets many goroutines write one history.
type Recorder struct {
	start time.Time

	mu      sync.Mutex // guards history
	history History
}

// NewRecorder starts the clock.
func NewRecorder(seed uint64, replay string) *Recorder {
	return &Recorder{start: time.Now(), history: History{Seed: seed, Replay: replay}}
}

// Now returns the time since the start of the run. It is never zero.
func (r *Recorder) Now() Time { return max(1, time.Since(r.start)) }

// Since returns the span that ends now.
func (r *Recorder) Since(began Time) Span { return Span{began, r.Now()} }

// Write calls change with the history locked.
func (r *Recorder) Write(change func(*History)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.history)
}

// Check applies a rule to the history so far.
func (r *Recorder) Check(rule func(*History) error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return rule(&r.history)
}

// Save writes the history as JSON to a new temporary file, and returns the path.
func (r *Recorder) Save() (string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	file, err := os.CreateTemp("", fmt.Sprintf("tenon-faults-%d-*.json", r.history.Seed))
	if err != nil {
		return "", err
	}
	return file.Name(), errors.Join(json.NewEncoder(file).Encode(r.history), file.Close())
}
