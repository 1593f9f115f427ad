package requests

import (
	"context"
	"encoding/binary"
	"strconv"
	"time"

	"github.com/tenon-faas/tenon/internal/store/stream"
)

const (
	// TenantBytes is the most that one tenant's request logs take in storage.
	TenantBytes = 4 << 20
	// maxBatch bounds a batch's packed entries. Only long paths and causes that do not compress reach it.
	maxBatch = 128 << 10
	// messageOverhead is what a message takes on the disk beside its data, rounded up.
	messageOverhead = 192
)

// share returns a class's part of TenantBytes.
func (c class) share() int64 {
	switch c {
	case ordinaryCalls:
		return TenantBytes / 2
	case failedCalls:
		return TenantBytes / 4
	}
	return TenantBytes / 8
}

func (c class) token() string { return strconv.Itoa(int(c)) }

// batchHead starts a message of the log. The entries follow, as packed JSON. Its times are in Unix nanoseconds.
type batchHead struct {
	// Write lets a reader drop the second copy of a batch that was stored with no acknowledgement, and sent again.
	Write writeID
	// Offset is how many bytes the tenant has written in this class before: see [stream.Share].
	Offset int64
	Stored int64
	// Oldest and Newest are the first and last arrival of the batch's calls, including those that are left out.
	Oldest, Newest int64
	LeftOut        int64
}

// parseBatch splits a message into its head and its packed entries. Both are zero if the message is too short.
func parseBatch(m stream.Message) (head batchHead, entries []byte) {
	size, err := binary.Decode(m.Data, binary.BigEndian, &head)
	if err != nil {
		return batchHead{}, nil
	}
	return head, m.Data[size:]
}

func offsetOf(m stream.Message) int64 {
	head, _ := parseBatch(m)
	return head.Offset
}

func storedSize(data []byte) int64 { return int64(len(data)) + messageOverhead }

// pack returns the sample as a batch of at most maxBatch bytes.
func (s *sample) pack() (batchHead, []byte) {
	head := batchHead{Oldest: s.oldest, Newest: s.newest}
	for kept := len(s.entries); ; kept /= 2 {
		if packed := stream.PackJSON(s.entries[:kept]); len(packed) <= maxBatch {
			head.LeftOut = s.leftOut + int64(len(s.entries)-kept)
			return head, packed
		}
	}
}

// appendBatch stores a sample, and evicts the tenant's oldest calls of that class if their share is full. It appends by
// compare-and-swap, so that the offsets are right however many routers write.
func (s *Store) appendBatch(ctx context.Context, key Key, c class, id writeID, calls *sample) error {
	head, entries := calls.pack()
	head.Write = id
	share := stream.Share{Filter: string(key.Tenant) + ".*." + c.token(), Limit: c.share(), OffsetOf: offsetOf}
	return untilNoConflict(func() error {
		previous, err := s.log.Last(ctx, share.Filter)
		if err != nil {
			return err
		}
		var last uint64
		head.Offset = 0
		if previous != nil {
			last = previous.Sequence
			head.Offset = offsetOf(*previous) + storedSize(previous.Data)
		}
		head.Stored = time.Now().UnixNano()
		data, _ := binary.Append(nil, binary.BigEndian, head) // it has a fixed size
		data = append(data, entries...)
		if err := s.log.MakeRoom(ctx, share, last, head.Offset, head.Offset+storedSize(data)); err != nil {
			return err
		}
		_, err = s.log.SwapAmong(ctx, share.Filter, key.subject()+"."+c.token(), last, data)
		return err
	})
}
