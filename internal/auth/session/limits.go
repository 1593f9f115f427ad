package session

import (
	"context"
	"math"
	"strings"
	"time"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/fair"
	"github.com/tenon-faas/tenon/internal/store/stream"
)

const (
	// MaxPerOwner is how many sessions one owner may have. A further one ends the session that was written longest ago.
	MaxPerOwner = 20
	// maxRecord bounds the size of one session, and totalBytes that of all.
	maxRecord, totalBytes = 64 << 10, 256 << 20
	// At each console replica an owner may sign in or switch teams writeBurst times, and after that once a second.
	writeBurst = 60
	// evictionTries is how often a write to a full stream evicts sessions. Other writes may take the freed space first.
	evictionTries = 3
)

// allow limits the rate of an owner's writes, each of which waits for the disk that all tenants share.
func (s *Store) allow(owner string) error {
	if !s.rates.Allow(owner, fair.Rate{PerSecond: 1, Burst: writeBurst}) {
		return apierror.TooManyRequests(time.Second, "you have signed in or switched teams too often; wait a second")
	}
	return nil
}

// trim deletes an owner's oldest sessions, down to MaxPerOwner.
func (s *Store) trim(ctx context.Context, owner string) error {
	var sequences []uint64
	err := s.stream.Each(ctx, owner+".*", func(record stream.Message) error {
		sequences = append(sequences, record.Sequence)
		return nil
	})
	for ; err == nil && len(sequences) > MaxPerOwner; sequences = sequences[1:] {
		err = s.stream.Delete(ctx, sequences[0])
	}
	return err
}

// share is what one owner has in the stream, the oldest record first.
type share struct {
	bytes   int
	records []storedRecord
}

type storedRecord struct {
	sequence uint64
	bytes    int
}

// evictLargest frees a hundredth of a full stream. It deletes one session at a time, the oldest of the owner who has
// the most bytes.
//
// [stream.Stream.Trim] would not do here. It cuts every share down to one level, and since most owners have a single
// session of about the same size, that could sign them all out together.
func (s *Store) evictLargest(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx) // others may be waiting for the same run
	_, err, _ := s.evicting.Do("", func() (any, error) {
		shares, err := s.shares(ctx)
		for needed := max(int(s.size/100), maxRecord); err == nil && needed > 0; {
			largest := largestOf(shares)
			if len(largest.records) == 0 {
				break
			}
			oldest := largest.records[0]
			largest.records = largest.records[1:]
			largest.bytes -= oldest.bytes
			needed -= oldest.bytes
			err = s.stream.Delete(ctx, oldest.sequence)
		}
		return nil, err
	})
	return err
}

func largestOf(shares map[string]*share) *share {
	largest := &share{}
	for _, candidate := range shares {
		if candidate.bytes > largest.bytes {
			largest = candidate
		}
	}
	return largest
}

// shares reads the whole stream, and returns each owner's share.
func (s *Store) shares(ctx context.Context) (map[string]*share, error) {
	shares := map[string]*share{}
	err := s.stream.Scan(ctx, 1, math.MaxUint64, func(record stream.Message) error {
		owner, _, _ := strings.Cut(record.Subject, ".")
		if shares[owner] == nil {
			shares[owner] = &share{}
		}
		shares[owner].bytes += len(record.Data)
		shares[owner].records = append(shares[owner].records, storedRecord{record.Sequence, len(record.Data)})
		return nil
	})
	return shares, err
}
