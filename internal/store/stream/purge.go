package stream

import "context"

// evictSteps is the number of steps into which a share is divided. Old messages are evicted a step at a time.
const evictSteps = 8

// Share is the part of a stream that one user may fill. Each of its messages says how many bytes were written to the
// share before it. That offset only grows, so a binary search finds where to cut, with no index to keep.
type Share struct {
	// Filter matches the share's messages.
	Filter string
	// Limit is in bytes.
	Limit    int64
	OffsetOf func(Message) int64
}

// MakeRoom keeps a share within its limit, before a message is added that takes its offset from one value to the next.
// last is the sequence number of the share's newest message. MakeRoom acts only when the offset enters a new step, and
// then frees enough space for the whole of that step.
func (s *Stream) MakeRoom(ctx context.Context, share Share, last uint64, from, to int64) error {
	step := max(share.Limit/evictSteps, 1)
	keepFrom := (to/step+1)*step - share.Limit
	if to/step == from/step || keepFrom <= 0 {
		return nil
	}
	before, err := s.Search(ctx, share.Filter, last, func(m Message) bool { return share.OffsetOf(m) >= keepFrom })
	if err != nil {
		return err
	}
	return s.Purge(ctx, share.Filter, before)
}

// PurgeUntil deletes the messages that match, up to the first that is to be kept. keep must be false for the older
// messages and true for the rest. It returns the oldest message left, or nil.
func (s *Stream) PurgeUntil(ctx context.Context, filter string, keep func(Message) bool) (*Message, error) {
	last, err := s.Last(ctx, filter)
	if last == nil {
		return nil, err
	}
	kept, err := s.Search(ctx, filter, last.Sequence, keep)
	if err == nil && kept > 1 {
		err = s.Purge(ctx, filter, kept)
	}
	if err != nil {
		return nil, err
	}
	return s.Next(ctx, filter, kept)
}
