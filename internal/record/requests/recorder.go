package requests

import (
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// A tenant may have tenantEntries of each class in memory. While all tenants together have routerEntries, it may
	// have only fewEntries, so that a few tenants cannot take the space of all the others.
	tenantEntries, fewEntries, routerEntries = 1000, 10, 30_000
	// While storage is down, a tenant has counts in memory for at most maxFunctions, and for maxMinutes of each.
	maxFunctions, maxMinutes = 1000, 60
)

// Recorder takes one router's calls. A tenant that has had no call for a minute costs it nothing.
type Recorder struct {
	store    *Store
	log      *slog.Logger
	warnings rate.Sometimes
	// tenants maps the UID of each tenant that has been called lately to its *tenantCalls.
	tenants sync.Map
	// entries counts the entries of all tenants that are not stored yet.
	entries atomic.Int64
	// lastWrite is used only by Run.
	lastWrite writeID
}

// tenantCalls holds one tenant's calls until they are stored.
type tenantCalls struct {
	uid types.UID
	// writing is the function whose calls are being stored, or nil. servedAt is when the tenant last had its turn.
	// Only Run uses them.
	writing  *functionCalls
	servedAt time.Time

	// mu guards the fields below, and each functionCalls in them.
	mu sync.Mutex
	// functions is nil once the tenant has been removed from the recorder.
	functions map[types.UID]*functionCalls
	// queue has the same functions, in the order of their first calls.
	queue []*functionCalls
	// entries counts the tenant's entries of each class that are not stored yet.
	entries [classes]int
}

// functionCalls is what one write stores.
type functionCalls struct {
	key     Key
	id      writeID
	minutes periods
	samples [classes]sample
}

// NewRecorder returns a recorder, which stores nothing until Run is called.
func NewRecorder(store *Store, log *slog.Logger) *Recorder {
	return &Recorder{
		store: store, log: log, warnings: rate.Sometimes{Interval: time.Minute},
		lastWrite: writeID{Recorder: rand.Int64()},
	}
}

// Record counts a call that has ended, and keeps it if there is space. It takes one lock, the tenant's own, and never
// waits for storage.
func (r *Recorder) Record(key Key, e Entry) {
	for {
		found, ok := r.tenants.Load(key.Tenant)
		if !ok {
			found, _ = r.tenants.LoadOrStore(key.Tenant, &tenantCalls{
				uid: key.Tenant, servedAt: time.Now().Add(-tenantMemory), functions: map[types.UID]*functionCalls{},
			})
		}
		if r.add(found.(*tenantCalls), key, &e) {
			return
		}
	}
}

// add reports false if the tenant has just been removed from the recorder, and must be looked up again.
func (r *Recorder) add(t *tenantCalls, key Key, e *Entry) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.functions == nil {
		return false
	}
	f := t.functions[key.Function]
	if f == nil {
		if len(t.queue) >= maxFunctions {
			return true
		}
		f = &functionCalls{key: key}
		t.functions[key.Function] = f
		t.queue = append(t.queue, f)
	}
	ended := e.Time.Add(e.Duration).Unix()
	f.minutes.at(time.Unix(ended-ended%60, 0)).count(e)
	f.minutes = f.minutes[max(len(f.minutes)-maxMinutes, 0):]

	c := e.class()
	mayGrow := t.entries[c] < fewEntries || t.entries[c] < tenantEntries && r.entries.Load() < routerEntries
	if f.samples[c].offer(e, mayGrow) {
		t.entries[c]++
		r.entries.Add(1)
	}
	return true
}
