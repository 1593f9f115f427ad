package session

import (
	"context"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/store/stream"
)

const (
	// MaxPerOwner is how many sessions one owner keeps. One more ends the one that was written longest ago.
	MaxPerOwner = 20
	// maxRecord bounds one session, and totalBytes all.
	maxRecord, totalBytes = 64 << 10, 256 << 20
	// At each console an owner may sign in or switch teams writeBurst times, and then once a second.
	// The last ratedOwners are remembered.
	writeBurst, ratedOwners = 60, 10_000
	// evictionTries is how often a write makes room, which other writes may take first.
	evictionTries = 3
)

// allow keeps one owner from filling the disk's time with writes.
func (s *Store) allow(owner string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	limiter, known := s.rates.Get(owner)
	if !known {
		limiter = rate.NewLimiter(1, writeBurst)
		s.rates.Add(owner, limiter)
	}
	if !limiter.(*rate.Limiter).Allow() {
		return apierror.Later(time.Second, "you have signed in or switched teams too often; wait a second")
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

// makeRoom frees a hundredth of a full stream, always from the owner who has the most bytes.
func (s *Store) makeRoom(ctx context.Context) error {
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

// shares reads the whole stream, and returns each owner's part.
func (s *Store) shares(ctx context.Context) (map[string]*share, error) {
	shares := map[string]*share{}
	for from := uint64(1); ; {
		page, err := s.stream.ReadAll(ctx, from)
		if err != nil || len(page) == 0 {
			return shares, err
		}
		for _, record := range page {
			owner, _, _ := strings.Cut(record.Subject, ".")
			if shares[owner] == nil {
				shares[owner] = &share{}
			}
			shares[owner].bytes += len(record.Data)
			shares[owner].records = append(shares[owner].records, storedRecord{record.Sequence, len(record.Data)})
			from = record.Sequence + 1
		}
	}
}
