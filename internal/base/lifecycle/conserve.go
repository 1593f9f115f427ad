package lifecycle

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"
)

const (
	// conserveTime outlasts a client that has stopped reading, which is dropped after 30 s.
	conserveTime = 35 * time.Second
	// conservePeriod is how often the collector's setting is adjusted meanwhile.
	conservePeriod = 50 * time.Millisecond
	// maxDiscount is the most growth of the heap that is attributed to clients. Any more is the process's own, and
	// needs its headroom.
	maxDiscount = 96 << 20
	// conservedPercent takes the place of gcPercent while memory is conserved. It is Go's own default.
	conservedPercent = 100
)

// conserving is global, because the collector's setting is. Its mutex guards until.
var conserving struct {
	sync.Mutex
	// until is zero while nothing is conserved.
	until time.Time
}

// ConserveMemory is called while clients hold many buffers. The collector lets the heap grow to a multiple of what is
// live, so each byte of those buffers would take three. For the next conserveTime, the heap's headroom is therefore
// held at the size of what is live now.
func ConserveMemory() {
	conserving.Lock()
	defer conserving.Unlock()
	if conserving.until.IsZero() && os.Getenv("GOGC") == "" {
		go conserve(liveHeap())
	}
	conserving.until = time.Now().Add(conserveTime)
}

func conserve(base int64) {
	percent := conservedPercent
	usual := debug.SetGCPercent(percent)
	for {
		time.Sleep(conservePeriod)
		if endConserving(usual) {
			return
		}
		if next := conservingPercent(base, liveHeap()); next != percent {
			percent = next
			debug.SetGCPercent(percent)
		}
	}
}

// endConserving restores the collector's setting, if the time is up.
func endConserving(usual int) bool {
	conserving.Lock()
	defer conserving.Unlock()
	if time.Now().Before(conserving.until) {
		return false
	}
	conserving.until = time.Time{}
	debug.SetGCPercent(usual)
	return true
}

// conservingPercent returns the setting that gives a heap with live bytes the headroom of one with base bytes.
func conservingPercent(base, live int64) int {
	if live <= base || base == 0 {
		return conservedPercent
	}
	return int(conservedPercent * max(base, live-maxDiscount) / live)
}

func liveHeap() int64 {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}
