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
	// These limit the bytes that may wait for storage. Once half of totalBuffer is used, a tenant's limit drops from
	// tenantBuffer to smallBuffer, so that a few tenants cannot fill the buffer for all the others.
	tenantBuffer, smallBuffer, totalBuffer = 4 << 20, 64 << 10, 64 << 20
)

// batch is consecutive lines of one Writer, which are stored as one message.
type batch struct {
	writer *Writer
	body   []byte
}

// outbox holds one tenant's lines until they are stored. It has a goroutine only while there are any.
type outbox struct {
	store   *Store
	limiter *rate.Limiter
	// users counts the open Writers and the sending goroutine. Store.mu guards it.
	users int
	// sender is used only by the sending goroutine.
	sender sender
	// made and stored count the batches that have been created and stored, so that a reader can wait for them.
	made, stored atomic.Int64

	// mu guards the fields below, and the state of the outbox's Writers. Lock order: outbox.mu, then Store.mu.
	mu       sync.Mutex
	queue    []*batch
	buffered int
	sending  bool
}

// acquire returns the tenant's outbox, which it creates if needed. The caller must release it.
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
	o.users--
	if o.users == 0 {
		delete(o.store.outboxes, o.sender.tenant)
	}
}

// hasCapacityLocked reports whether the buffer can take another line of the tenant's output.
func (o *outbox) hasCapacityLocked() bool {
	total := o.store.buffered.Load()
	return total < totalBuffer/2 && o.buffered < tenantBuffer || total < totalBuffer && o.buffered < smallBuffer
}

// hasReserveLocked is hasCapacityLocked with somewhat higher limits, for Tenon's own notes.
func (o *outbox) hasReserveLocked() bool {
	return o.store.buffered.Load() < totalBuffer+tenantBuffer && o.buffered < tenantBuffer+2*smallBuffer
}

func (o *outbox) growLocked(bytes int) {
	o.buffered += bytes
	o.store.buffered.Add(int64(bytes))
}

// newBatchLocked queues an empty batch, and starts the sending goroutine unless that is running.
func (o *outbox) newBatchLocked(w *Writer) *batch {
	b := &batch{writer: w}
	o.queue = append(o.queue, b)
	o.made.Add(1)
	o.growLocked(messageOverhead)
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

// send stores the queued batches in order, and returns when there are no more.
func (o *outbox) send() {
	defer o.release()
	sendCtx := o.store.sendCtx
	for {
		lifecycle.Sleep(sendCtx, linger)
		batches := o.take()
		if len(batches) == 0 {
			return
		}
		for i, b := range batches {
			m := newMessage(b.writer.source, b.body)
			o.store.retry(sendCtx, func() error { return o.sender.send(sendCtx, m) })
			batches[i] = nil
			o.stored.Add(1)
			o.mu.Lock()
			o.growLocked(-len(b.body) - messageOverhead)
			o.mu.Unlock()
		}
		o.store.retention.stored(o.sender.tenant)
	}
}

// take empties the queue. Lines that are written afterwards start new batches.
func (o *outbox) take() []*batch {
	o.mu.Lock()
	defer o.mu.Unlock()
	batches := o.queue
	for _, b := range batches {
		b.writer.open = nil
	}
	o.queue = nil
	o.sending = len(batches) > 0
	return batches
}
