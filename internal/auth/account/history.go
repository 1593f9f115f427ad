package account

import (
	"context"
	"log/slog"
	"slices"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/datadir"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	// historyBytes holds about half a million owners who have revoked few keys.
	historyBytes = 128 << 20
	// maxRevoked is how many revoked keys of one owner are remembered by id.
	maxRevoked = 200
)

// Record is what is remembered of a console tenant's name, also once its namespace is gone.
type Record struct {
	// UID, Created and Version are those of the Namespace as it was last seen.
	UID       types.UID `json:"uid,omitempty"`
	Created   time.Time `json:"created,omitzero"`
	Version   uint64    `json:"version,omitempty"`
	Suspended bool      `json:"suspended,omitempty"`
	// Imported is set if those come from an export, and were not seen here.
	Imported bool `json:"imported,omitempty"`

	// Revoked holds the ids of the last revoked API keys. Forgotten is when the last one had to go to make room.
	Revoked   []string  `json:"revoked,omitempty"`
	Forgotten time.Time `json:"forgotten,omitzero"`
}

// MayHaveRevoked reports whether a key that was in force at a time may have been revoked since.
func (r Record) MayHaveRevoked(id string, inForceAt time.Time) bool {
	return slices.Contains(r.Revoked, id) || r.Forgotten.After(inForceAt)
}

// yieldsTo reports whether the other's view of the Namespace replaces r's. An import may tell of a namespace that was
// made later than the one here under that name. It must neither lift a suspension here, nor hide one that comes later.
func (r Record) yieldsTo(other Record) bool {
	switch {
	case other.UID == "":
		return false
	case other.UID == r.UID:
		return other.Version > r.Version && other.Suspended != r.Suspended
	case r.Imported && !other.Imported:
		return true
	case other.Imported && !r.Imported && r.Suspended:
		return false
	}
	return !other.Created.Before(r.Created)
}

// merge takes the newer of two views of the Namespace, and the revoked keys of both. It reports whether r changed.
func (r *Record) merge(other Record) (changed bool) {
	if r.yieldsTo(other) {
		r.UID, r.Created, r.Version, r.Suspended = other.UID, other.Created, other.Version, other.Suspended
		r.Imported = other.Imported
		changed = true
	}
	for _, id := range other.Revoked {
		if !slices.Contains(r.Revoked, id) {
			r.Revoked = append(r.Revoked, id)
			changed = true
		}
	}
	if other.Forgotten.After(r.Forgotten) {
		r.Forgotten = other.Forgotten
		changed = true
	}
	if extra := len(r.Revoked) - maxRevoked; extra > 0 {
		r.Revoked, r.Forgotten = r.Revoked[extra:], time.Now().UTC()
	}
	return changed
}

// Records keeps a Record for each name, in JetStream.
type Records struct{ stream *stream.Stream }

// NewRecords asks nothing of the server yet.
func NewRecords(conn *stream.Conn) Records {
	return Records{conn.Stream(stream.Config{Name: "owners", MaxBytes: historyBytes, MaxPerSubject: 1, Queue: true})}
}

// Get returns the zero Record for a name that has never been a tenant's.
func (rs Records) Get(ctx context.Context, name string) (Record, error) {
	r, _, err := rs.read(ctx, name)
	return r, err
}

func (rs Records) read(ctx context.Context, name string) (r Record, sequence uint64, err error) {
	message, err := rs.stream.Latest(ctx, name)
	if err != nil || message == nil {
		return r, 0, err
	}
	err = stream.UnpackJSON(message.Data, &r)
	return r, message.Sequence, err
}

// Each visits every record, until visit fails.
func (rs Records) Each(ctx context.Context, visit func(name string, r Record) error) error {
	return rs.stream.Each(ctx, "*", func(message stream.Message) error {
		var r Record
		if err := stream.UnpackJSON(message.Data, &r); err != nil {
			return err
		}
		return visit(message.Subject, r)
	})
}

// Add merges a record into the stored one. It is safe to repeat, and from several processes.
func (rs Records) Add(ctx context.Context, name string, news Record) error {
	ctx = datadir.WithReserve(ctx) // a suspension or revocation must be remembered on a full disk too
	for {
		r, sequence, err := rs.read(ctx, name)
		if err != nil || !r.merge(news) {
			return err
		}
		if _, err := rs.stream.Swap(ctx, name, sequence, stream.PackJSON(r)); !stream.IsConflict(err) {
			return err
		}
	}
}

// WatchedNamespaces is the cache of Namespaces, before it runs.
type WatchedNamespaces interface {
	Get(namespace, name string) *corev1.Namespace
	OnChange(func(namespace, name string))
}

// History remembers who has had a tenant, whether that was suspended, and which keys it has revoked, so that
// deleting a namespace undoes none of that. It records what it sees while a namespace exists, and so does not
// depend on seeing the deletion. Every console does the same, and they come to the same records.
type History struct {
	records Records
	queue   *work.Queue[string]

	mu sync.Mutex
	// seen holds the last view of each namespace that exists, and unsaved what has yet to be stored.
	seen    map[string]Record
	unsaved map[string]*Record
}

// NewHistory follows the cache, which must not be running yet.
func NewHistory(conn *stream.Conn, namespaces WatchedNamespaces, log *slog.Logger) *History {
	h := &History{records: NewRecords(conn), seen: map[string]Record{}, unsaved: map[string]*Record{}}
	h.queue = work.NewQueue(work.Options{Workers: 1, MaxBackoff: 5 * time.Second, Log: log}, h.save)
	namespaces.OnChange(func(_, name string) { h.observe(name, namespaces.Get("", name)) })
	return h
}

// Run stores what has been seen, until ctx ends.
func (h *History) Run(ctx context.Context) { h.queue.Run(ctx) }

// observe takes a nil ns for one that is gone.
func (h *History) observe(name string, ns *corev1.Namespace) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if ns == nil || !tenant.Of(ns).Console {
		delete(h.seen, name)
		return
	}
	version, _ := strconv.ParseUint(ns.ResourceVersion, 10, 64)
	now := Record{UID: ns.UID, Created: ns.CreationTimestamp.UTC(), Version: version, Suspended: keptOut(ns)}
	if last := h.seen[name]; last.UID != now.UID || last.Suspended != now.Suspended {
		h.seen[name] = now
		h.noteLocked(name, now)
	}
}

// keptOut reports whether the operator has suspended a tenant: by the label for that, or by removing Tenon's.
func keptOut(ns *corev1.Namespace) bool {
	return tenant.Of(ns).Suspended || ns.Labels[tenant.Label] != "true" && tenant.PhaseOf(ns) != ""
}

func (h *History) noteLocked(name string, news Record) {
	next := h.unsavedLocked(name)
	if news.UID != "" { // the watch is in order, so its last word counts
		next.UID, next.Created, next.Version, next.Suspended = news.UID, news.Created, news.Version, news.Suspended
	}
	next.merge(Record{Revoked: news.Revoked})
	h.unsaved[name] = &next
	h.queue.Add(name)
}

// unsavedLocked returns a copy.
func (h *History) unsavedLocked(name string) (r Record) {
	if news := h.unsaved[name]; news != nil {
		r = *news
		r.Revoked = slices.Clone(r.Revoked)
	}
	return r
}

func (h *History) save(ctx context.Context, name string) error {
	h.mu.Lock()
	news := h.unsaved[name]
	h.mu.Unlock()
	if news == nil {
		return nil
	}
	if err := h.records.Add(ctx, name, *news); err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.unsaved[name] == news {
		delete(h.unsaved, name)
	}
	return nil
}

// of returns what is known of a name, stored or not.
func (h *History) of(ctx context.Context, name string) (Record, error) {
	h.mu.Lock()
	news := h.unsavedLocked(name)
	h.mu.Unlock()
	r, err := h.records.Get(ctx, name)
	r.merge(news)
	return r, err
}

// revoke records a revoked key: at once if it can, and else later, since revoking must work without storage.
func (h *History) revoke(ctx context.Context, name, id string) {
	h.mu.Lock()
	h.noteLocked(name, Record{Revoked: []string{id}})
	h.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_ = h.save(ctx, name) // the queue tries again
}
