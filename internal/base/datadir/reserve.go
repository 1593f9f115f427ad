package datadir

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"time"
)

const (
	reserveSize = 64 << 20
	// EssentialSpace is the free space that is made for an essential write: one that revokes, suspends or deletes. It
	// holds two segments of etcd's log, and what JetStream needs to start.
	EssentialSpace = 6 << 20
	// refillPause is how long the reserve waits before it takes released space back, so that the writes that the space
	// was released for can use it.
	refillPause = 2 * time.Second
)

type reserveKey struct{}

// WithReserve marks the writes of a request that must work on a full disk: one that revokes, suspends, deletes or
// signs in or out. The streams and the built-in Kubernetes API honour the mark.
func WithReserve(ctx context.Context) context.Context {
	return context.WithValue(ctx, reserveKey{}, true)
}

// MayUseReserve reports whether ctx comes from [WithReserve].
func MayUseReserve(ctx context.Context) bool { return ctx.Value(reserveKey{}) != nil }

// Reserve is a file that holds disk space for essential writes, so that no other program can take it. The space is
// released a little at a time, so that a program which fills the disk as fast as it is freed does not get it all at
// once.
type Reserve struct {
	// mu guards the fields below, and the file's size.
	mu       sync.Mutex
	file     *os.File
	size     int64
	lastUsed time.Time
}

// OpenReserve takes as much of the reserve as dir's disk can spare. [Reserve.Run] takes the rest when it can.
func OpenReserve(dir string) (*Reserve, error) {
	file, err := os.OpenFile(filepath.Join(dir, "reserve"), os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	r := &Reserve{file: file}
	r.refill()
	return r, nil
}

// Close closes the file. It stays until its directory is cleared.
func (r *Reserve) Close() error { return r.file.Close() }

// Run takes back the space that was released, until ctx ends.
func (r *Reserve) Run(ctx context.Context) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			r.refill()
		}
	}
}

func (r *Reserve) refill() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.size == reserveSize || time.Since(r.lastUsed) < refillPause {
		return
	}
	free, _, _ := space(r.file.Name())
	more := min(reserveSize-r.size, free-2*EssentialSpace)
	if more <= 0 {
		return
	}
	if allocate(r.file, r.size, more) == nil {
		r.size += more
	} else {
		_ = r.file.Truncate(r.size) // the next refill tries again
	}
}

// EnsureFree releases space until dir's disk has [EssentialSpace] free, and fails if the reserve runs out first. A nil
// Reserve only checks.
func (r *Reserve) EnsureFree(dir string) error {
	if r == nil {
		return CheckFree(dir, EssentialSpace)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for {
		err := CheckFree(dir, EssentialSpace)
		if err == nil || r.size == 0 {
			return err
		}
		smaller := max(r.size-EssentialSpace/2, 0)
		// Some file systems show space as free only once the change is on the disk.
		if r.file.Truncate(smaller) != nil {
			return err
		}
		_ = r.file.Sync()
		r.size = smaller
		r.lastUsed = time.Now()
	}
}

// writeZeros takes space on a file system that has no quicker way.
func writeZeros(file *os.File, offset, size int64) error {
	block := make([]byte, 1<<20)
	for end := offset + size; offset < end; offset += int64(len(block)) {
		if _, err := file.WriteAt(block[:min(int64(len(block)), end-offset)], offset); err != nil {
			return err
		}
	}
	return nil
}
