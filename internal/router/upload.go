package router

import (
	"errors"
	"io"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// minUploadRate is the slowest that a caller may send a body, in bytes a second.
const minUploadRate = 1 << 10

// upload is a request's body that streams to a function. It ends the read if the caller sends too slowly. Another
// goroutine than the call's reads it, so the fields that the call looks at are atomic.
type upload struct {
	body    io.Reader
	control *http.ResponseController
	// timeLeft is how much longer reads may wait for the caller. Each byte earns some time back, up to timeout.
	timeLeft, timeout time.Duration

	// complete is set once the body has been read to its end.
	complete atomic.Bool
	failure  atomic.Pointer[error]
	// waited is the time that all reads have taken, in nanoseconds.
	waited atomic.Int64

	// mu guards deadlineCleared and the connection's read deadline.
	mu sync.Mutex
	// deadlineCleared is set once the upload may no longer set that deadline.
	deadlineCleared bool
}

func newUpload(body io.Reader, control *http.ResponseController, timeout time.Duration) *upload {
	return &upload{body: body, control: control, timeLeft: timeout, timeout: timeout}
}

func (u *upload) Read(p []byte) (int, error) {
	began := time.Now()
	u.setDeadline(began.Add(u.timeLeft), false)
	n, err := u.body.Read(p)
	took := time.Since(began)
	u.waited.Add(int64(took))
	earned := time.Duration(n) * time.Second / minUploadRate
	u.timeLeft = min(u.timeLeft-took+earned, u.timeout)
	switch {
	case errors.Is(err, io.EOF):
		u.clearDeadline()
		u.complete.Store(true)
	case errors.Is(err, os.ErrDeadlineExceeded):
		u.failure.Store(&errSlowBody)
	case err != nil:
		u.failure.Store(new(errors.Join(errBadBody, err)))
	}
	return n, err
}

// clearDeadline lets the caller send as slowly as it likes from now on.
func (u *upload) clearDeadline() { u.setDeadline(time.Time{}, true) }

func (u *upload) setDeadline(deadline time.Time, final bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.deadlineCleared {
		_ = u.control.SetReadDeadline(deadline)
		u.deadlineCleared = final
	}
}

// err returns why the body could not be read, or nil. u may be nil.
func (u *upload) err() error {
	if u == nil || u.failure.Load() == nil {
		return nil
	}
	return *u.failure.Load()
}
