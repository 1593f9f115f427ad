package queue

import (
	"bytes"
	"context"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// maxHeld is how much of a trigger's messages may wait in memory before it stops taking more.
	maxHeld = 16 << 20
	// overhead is about what a message, or a header, takes beside its bytes.
	overhead = 100
)

// lanes has each partition deliver its records in order, and apart from the others.
// One that is behind is not fetched, so the backlog stays on the broker.
type lanes struct {
	client  *kgo.Client
	topic   string
	deliver func(context.Context, message) error
	room    chan struct{}

	mu  sync.Mutex
	all map[int32]*lane
	// held is the size of all that waits, and share what one lane may hold.
	held, share int
}

type lane struct {
	waiting []record
	held    int
	paused  bool
	// position is the offset of the first record that is not done with.
	position int64
	// stop and done are those of the goroutine that the lane has while records wait.
	stop context.CancelFunc
	done chan struct{}
}

// record is a copy, since the client's own would keep its whole fetch in memory.
type record struct {
	message
	next    kgo.EpochOffset
	control bool
	size    int
}

func newLanes(client *kgo.Client, topic string, deliver func(context.Context, message) error) *lanes {
	return &lanes{client: client, topic: topic, deliver: deliver, room: make(chan struct{}, 1), all: map[int32]*lane{}}
}

func (l *lanes) assign(offsets map[int32]kgo.Offset) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for partition, offset := range offsets {
		l.all[partition] = &lane{position: offset.EpochOffset().Offset}
	}
	// A lane can get one more fetch when it is nearly full.
	l.share = min(maxHeld/2/max(len(l.all), 1), 2*fetchSize)
	l.client.UpdateFetchMaxBytes(fetchSize, int32(min(l.share, fetchSize)))
}

// revoke returns when the partitions' calls have ended. What has not been delivered is left to the next owner.
func (l *lanes) revoke(partitions []int32) {
	var ending []chan struct{}
	l.mu.Lock()
	for _, partition := range partitions {
		if lane := l.all[partition]; lane != nil && lane.stop != nil {
			lane.stop()
			ending = append(ending, lane.done)
		}
	}
	l.mu.Unlock()
	for _, done := range ending {
		<-done
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, partition := range partitions {
		if lane := l.all[partition]; lane != nil {
			l.release(partition, lane, lane.held)
			delete(l.all, partition)
		}
	}
}

func (l *lanes) awaitRoom(ctx context.Context) error {
	for ctx.Err() == nil {
		l.mu.Lock()
		full := l.held >= maxHeld
		if l.mu.Unlock(); !full {
			break
		}
		select {
		case <-l.room:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func (l *lanes) add(ctx context.Context, partition int32, records []*kgo.Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	lane := l.all[partition]
	if lane == nil || len(records) == 0 {
		return
	}
	for _, r := range records {
		copied := copyRecord(r)
		lane.waiting, lane.held, l.held = append(lane.waiting, copied), lane.held+copied.size, l.held+copied.size
	}
	if !lane.paused && lane.held >= l.share {
		lane.paused = true
		l.client.PauseFetchPartitions(map[string][]int32{l.topic: {partition}})
	}
	if lane.stop == nil {
		ctx, stop := context.WithCancel(ctx)
		done := make(chan struct{})
		lane.stop, lane.done = stop, done
		go func() {
			defer close(done)
			defer stop()
			l.drive(ctx, partition, lane)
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

func (l *lanes) drive(ctx context.Context, partition int32, lane *lane) {
	l.mu.Lock()
	for len(lane.waiting) > 0 {
		first := lane.waiting[0]
		l.mu.Unlock()
		if !first.control && l.deliver(ctx, first.message) != nil {
			return
		}
		l.client.MarkCommitOffsets(map[string]map[int32]kgo.EpochOffset{l.topic: {partition: first.next}})
		l.mu.Lock()
		lane.waiting[0], lane.waiting, lane.position = record{}, lane.waiting[1:], first.next.Offset
		l.release(partition, lane, first.size)
	}
	lane.waiting, lane.stop = nil, nil
	l.mu.Unlock()
}

// release needs the lock.
func (l *lanes) release(partition int32, lane *lane, size int) {
	if lane.held, l.held = lane.held-size, l.held-size; lane.paused && lane.held < l.share {
		lane.paused = false
		l.client.ResumeFetchPartitions(map[string][]int32{l.topic: {partition}})
	}
	select {
	case l.room <- struct{}{}:
	default:
	}
}

func (l *lanes) positions() map[int32]int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	positions := map[int32]int64{}
	for partition, lane := range l.all {
		positions[partition] = lane.position
	}
	return positions
}
