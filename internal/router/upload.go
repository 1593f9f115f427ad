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

// slowestUpload is in bytes a second.
const slowestUpload = 1 << 10

// upload is a request's body on its way to a function. Another goroutine reads
// it, so what became of it is kept where the call can see.
type upload struct {
	body     io.Reader
	control  *http.ResponseController
	complete atomic.Bool
	failure  atomic.Pointer[error]
	// waited is the time that its reads have taken.
	waited atomic.Int64

	// patience is how much longer the caller may be waited for. Each byte earns some back, up to most.
	patience, most time.Duration
	// mu guards the read deadline, which the upload leaves alone once it is released.
	mu       sync.Mutex
	released bool
}

func (u *upload) Read(p []byte) (int, error) {
	began := time.Now()
	u.setDeadline(began.Add(u.patience), false)
	n, err := u.body.Read(p)
	took := time.Since(began)
	u.waited.Add(int64(took))
	u.patience = min(u.patience-took+time.Duration(n)*time.Second/slowestUpload, u.most)
	switch {
	case errors.Is(err, io.EOF):
		u.release()
		u.complete.Store(true)
	case errors.Is(err, os.ErrDeadlineExceeded):
		u.failure.Store(&errSlowBody)
	case err != nil:
		u.failure.Store(new(errors.Join(errBadBody, err)))
	}
	return n, err
}

// release lets the caller take its time.
func (u *upload) release() { u.setDeadline(time.Time{}, true) }

func (u *upload) setDeadline(deadline time.Time, last bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.released {
		_ = u.control.SetReadDeadline(deadline)
		u.released = last
	}
}

// err returns why the body could not be read, or nil. u may be nil.
func (u *upload) err() error {
	if u == nil || u.failure.Load() == nil {
		return nil
	}
	return *u.failure.Load()
}
