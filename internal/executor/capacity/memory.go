package capacity

import (
	"math"
	"time"

	"github.com/tenon-faas/tenon/internal/base/machine"
)

// Memory has two thresholds. The headroom is what is left before the first, where starts wait and idle instances are
// evicted. The shortfall is what is used beyond the second, where working instances are killed.

const (
	// The second threshold leaves the machine a reserve of its total divided by reserveShare, within these bounds. The
	// first leaves twice that.
	reserveShare           = 32
	minReserve, maxReserve = 64 << 20, 2 << 30
	// With a hard limit the reserve is the total divided by hardReserveShare, and starts leave three.
	hardReserveShare = 16
	// A budget is the second threshold. The first is lower by the budget divided by budgetMarginShare.
	budgetMarginShare = 10
	// MinMemory is what instances may hold together however little the machine has left, so that other programs
	// cannot stop all calls. It is also the lowest budget.
	MinMemory = 64 << 20

	// A start counts as the mean of the loaded instances, within these bounds.
	minStartSize, maxStartSize = 4 << 20, 32 << 20
	// returnTimeout is how long the kernel may take to show the memory of an instance that is gone as available.
	returnTimeout = 500 * time.Millisecond
	// Memory is measured often enough to notice a growth of fastestGrowth bytes a second in time, but no more often
	// than every evictionPeriod, and at least every longestMeasurePeriod.
	fastestGrowth        = 2 << 30
	longestMeasurePeriod = time.Second
	// hardMeasurePeriod stands in for evictionPeriod under a hard limit.
	hardMeasurePeriod = 20 * time.Millisecond
)

// Memory says how much memory instances may hold. The zero value sets no limit.
type Memory struct {
	// Read, if set, measures the machine that the instances run on.
	Read func() (machine.Memory, error)
	// Budget, if set, bounds the bytes that all instances hold together.
	Budget int64
	// Hard is set if running out ends all instances at once, and starts have other places to go, as in a worker. The
	// reserve is then larger and is watched more closely, starts end before any instance is evicted, and the largest
	// tenant's idle instances go first.
	Hard bool
}

// HardReserve returns the bytes that instances must leave of a hard limit.
func HardReserve(total int64) int64 { return min(max(total/hardReserveShare, minReserve), maxReserve) }

// memoryState is the last measurement, corrected for the grants and releases since. All sizes are bytes. The ledger's
// lock guards it, but for Memory, which never changes.
type memoryState struct {
	Memory
	measuredAt time.Time
	// available is the machine's last reading, and reserve is the part of it that instances must leave.
	available, reserve int64
	// startSize is what a start is expected to take.
	startSize int64
	// used and unseen are the sums of the reservations' size and unseen.
	used, unseen int64
	// returning has been released, but is not in available yet. It is given up on at returnBy.
	returning int64
	returnBy  time.Time
}

func (m *memoryState) limited() bool { return m.Read != nil || m.Budget > 0 }

// headroomWith returns the headroom if returning bytes were available already. It is negative past the threshold.
func (m *memoryState) headroomWith(returning int64) int64 {
	headroom := int64(math.MaxInt64)
	if m.Read != nil {
		headroom = max(m.available+returning-m.unseen-2*m.reserve, MinMemory-m.used)
	}
	if m.Budget > 0 {
		headroom = min(headroom, m.Budget-m.Budget/budgetMarginShare-m.used)
	}
	return headroom
}

// headroom relies on no more returning memory than lies between the two thresholds.
func (m *memoryState) headroom() int64 { return m.headroomWith(min(m.returning, m.reserve)) }

// forStarts is the part of the headroom that starts may take.
func (m *memoryState) forStarts() int64 {
	if !m.Hard {
		return m.headroom()
	}
	forStarts := int64(math.MaxInt64)
	if m.Read != nil {
		forStarts = m.available + min(m.returning, m.reserve) - m.unseen - 3*m.reserve
	}
	if m.Budget > 0 {
		forStarts = min(forStarts, m.Budget-2*m.Budget/budgetMarginShare-m.used)
	}
	return forStarts
}

// shortfall leaves out what starts have yet to take. It is negative before the threshold.
func (m *memoryState) shortfall() int64 {
	shortfall := int64(-math.MaxInt64)
	if m.Read != nil {
		shortfall = min(m.reserve-m.available-m.returning, m.used-m.unseen-MinMemory)
	}
	if m.Budget > 0 {
		shortfall = max(shortfall, m.used-m.unseen-m.Budget)
	}
	return shortfall
}

// period returns the longest time until the next measurement. A budget does not shorten it, because no harm comes of
// passing one for a moment.
func (m *memoryState) period() time.Duration {
	if m.Read == nil {
		return longestMeasurePeriod
	}
	seconds := min(float64(m.available-m.reserve)/fastestGrowth, longestMeasurePeriod.Seconds())
	if m.Hard { // instances may grow on many cores at once
		seconds /= 2
	}
	return max(time.Duration(seconds*float64(time.Second)), m.shortestPeriod())
}

func (m *memoryState) shortestPeriod() time.Duration {
	if m.Hard {
		return hardMeasurePeriod
	}
	return evictionPeriod
}

// resize sets what a reservation counts for.
func (m *memoryState) resize(r *Reservation, size, unseen int64) {
	m.used += size - r.size
	m.unseen += unseen - r.unseen
	r.size, r.unseen = size, unseen
}

// release counts a reservation's memory as returning.
func (m *memoryState) release(r *Reservation) {
	if m.returning == 0 {
		m.returnBy = time.Now().Add(returnTimeout)
	}
	m.returning += r.size - r.unseen
	m.resize(r, 0, 0)
}

// sample is the size of one instance, which is read without the ledger's lock.
type sample struct {
	reservation *Reservation
	gauge       func() int64
	loaded      bool
	resident    int64
}

// measure reads the size of every instance and the machine's memory. The caller must not hold the ledger's lock.
func (l *Ledger) measure() {
	m := &l.memory
	samples := l.newSamples()
	for i, s := range samples {
		if s.gauge != nil {
			samples[i].resident = s.gauge()
		}
	}
	var reading machine.Memory
	var err error
	if m.Read != nil {
		reading, err = m.Read()
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	m.measuredAt = time.Now()
	unseenBefore := m.unseen
	m.applySamples(samples)
	expected := m.available + m.returning - (unseenBefore - m.unseen)
	if err != nil { // as when no descriptor is left
		m.available, m.returning = expected, 0
		return
	}
	m.available = reading.Available
	m.reserve = min(max(reading.Total/reserveShare, minReserve), maxReserve)
	if m.Hard {
		m.reserve = HardReserve(reading.Total)
	}
	m.returning = min(max(expected-m.available, 0), m.returning)
	if m.measuredAt.After(m.returnBy) {
		m.returning = 0
	}
}

func (l *Ledger) newSamples() []sample {
	l.mu.Lock()
	defer l.mu.Unlock()
	samples := make([]sample, 0, l.size-l.free)
	for a := range l.active {
		for r := range a.all {
			if r.slot {
				samples = append(samples, sample{reservation: r, gauge: r.gauge, loaded: r.loaded})
			}
		}
	}
	return samples
}

// applySamples gives each reservation its measured size. One that still starts counts as at least startSize, and so
// does one that has not been measured.
func (m *memoryState) applySamples(samples []sample) {
	var total, count int64
	for _, s := range samples {
		if s.loaded && s.resident > 0 {
			total += s.resident
			count++
		}
	}
	if count > 0 {
		m.startSize = min(max(total/count, minStartSize), maxStartSize)
	}
	for _, s := range samples {
		switch r := s.reservation; {
		case r.released:
		case !s.loaded:
			m.resize(r, max(s.resident, m.startSize), max(m.startSize-s.resident, 0))
		case s.resident == 0:
			m.resize(r, m.startSize, 0)
		default:
			m.resize(r, s.resident, 0)
		}
	}
}

// MemoryUse is the state of the memory, in bytes.
type MemoryUse struct {
	// Used is what instances hold, and what their starts are expected to take.
	Used int64
	// Headroom is what is left before the first threshold. It is negative while instances hold too much.
	Headroom int64
	// ForStarts is the part of it that further starts may take, or 0 if that is too little for one.
	ForStarts int64
}

// MemoryUse returns the last measurement, corrected for the starts and stops since. While there is no instance
// nothing else measures, so it does.
func (l *Ledger) MemoryUse() MemoryUse {
	l.mu.Lock()
	resting := !l.evicting
	l.mu.Unlock()
	if resting && l.measurementDue() {
		l.measure()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	m := &l.memory
	use := MemoryUse{Used: m.used, Headroom: m.headroom()}
	if m.forStarts() >= m.startSize {
		use.ForStarts = m.forStarts()
	}
	return use
}
