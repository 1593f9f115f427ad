package host

import (
	"context"
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
	"github.com/tenon-faas/tenon/internal/record/logs"
)

// emptyPeriod is how often a worker that stops looks whether its last records have been stored.
const emptyPeriod = 10 * time.Millisecond

// recordOutbox holds records until the controller has stored them. Each tenant has at most one message of lines in it,
// and one sum of CPU time for each function. Only a controller can add a tenant or a function, so the outbox does not
// grow while there is none.
type recordOutbox struct {
	// mu guards the fields below.
	mu     sync.Mutex
	number uint64
	// unsent and cpu wait for a request, and unconfirmed for the request's confirmation.
	unsent      []*outgoing
	cpu         map[wire.Owner]map[string]time.Duration
	unconfirmed map[uint64]*outgoing
	// unconfirmedCPU counts the records of CPU time among those. No more is sent until it is 0, so that little is lost
	// to a controller that has died in silence.
	unconfirmedCPU int
	// reader is the latest request, or nil before the first.
	reader *recordReader
}

type outgoing struct {
	wire.Record
	// stored is closed by the confirmation.
	stored chan struct{}
}

// recordReader is one request for the records.
type recordReader struct {
	wake chan struct{}
	end  context.CancelFunc
}

func newRecordOutbox() *recordOutbox {
	return &recordOutbox{cpu: map[wire.Owner]map[string]time.Duration{}, unconfirmed: map[uint64]*outgoing{}}
}

// sendLines returns when a controller has stored the message, or ctx has ended.
func (o *recordOutbox) sendLines(ctx context.Context, owner wire.Owner, m logs.Message) {
	o.mu.Lock()
	queued := o.queueLocked(wire.Record{Owner: owner, Lines: &m})
	o.wakeLocked()
	o.mu.Unlock()
	select {
	case <-queued.stored:
	case <-ctx.Done():
	}
}

func (o *recordOutbox) addCPU(owner wire.Owner, function string, used time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.cpu[owner] == nil {
		o.cpu[owner] = map[string]time.Duration{}
	}
	o.cpu[owner][function] += used
	o.wakeLocked()
}

func (o *recordOutbox) queueLocked(record wire.Record) *outgoing {
	o.number++
	record.Number = o.number
	queued := &outgoing{Record: record, stored: make(chan struct{})}
	o.unsent = append(o.unsent, queued)
	return queued
}

func (o *recordOutbox) wakeLocked() {
	if o.reader != nil {
		lifecycle.Notify(o.reader.wake)
	}
}

// ServeHTTP answers [wire.Records].
func (o *recordOutbox) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, end := context.WithCancel(r.Context())
	defer end()
	reader := o.replaceReader(end)
	go func() { // until the handler returns, which closes the body
		defer end()
		confirmations := json.NewDecoder(r.Body)
		for number := uint64(0); confirmations.Decode(&number) == nil; {
			o.confirm(number)
		}
	}()
	encoder := json.NewEncoder(w)
	for ctx.Err() == nil {
		for _, record := range o.take(reader) {
			if encoder.Encode(record) != nil {
				return
			}
		}
		if http.NewResponseController(w).Flush() != nil {
			return
		}
		select {
		case <-reader.wake:
		case <-ctx.Done():
		}
	}
}

// replaceReader ends the latest request, and queues again the lines that it has not confirmed.
func (o *recordOutbox) replaceReader(end context.CancelFunc) *recordReader {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.reader != nil {
		o.reader.end()
	}
	o.reader = &recordReader{wake: make(chan struct{}, 1), end: end}
	for _, sent := range o.unconfirmed {
		if sent.Lines != nil {
			again := *sent.Lines // the ended request may still be encoding the original
			again.Again = true
			sent.Lines = &again
			o.unsent = append(o.unsent, sent)
		}
	}
	clear(o.unconfirmed)
	o.unconfirmedCPU = 0
	return o.reader
}

// take returns the records that a request must send. One that has been replaced gets none.
func (o *recordOutbox) take(reader *recordReader) []wire.Record {
	o.mu.Lock()
	defer o.mu.Unlock()
	if reader != o.reader {
		return nil
	}
	if o.unconfirmedCPU == 0 {
		for owner, used := range o.cpu {
			o.queueLocked(wire.Record{Owner: owner, CPU: used})
		}
		o.unconfirmedCPU = len(o.cpu)
		clear(o.cpu)
	}
	var taken []wire.Record
	for _, queued := range o.unsent {
		o.unconfirmed[queued.Number] = queued
		taken = append(taken, queued.Record)
	}
	o.unsent = nil
	return taken
}

func (o *recordOutbox) confirm(number uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	sent := o.unconfirmed[number]
	if sent == nil {
		return
	}
	delete(o.unconfirmed, number)
	close(sent.stored)
	if sent.Lines == nil {
		o.unconfirmedCPU--
		o.wakeLocked()
	}
}

// awaitEmpty returns when every record has been stored, or ctx has ended.
func (o *recordOutbox) awaitEmpty(ctx context.Context) {
	for !o.empty() && ctx.Err() == nil {
		lifecycle.Sleep(ctx, emptyPeriod)
	}
}

func (o *recordOutbox) empty() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.unsent)+len(o.cpu)+len(o.unconfirmed) == 0
}
