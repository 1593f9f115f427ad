package requests

import (
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/tenon-faas/tenon/internal/store/stream"
)

// maxWriters is how many routers' last writes a series remembers.
const maxWriters = 32

var errDamaged = errors.New("a stored message is damaged")

// Range is the time up to now, in periods of equal length.
type Range struct {
	Name  string
	Step  time.Duration
	Steps int
}

const ranges = 3

// Ranges returns the ranges that are kept, the shortest first. A series stores them in this order.
func Ranges() [ranges]Range {
	return [...]Range{{"1h", time.Minute, 60}, {"24h", time.Hour, 24}, {"30d", 24 * time.Hour, 30}}
}

func (r Range) length() time.Duration { return time.Duration(r.Steps) * r.Step }

// Period is the calls that ended in one step of a range.
type Period struct {
	Start time.Time
	Counts
}

// periods are in no order, and have no gaps filled.
type periods []Period

// at returns the counts of the period that starts at a time, which it adds if need be.
func (p *periods) at(start time.Time) *Counts {
	for i := len(*p) - 1; i >= 0; i-- {
		if (*p)[i].Start.Equal(start) {
			return &(*p)[i].Counts
		}
	}
	*p = append(*p, Period{Start: start})
	return &(*p)[len(*p)-1].Counts
}

// series is all the counts of one function. It is one message, which each router replaces by compare-and-swap.
type series struct {
	// writes holds each router's last write, the newest last. A router that has had no answer finds out from it
	// whether that write took effect.
	writes  []writeID
	byRange [ranges]periods
}

// writeID identifies one write of a Recorder, however often it is tried.
type writeID struct{ Recorder, Number int64 }

// add adds the minutes of a write to every range, and drops the periods that have left their range.
func (s *series) add(id writeID, minutes periods, now time.Time) {
	s.writes = slices.DeleteFunc(s.writes, func(w writeID) bool { return w.Recorder == id.Recorder })
	s.writes = append(s.writes[max(len(s.writes)-maxWriters+1, 0):], id)
	for i, r := range Ranges() {
		for _, minute := range minutes {
			s.byRange[i].at(minute.Start.Truncate(r.Step)).add(&minute.Counts)
		}
		s.byRange[i] = slices.DeleteFunc(s.byRange[i], func(p Period) bool {
			return now.Sub(p.Start).Abs() > r.length() // a period is in the future if some router's clock is wrong
		})
	}
}

// encode writes the series as a row of varints, in which each list follows its length. A router does this every
// second for thousands of buckets, which would be slow in JSON.
func (s *series) encode() []byte {
	var data []byte
	put := func(numbers ...int64) {
		for _, n := range numbers {
			data = binary.AppendVarint(data, n)
		}
	}
	put(int64(len(s.writes)))
	for _, w := range s.writes {
		put(w.Recorder, w.Number)
	}
	for _, all := range s.byRange {
		put(int64(len(all)))
		for _, p := range all {
			put(p.Start.Unix(), p.Calls, p.Failed, p.Refused, p.ColdStarts)
			put(int64(p.durations.first), int64(len(p.durations.counts)))
			put(p.durations.counts...)
		}
	}
	return stream.Pack(data)
}

// decodeSeries undoes encode. With an error it returns an empty series.
func decodeSeries(packed []byte) (s series, err error) {
	data, err := stream.Unpack(packed)
	if err != nil {
		return series{}, err
	}
	in := &varints{data: data}
	for range in.upTo(maxWriters) {
		s.writes = append(s.writes, writeID{in.next(), in.next()})
	}
	for i, r := range Ranges() {
		for range in.upTo(2*r.Steps + 1) {
			s.byRange[i] = append(s.byRange[i], in.period())
		}
	}
	if in.damaged {
		return series{}, errDamaged
	}
	return s, nil
}

// varints reads a row of numbers. A number that is missing or out of bounds sets damaged, and is read as 0.
type varints struct {
	data    []byte
	damaged bool
}

func (v *varints) next() int64 {
	n, size := binary.Varint(v.data)
	if size <= 0 {
		v.damaged = true
		return 0
	}
	v.data = v.data[size:]
	return n
}

func (v *varints) upTo(limit int) int {
	n := v.next()
	if n < 0 || n > int64(limit) {
		v.damaged = true
		return 0
	}
	return int(n)
}

func (v *varints) period() Period {
	buckets := bucketOf(longest*time.Microsecond) + 1
	p := Period{Start: time.Unix(v.next(), 0)}
	p.Counts = Counts{Calls: v.next(), Failed: v.next(), Refused: v.next(), ColdStarts: v.next()}
	p.durations.first = v.upTo(buckets)
	p.durations.counts = make([]int64, v.upTo(buckets-p.durations.first))
	for i := range p.durations.counts {
		p.durations.counts[i] = v.next()
	}
	return p
}
