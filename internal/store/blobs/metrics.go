package blobs

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tenon-faas/tenon/internal/base/datadir"
)

// Measure adds Fission's two gauges, which show the last listing and what this process has done since, and one for
// the disk.
func (a *Archives) Measure(reg prometheus.Registerer) {
	promauto.With(reg).NewGaugeFunc(prometheus.GaugeOpts{Name: "fission_archives", Help: "Archives in storage."}, func() float64 {
		count, _ := a.tally.totals()
		return float64(count)
	})
	promauto.With(reg).NewGaugeFunc(prometheus.GaugeOpts{Name: "fission_archive_memory_bytes", Help: "The size of the archives in storage."}, func() float64 {
		_, size := a.tally.totals()
		return float64(size)
	})
	if a.blobs.dir == "" {
		return
	}
	full := prometheus.GaugeOpts{Name: "tenon_disk_full", Help: "1 while the disk is too full for archives."}
	promauto.With(reg).NewGaugeFunc(full, func() float64 {
		if datadir.CheckTenantRoom(a.blobs.dir) != nil {
			return 1
		}
		return 0
	})
}

// tally holds the size of each archive, by id.
type tally struct {
	mu    sync.Mutex
	sizes map[string]int64
}

func (t *tally) reset(sizes map[string]int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sizes = sizes
}

func (t *tally) add(id string, size int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.sizes == nil {
		t.sizes = map[string]int64{}
	}
	t.sizes[id] = size
}

func (t *tally) remove(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.sizes, id)
}

// size returns 0 for an archive that it does not have.
func (t *tally) size(id string) int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.sizes[id]
}

func (t *tally) totals() (count int, size int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, one := range t.sizes {
		size += one
	}
	return len(t.sizes), size
}

// counter counts the bytes that are written to it.
type counter int64

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}
