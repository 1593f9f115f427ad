package logs

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Message is consecutive lines of one instance. Its ID is the same in every attempt, so that it is stored only once.
type Message struct {
	Source Source
	ID     string
	Body   []byte
	// Again is set if another process may have stored the message already.
	Again bool `json:",omitempty"`
}

// Send passes on one tenant's messages, and is given one at a time. It returns when the message is stored, or ctx has
// ended.
type Send func(ctx context.Context, m Message)

// Buffer takes what instances print, holds each to its rate, and keeps the lines until they have been sent. A [Store]
// has one. A process that cannot reach the stream has one of its own, whose messages go to [Store.Put].
type Buffer struct {
	senderFor func(tenant types.UID) Send
	// sendCtx ends when the sending goroutines must give up.
	sendCtx    context.Context
	cancelSend context.CancelFunc
	senders    sync.WaitGroup
	// buffered is the bytes in all outboxes.
	buffered atomic.Int64

	// mu guards the fields below, and outbox.users. Lock order: outbox.mu, then Buffer.mu.
	mu sync.Mutex
	// outboxes has the tenants that have a Writer, or lines that are not yet stored.
	outboxes map[types.UID]*outbox
	closed   bool
}

// NewBuffer returns a buffer that calls senderFor when a tenant that has no Writer and no lines gets a Writer.
func NewBuffer(senderFor func(tenant types.UID) Send) *Buffer {
	b := &Buffer{senderFor: senderFor, outboxes: map[types.UID]*outbox{}}
	b.sendCtx, b.cancelSend = context.WithCancel(context.Background())
	return b
}

// Close returns when the lines that are buffered have been sent, or after timeout. Later lines are lost.
func (b *Buffer) Close(timeout time.Duration) {
	b.mu.Lock()
	b.closed = true
	b.mu.Unlock()
	defer b.cancelSend()
	defer time.AfterFunc(timeout, b.cancelSend).Stop()
	b.senders.Wait()
}
