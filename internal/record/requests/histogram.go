package requests

import (
	"math"
	"math/bits"
	"slices"
	"time"
)

const (
	// Each doubling of the microseconds is divided into 2^stepBits buckets. So a bucket's middle is within a sixteenth
	// of every duration in it.
	stepBits = 3
	steps    = 1 << stepBits
	// longest is about 19 hours in microseconds. A longer call counts as that long.
	longest = 1<<36 - 1
)

// histogram counts durations. It holds only the buckets from the first that is in use to the last.
type histogram struct {
	first  int
	counts []int64
}

func bucketOf(d time.Duration) int {
	micros := uint64(min(max(d.Microseconds(), 0), longest))
	shift := max(bits.Len64(micros)-stepBits-1, 0)
	return shift*steps + int(micros>>shift)
}

// middleOf returns the duration in the middle of a bucket.
func middleOf(bucket int) time.Duration {
	shift := max(bucket/steps-1, 0)
	width := time.Microsecond << shift
	return time.Duration(bucket-shift*steps)*width + width/2
}

func (h *histogram) add(bucket int, count int64) {
	switch {
	case len(h.counts) == 0:
		h.first = bucket
	case bucket < h.first:
		h.counts = slices.Insert(h.counts, 0, make([]int64, h.first-bucket)...)
		h.first = bucket
	}
	for len(h.counts) <= bucket-h.first {
		h.counts = append(h.counts, 0)
	}
	h.counts[bucket-h.first] += count
}

// percentile returns the duration that so many percent of the calls did not exceed, or 0 if there is no call.
func (h *histogram) percentile(percent int) time.Duration {
	var total int64
	for _, count := range h.counts {
		total += count
	}
	rank := int64(math.Ceil(float64(total*int64(percent)) / 100))
	for i, count := range h.counts {
		rank -= count
		if rank <= 0 {
			return middleOf(h.first + i)
		}
	}
	return 0
}

// Counts sums up calls.
type Counts struct {
	// Calls includes those that are Failed or Refused.
	Calls, Failed, Refused, ColdStarts int64
	// durations leaves out refusals, which take no time and would hide how long the function takes.
	durations histogram
}

// Percentile returns the duration that so many percent of the calls did not exceed, to within 7%. It leaves out
// refusals, and is 0 if there is no other call.
func (c *Counts) Percentile(percent int) time.Duration { return c.durations.percentile(percent) }

func (c *Counts) count(e *Entry) {
	c.Calls++
	if e.Cold {
		c.ColdStarts++
	}
	if e.Outcome == Refused {
		c.Refused++
		return
	}
	if e.Outcome == Failed {
		c.Failed++
	}
	c.durations.add(bucketOf(e.Duration), 1)
}

func (c *Counts) add(more *Counts) {
	c.Calls += more.Calls
	c.Failed += more.Failed
	c.Refused += more.Refused
	c.ColdStarts += more.ColdStarts
	for i, count := range more.durations.counts {
		c.durations.add(more.durations.first+i, count)
	}
}
