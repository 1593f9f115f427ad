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
	// EssentialRoom is the free space that a write which revokes, suspends or deletes is given. It holds two
	// segments of etcd's log, and what JetStream needs to start.
	EssentialRoom = 6 << 20
	// refillPause leaves released space to the writes that it was released for.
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

// Reserve is a file that holds disk space, which no other program can then take. It is given up a little at a time,
// so that a program which fills the disk as fast as it is freed does not get it all at once.
type Reserve struct {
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

// Close leaves the file to whoever clears its directory.
func (r *Reserve) Close() error { return r.file.Close() }

// Run takes back what was given up, until ctx ends.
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
	more := min(reserveSize-r.size, free-2*EssentialRoom)
	if more <= 0 {
		return
	}
	if allocate(r.file, r.size, more) == nil {
		r.size += more
	} else {
		_ = r.file.Truncate(r.size) // the next refill tries again
	}
}

// MakeRoom sees to it that dir's disk has [EssentialRoom] free. A nil Reserve only checks.
func (r *Reserve) MakeRoom(dir string) error {
	if r == nil {
		return CheckRoom(dir, EssentialRoom)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for {
		err := CheckRoom(dir, EssentialRoom)
		if err == nil || r.size == 0 {
			return err
		}
		smaller := max(r.size-EssentialRoom/2, 0)
		// Some file systems show space as free only once the change is on the disk.
		if r.file.Truncate(smaller) != nil {
			return err
		}
		_ = r.file.Sync()
		r.size, r.lastUsed = smaller, time.Now()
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
