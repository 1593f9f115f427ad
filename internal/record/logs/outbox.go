package logs

import (
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

const (
	// linger is how long lines gather before they are sent.
	linger = 20 * time.Millisecond
	// maxBatch is the size at which a message takes no more lines.
	maxBatch = 64 << 10
	// How many bytes may wait for storage. Once half of totalBuffer is taken, a
	// tenant gets only smallBuffer, so that a few cannot leave the others none.
	tenantBuffer, smallBuffer, totalBuffer = 4 << 20, 64 << 10, 64 << 20
)

// batch becomes one message.
type batch struct {
	writer *Writer
	body   []byte
}

// outbox holds one tenant's lines until they are stored. It has a goroutine only while there are any.
type outbox struct {
	store   *Store
	limiter *rate.Limiter
	// users counts the writers and the goroutine, under the store's lock.
	users int
	// sender is the goroutine's.
	sender sender
	// made and stored count the batches.
	made, stored atomic.Int64

	mu       sync.Mutex
	queue    []*batch
	buffered int
	sending  bool
}

func (s *Store) acquire(tenant types.UID) *outbox {
	s.mu.Lock()
	defer s.mu.Unlock()
	o := s.outboxes[tenant]
	if o == nil {
		o = &outbox{
			store: s, limiter: rate.NewLimiter(tenantRate, tenantBurst),
			sender: sender{stream: s.stream, tenant: tenant, share: s.settings.PerTenant},
		}
		s.outboxes[tenant] = o
	}
	o.users++
	return o
}

func (o *outbox) release() {
	o.store.mu.Lock()
	defer o.store.mu.Unlock()
	if o.users--; o.users == 0 {
		delete(o.store.outboxes, o.sender.tenant)
	}
}

// The next four are called with the lock.

func (o *outbox) hasRoom() bool {
	total := o.store.buffered.Load()
	return total < totalBuffer/2 && o.buffered < tenantBuffer || total < totalBuffer && o.buffered < smallBuffer
}

func (o *outbox) hasReserve() bool {
	return o.store.buffered.Load() < totalBuffer+tenantBuffer && o.buffered < tenantBuffer+2*smallBuffer
}

func (o *outbox) grow(bytes int) {
	o.buffered += bytes
	o.store.buffered.Add(int64(bytes))
}

func (o *outbox) newBatch(w *Writer) *batch {
	b := &batch{writer: w}
	o.queue = append(o.queue, b)
	o.made.Add(1)
	o.grow(messageOverhead)
	if !o.sending {
		o.sending = true
		o.store.mu.Lock()
		defer o.store.mu.Unlock()
		if !o.store.closed {
			o.users++
			o.store.senders.Go(o.send)
		}
	}
	return b
}

func (o *outbox) send() {
	defer o.release()
	life := o.store.life
	for {
		lifecycle.Sleep(life, linger)
		batches := o.take()
		if len(batches) == 0 {
			return
		}
		for i, b := range batches {
			m := newMessage(b.writer.source, b.body)
			o.store.insist(life, func() error { return o.sender.send(life, m) })
			batches[i] = nil
			o.stored.Add(1)
			o.mu.Lock()
			o.grow(-len(b.body) - messageOverhead)
			o.mu.Unlock()
		}
		o.store.retention.stored(o.sender.tenant)
	}
}

func (o *outbox) take() []*batch {
	o.mu.Lock()
	defer o.mu.Unlock()
	batches := o.queue
	for _, b := range batches {
		b.writer.open = nil
	}
	o.queue, o.sending = nil, len(batches) > 0
	return batches
}
