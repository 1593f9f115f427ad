package blobs

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tenon-faas/tenon/internal/base/datadir"
)

// Measure registers Fission's two gauges, which show the last listing plus this process's changes since. For a
// directory it also registers a gauge for a full disk.
func (a *Archives) Measure(reg prometheus.Registerer) {
	archives := prometheus.GaugeOpts{Name: "fission_archives", Help: "Archives in storage."}
	promauto.With(reg).NewGaugeFunc(archives, func() float64 {
		count, _ := a.sizeIndex.totals()
		return float64(count)
	})
	bytes := prometheus.GaugeOpts{Name: "fission_archive_memory_bytes", Help: "The size of the archives in storage."}
	promauto.With(reg).NewGaugeFunc(bytes, func() float64 {
		_, size := a.sizeIndex.totals()
		return float64(size)
	})
	if a.backend.dir == "" {
		return
	}
	full := prometheus.GaugeOpts{Name: "tenon_disk_full", Help: "1 while the disk is too full for archives."}
	promauto.With(reg).NewGaugeFunc(full, func() float64 {
		if datadir.CheckTenantSpace(a.backend.dir) != nil {
			return 1
		}
		return 0
	})
}

// sizeIndex holds the size of each archive, by id.
type sizeIndex struct {
	// mu guards sizes.
	mu    sync.Mutex
	sizes map[string]int64
}

func (t *sizeIndex) reset(sizes map[string]int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sizes = sizes
}

func (t *sizeIndex) add(id string, size int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.sizes == nil {
		t.sizes = map[string]int64{}
	}
	t.sizes[id] = size
}

func (t *sizeIndex) remove(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.sizes, id)
}

// size returns 0 for an archive that it does not have.
func (t *sizeIndex) size(id string) int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.sizes[id]
}

func (t *sizeIndex) totals() (count int, size int64) {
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
