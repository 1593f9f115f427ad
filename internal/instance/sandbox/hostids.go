package sandbox

import (
	"errors"
	"math/rand/v2"
	"sync"
)

// Under root, each sandbox is a host user of its own, because the kernel has limits for each user. A runner takes the
// first of these ranges that works.
const (
	// firstHighID is above what systems and container tools hand out.
	firstHighID, highIDs = 2_100_000_000, 1 << 25
	// firstLowID is within the 65,536 IDs of a pod with a user namespace, and above the users of its image.
	firstLowID, lowIDs = 10_000, 50_000
	// nobody is the one user of all sandboxes where no range works.
	nobody = 65534
)

// hostIDs hands out the IDs of a range in turn. Those of a range of one are shared.
type hostIDs struct {
	first, count int

	// mu guards the fields below.
	mu    sync.Mutex
	next  int
	taken map[int]bool
}

// newHostIDs begins anywhere in the range, since other runners on the machine use the same.
func newHostIDs(first, count int) *hostIDs {
	return &hostIDs{first: first, count: count, next: rand.N(count), taken: map[int]bool{}}
}

func (h *hostIDs) shared() bool { return h.count == 1 }

func (h *hostIDs) take() (id int, release func(), err error) {
	if h.shared() {
		return h.first, func() {}, nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.taken) == h.count {
		return 0, nil, errors.New("every user ID for sandboxes is in use")
	}
	for id == 0 || h.taken[id] {
		id = h.first + h.next
		h.next = (h.next + 1) % h.count
	}
	h.taken[id] = true
	return id, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.taken, id)
	}, nil
}
