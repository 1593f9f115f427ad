package router

import (
	"errors"
	"io"
	"sync/atomic"
)

// upload is a request's body on its way to a function. Another goroutine reads
// it, so what became of it is kept where the call can see.
type upload struct {
	body     io.Reader
	complete atomic.Bool
	failure  atomic.Pointer[error]
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.body.Read(p)
	if errors.Is(err, io.EOF) {
		u.complete.Store(true)
	} else if err != nil {
		u.failure.Store(new(errors.Join(errBadBody, err)))
	}
	return n, err
}

// err returns why the body could not be read, or nil. u may be nil.
func (u *upload) err() error {
	if u == nil || u.failure.Load() == nil {
		return nil
	}
	return *u.failure.Load()
}
