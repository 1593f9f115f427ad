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

// batch is a message that waits in an outbox.
type batch struct {
	Message
	// writer adds lines to the message until it is sent. It is nil for a message of another process.
	writer *Writer
	// sent is closed once a message of another process has been sent.
	sent chan struct{}
}

// outbox holds one tenant's lines until they are stored. It has a goroutine only while there are any.
type outbox struct {
	buffer  *Buffer
	tenant  types.UID
	limiter *rate.Limiter
	// users counts the open Writers and the sending goroutine. Buffer.mu guards it.
	users int
	// send is used only by the sending goroutine.
	send Send
	// made and stored count the batches that have been created and stored, so that a reader can wait for them.
	made, stored atomic.Int64

	// mu guards the fields below, and the state of the outbox's Writers. Lock order: outbox.mu, then Buffer.mu.
	mu       sync.Mutex
	queue    []*batch
	buffered int
	sending  bool
}

// acquire returns the tenant's outbox, which it creates if needed. The caller must release it.
func (b *Buffer) acquire(tenant types.UID) *outbox {
	b.mu.Lock()
	defer b.mu.Unlock()
	o := b.outboxes[tenant]
	if o == nil {
		o = &outbox{
			buffer: b, tenant: tenant, limiter: rate.NewLimiter(tenantRate, tenantBurst), send: b.senderFor(tenant),
		}
		b.outboxes[tenant] = o
	}
	o.users++
	return o
}

func (o *outbox) release() {
	o.buffer.mu.Lock()
	defer o.buffer.mu.Unlock()
	o.users--
	if o.users == 0 {
		delete(o.buffer.outboxes, o.tenant)
	}
}

// hasCapacityLocked reports whether the buffer can take another line of the tenant's output.
func (o *outbox) hasCapacityLocked() bool {
	total := o.buffer.buffered.Load()
	return total < totalBuffer/2 && o.buffered < tenantBuffer || total < totalBuffer && o.buffered < smallBuffer
}

// hasReserveLocked is hasCapacityLocked with somewhat higher limits, for Tenon's own notes.
func (o *outbox) hasReserveLocked() bool {
	return o.buffer.buffered.Load() < totalBuffer+tenantBuffer && o.buffered < tenantBuffer+2*smallBuffer
}

func (o *outbox) growLocked(bytes int) {
	o.buffered += bytes
	o.buffer.buffered.Add(int64(bytes))
}

// queueLocked queues a batch, and starts the sending goroutine unless that is running.
func (o *outbox) queueLocked(b *batch) {
	o.queue = append(o.queue, b)
	o.made.Add(1)
	o.growLocked(len(b.Body) + messageOverhead)
	if !o.sending {
		o.sending = true
		o.buffer.mu.Lock()
		defer o.buffer.mu.Unlock()
		if !o.buffer.closed {
			o.users++
			o.buffer.senders.Go(o.sendAll)
		}
	}
}

// sendAll sends the queued batches in order, and returns when there are no more.
func (o *outbox) sendAll() {
	defer o.release()
	ctx := o.buffer.sendCtx
	for {
		if o.gathers() {
			lifecycle.Sleep(ctx, linger)
		}
		batches := o.take()
		if len(batches) == 0 {
			return
		}
		for i, b := range batches {
			o.send(ctx, b.Message)
			batches[i] = nil
			o.stored.Add(1)
			o.mu.Lock()
			o.growLocked(-len(b.Body) - messageOverhead)
			o.mu.Unlock()
			if b.sent != nil {
				close(b.sent)
			}
		}
	}
}

// gathers reports whether the next batch can still gain lines.
func (o *outbox) gathers() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.queue) > 0 && o.queue[0].writer != nil
}

// take empties the queue. Lines that are written afterwards start new batches.
func (o *outbox) take() []*batch {
	o.mu.Lock()
	defer o.mu.Unlock()
	batches := o.queue
	for _, b := range batches {
		if b.writer != nil {
			b.writer.open = nil
		}
	}
	o.queue = nil
	o.sending = len(batches) > 0
	return batches
}
