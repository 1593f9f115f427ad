package requests

import "time"

// sampleSize is the most calls of one function and class that are kept from one write to the next.
const sampleSize = 200

// sample holds some of a function's calls of one class. Once it is full, it holds the slowest.
type sample struct {
	entries []Entry
	// fastest is the index of the entry that a slower call replaces.
	fastest int
	leftOut int64
	// oldest and newest are the first and last arrival of any call, kept or not, in Unix nanoseconds.
	oldest, newest int64
}

func (s *sample) empty() bool { return len(s.entries) == 0 && s.leftOut == 0 }

// offer gives the sample a call, and reports whether the sample has grown. A call that is left out allocates nothing.
func (s *sample) offer(e *Entry, mayGrow bool) (grown bool) {
	s.cover(e.Time)
	if mayGrow && len(s.entries) < sampleSize {
		s.entries = append(s.entries, e.detached())
		if e.Duration < s.entries[s.fastest].Duration {
			s.fastest = len(s.entries) - 1
		}
		return true
	}
	s.leftOut++
	if len(s.entries) > 0 && e.Duration > s.entries[s.fastest].Duration {
		s.replaceFastest(e)
	}
	return false
}

func (s *sample) cover(arrival time.Time) {
	at := arrival.UnixNano()
	if s.empty() {
		s.oldest = at
	}
	s.oldest = min(s.oldest, at)
	s.newest = max(s.newest, at)
}

func (s *sample) replaceFastest(e *Entry) {
	s.entries[s.fastest] = e.detached()
	for i := range s.entries {
		if s.entries[i].Duration < s.entries[s.fastest].Duration {
			s.fastest = i
		}
	}
}
