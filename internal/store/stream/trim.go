package stream

import (
	"context"
	"sort"
	"time"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

const (
	// A stream is trimmed when it is seven eighths full, down to three quarters. The last eighth takes the messages
	// that arrive meanwhile.
	trimAbove, trimTo = 7.0 / 8, 6.0 / 8
	// trimPeriod is how often the stream's size is checked.
	trimPeriod = time.Second
	// maxCuts bounds the memory of a trim: it remembers this many sequence numbers to cut at, and one more for each
	// share.
	maxCuts = 100_000
	// recordOverhead is what the server stores for a message beside its subject, id and data, at most.
	recordOverhead = 64
)

// Trim keeps free space in a stream with Config.Queue until ctx ends, by deleting the oldest messages of the largest
// shares. A share is one user's messages, and loses nothing while another is larger. shareOf returns the filter that
// matches all messages in a subject's share. failed is called for each attempt that has to be repeated. Only one
// process at a time may run Trim.
//
// Trim also applies this handle's limits, so that a stream that was created without Config.Queue gets that setting.
func (s *Stream) Trim(ctx context.Context, shareOf func(subject string) string, failed func(error)) {
	s.trimEvery(ctx, trimPeriod, shareOf, failed)
}

func (s *Stream) trimEvery(ctx context.Context, period time.Duration, shareOf func(string) string, failed func(error)) {
	for configured := false; ctx.Err() == nil; lifecycle.Sleep(ctx, period) {
		var err error
		if !configured {
			err = s.Configure(ctx)
			configured = err == nil
		}
		if err == nil {
			err = s.trimIfFull(ctx, shareOf)
		}
		if err != nil && ctx.Err() == nil {
			failed(err)
		}
	}
}

func (s *Stream) trimIfFull(ctx context.Context, shareOf func(string) string) error {
	state, err := s.State(ctx)
	limit := float64(s.config.MaxBytes)
	if err != nil || float64(state.Bytes) < trimAbove*limit {
		return err
	}
	shares, err := s.measureShares(ctx, state, shareOf)
	if err != nil {
		return err
	}
	level := shares.levelFor(int64(trimTo * limit))
	for filter, share := range shares {
		if share.bytes <= level {
			continue
		}
		if err := s.Purge(ctx, filter, share.cutFor(level)); err != nil {
			return err
		}
	}
	return nil
}

// shares holds each share by its filter.
type shares map[string]*share

type share struct {
	bytes int64
	// cuts are in order. The last is after the share's newest message.
	cuts []cut
}

// cut says how many of a share's bytes come before a sequence number.
type cut struct {
	sequence uint64
	bytes    int64
}

// measureShares reads the whole stream, because the server counts only messages for each subject, and not bytes.
func (s *Stream) measureShares(ctx context.Context, state State, shareOf func(string) string) (shares, error) {
	all := shares{}
	spacing := s.config.MaxBytes / maxCuts
	err := s.Scan(ctx, state.First, state.Last, func(message Message) error {
		filter := shareOf(message.Subject)
		if all[filter] == nil {
			all[filter] = &share{}
		}
		size := len(s.prefix) + len(message.Subject) + len(message.ID) + len(message.Data) + recordOverhead
		all[filter].add(message.Sequence+1, int64(size), spacing)
		return nil
	})
	return all, err
}

// add counts a message whose sequence number is next-1. It moves the last cut forward until that is spacing bytes past
// the previous cut, and then starts a new one.
func (s *share) add(next uint64, size, spacing int64) {
	if last := len(s.cuts) - 1; last >= 0 {
		previous := int64(0)
		if last > 0 {
			previous = s.cuts[last-1].bytes
		}
		if s.bytes-previous < spacing {
			s.cuts = s.cuts[:last]
		}
	}
	s.bytes += size
	s.cuts = append(s.cuts, cut{next, s.bytes})
}

// cutFor returns the first sequence number from which the share has at most level bytes.
func (s *share) cutFor(level int64) uint64 {
	first := sort.Search(len(s.cuts), func(i int) bool { return s.bytes-s.cuts[i].bytes <= level })
	return s.cuts[first].sequence
}

// levelFor returns the most bytes that each share can keep, if together they are to have at most total.
func (all shares) levelFor(total int64) int64 {
	tooHigh := sort.Search(int(total)+1, func(level int) bool {
		sum := int64(0)
		for _, share := range all {
			sum += min(share.bytes, int64(level))
		}
		return sum > total
	})
	return int64(tooHigh) - 1
}
