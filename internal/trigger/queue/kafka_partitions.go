package queue

import (
	"bytes"
	"context"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

const (
	// maxHeld is how many bytes of a trigger's messages may wait in memory before the trigger stops fetching.
	maxHeld = 16 << 20
	// overhead is roughly the memory that a message or a header takes besides its own bytes.
	overhead = 100
)

// partitionQueues delivers each partition's records in order, and independently of the other partitions. A
// partition whose queue is full is not fetched, so its backlog stays on the broker.
type partitionQueues struct {
	client  *kgo.Client
	topic   string
	deliver func(context.Context, message) error
	// freed is signalled when held has shrunk.
	freed chan struct{}

	// mu guards the fields below, and every partitionQueue. Fetching is paused and resumed with mu
	// held, so the lock order is mu, then the client's own locks.
	mu  sync.Mutex
	all map[int32]*partitionQueue
	// held is the size of all waiting records, and share is how much of that one partition may hold.
	held, share int
}

// partitionQueue holds the records of one partition that wait for delivery.
type partitionQueue struct {
	waiting []record
	held    int
	paused  bool
	// position is the offset of the first record that is not finished.
	position int64
	// stop cancels the goroutine that runs while records wait, and done is closed when that goroutine ends.
	stop context.CancelFunc
	done chan struct{}
}

// record is a copy of a fetched record. The client's own record would keep its whole fetch in memory.
type record struct {
	message
	next    kgo.EpochOffset
	control bool
	size    int
}

func newPartitionQueues(
	client *kgo.Client, topic string, deliver func(context.Context, message) error,
) *partitionQueues {
	return &partitionQueues{
		client:  client,
		topic:   topic,
		deliver: deliver,
		freed:   make(chan struct{}, 1),
		all:     map[int32]*partitionQueue{},
	}
}

func (p *partitionQueues) assign(offsets map[int32]kgo.Offset) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for partition, offset := range offsets {
		p.all[partition] = &partitionQueue{position: offset.EpochOffset().Offset}
	}
	// The share is half of an even split, because a queue that is nearly full can still receive one more fetch.
	p.share = min(maxHeld/2/max(len(p.all), 1), 2*fetchSize)
	p.client.UpdateFetchMaxBytes(fetchSize, int32(min(p.share, fetchSize)))
}

// revoke stops the given partitions, and returns when their calls have ended. Records that have
// not been delivered are left to the partitions' next owner.
func (p *partitionQueues) revoke(partitions []int32) {
	var ending []chan struct{}
	p.mu.Lock()
	for _, partition := range partitions {
		if queue := p.all[partition]; queue != nil && queue.stop != nil {
			queue.stop()
			ending = append(ending, queue.done)
		}
	}
	p.mu.Unlock()
	for _, done := range ending {
		<-done
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, partition := range partitions {
		if queue := p.all[partition]; queue != nil {
			p.releaseLocked(partition, queue, queue.held)
			delete(p.all, partition)
		}
	}
}

func (p *partitionQueues) awaitCapacity(ctx context.Context) error {
	for ctx.Err() == nil {
		p.mu.Lock()
		full := p.held >= maxHeld
		p.mu.Unlock()
		if !full {
			break
		}
		select {
		case <-p.freed:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// add queues fetched records, and starts the partition's goroutine unless that is running.
func (p *partitionQueues) add(ctx context.Context, partition int32, records []*kgo.Record) {
	p.mu.Lock()
	defer p.mu.Unlock()
	queue := p.all[partition]
	if queue == nil || len(records) == 0 {
		return
	}
	for _, r := range records {
		copied := copyRecord(r)
		queue.waiting = append(queue.waiting, copied)
		queue.held += copied.size
		p.held += copied.size
	}
	if !queue.paused && queue.held >= p.share {
		queue.paused = true
		p.client.PauseFetchPartitions(map[string][]int32{p.topic: {partition}})
	}
	if queue.stop == nil {
		ctx, stop := context.WithCancel(ctx)
		done := make(chan struct{})
		queue.stop, queue.done = stop, done
		go func() {
			defer close(done)
			defer stop()
			p.deliverAll(ctx, partition, queue)
		}()
	}
}

func copyRecord(r *kgo.Record) record {
	copied := record{
		message: message{id: fmt.Sprintf("%s/%d/%d", r.Topic, r.Partition, r.Offset), body: bytes.Clone(r.Value)},
		next:    kgo.EpochOffset{Epoch: r.LeaderEpoch, Offset: r.Offset + 1}, control: r.Attrs.IsControl(),
	}
	copied.size = overhead + len(copied.id) + len(r.Value)
	for _, h := range r.Headers {
		copied.headers = append(copied.headers, [2]string{h.Key, string(h.Value)})
		copied.size += overhead + len(h.Key) + len(h.Value)
	}
	return copied
}

// deliverAll delivers a partition's records in order, until its queue is empty or ctx ends.
func (p *partitionQueues) deliverAll(ctx context.Context, partition int32, queue *partitionQueue) {
	p.mu.Lock()
	for len(queue.waiting) > 0 {
		first := queue.waiting[0]
		p.mu.Unlock()
		if !first.control && p.deliver(ctx, first.message) != nil {
			return
		}
		p.client.MarkCommitOffsets(map[string]map[int32]kgo.EpochOffset{p.topic: {partition: first.next}})
		p.mu.Lock()
		queue.waiting[0] = record{} // lets its memory be collected
		queue.waiting = queue.waiting[1:]
		queue.position = first.next.Offset
		p.releaseLocked(partition, queue, first.size)
	}
	queue.waiting, queue.stop = nil, nil
	p.mu.Unlock()
}

// releaseLocked subtracts finished records from the sizes, and resumes fetching if the partition is below its share.
func (p *partitionQueues) releaseLocked(partition int32, queue *partitionQueue, size int) {
	queue.held -= size
	p.held -= size
	if queue.paused && queue.held < p.share {
		queue.paused = false
		p.client.ResumeFetchPartitions(map[string][]int32{p.topic: {partition}})
	}
	lifecycle.Notify(p.freed)
}

func (p *partitionQueues) positions() map[int32]int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	positions := map[int32]int64{}
	for partition, queue := range p.all {
		positions[partition] = queue.position
	}
	return positions
}
