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
	// Imported is set if the fields above come from an export, and were not observed in this installation.
	Imported bool `json:"imported,omitempty"`

	// Revoked holds the ids of the most recently revoked API keys. Forgotten is when an id was last dropped from it, to
	// stay within maxRevoked.
	Revoked   []string  `json:"revoked,omitempty"`
	Forgotten time.Time `json:"forgotten,omitzero"`
}

// MayHaveRevoked reports whether a key that was in force at a time may have been revoked since.
func (r Record) MayHaveRevoked(id string, inForceAt time.Time) bool {
	return slices.Contains(r.Revoked, id) || r.Forgotten.After(inForceAt)
}

// isReplacedBy reports whether the other record's view of the Namespace replaces r's. An imported record may describe a
// namespace that was made later than the one with that name here. Even so it must neither lift a suspension here, nor
// hide a suspension that comes later.
func (r Record) isReplacedBy(other Record) bool {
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
	if r.isReplacedBy(other) {
		r.setNamespace(other)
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
		r.Revoked = r.Revoked[extra:]
		r.Forgotten = time.Now().UTC()
	}
	return changed
}

// setNamespace copies the fields that describe the Namespace.
func (r *Record) setNamespace(from Record) {
	r.UID = from.UID
	r.Created = from.Created
	r.Version = from.Version
	r.Suspended = from.Suspended
}

// Records keeps a Record for each name, in JetStream.
type Records struct{ stream *stream.Stream }

// NewRecords returns the records on a connection. It makes no request yet.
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
func (rs Records) Add(ctx context.Context, name string, update Record) error {
	ctx = datadir.WithReserve(ctx) // a suspension or revocation must be remembered on a full disk too
	for {
		r, sequence, err := rs.read(ctx, name)
		if err != nil || !r.merge(update) {
			return err
		}
		_, err = rs.stream.Swap(ctx, name, sequence, stream.PackJSON(r))
		if !stream.IsConflict(err) {
			return err
		}
	}
}

// WatchedNamespaces is the cache of Namespaces, before it runs.
type WatchedNamespaces interface {
	Get(namespace, name string) *corev1.Namespace
	OnChange(func(namespace, name string))
}

// History remembers who has had a tenant, whether it was suspended, and which keys it has revoked, so that deleting a
// namespace undoes none of that. It records a namespace's state while that exists, and so does not depend on seeing the
// deletion. Every console replica does the same, and merging makes them agree.
type History struct {
	records recordStore
	queue   *work.Queue[string]

	// mu guards seen and unsaved. It is never held during a request to the store.
	mu sync.Mutex
	// seen holds the last view of each namespace that exists. unsaved holds the updates that are not stored yet. Each
	// change replaces the pointer there, so that save can tell whether one came while it was writing.
	seen    map[string]Record
	unsaved map[string]*Record
}

// recordStore is the part of [Records] that a History uses.
type recordStore interface {
	Get(ctx context.Context, name string) (Record, error)
	Add(ctx context.Context, name string, update Record) error
}

// NewHistory returns a history that watches the cache, which must not be running yet.
func NewHistory(conn *stream.Conn, namespaces WatchedNamespaces, log *slog.Logger) *History {
	return newHistory(NewRecords(conn), namespaces, log)
}

func newHistory(records recordStore, namespaces WatchedNamespaces, log *slog.Logger) *History {
	h := &History{records: records, seen: map[string]Record{}, unsaved: map[string]*Record{}}
	h.queue = work.NewQueue(work.Options{Workers: 1, MaxBackoff: 5 * time.Second, Log: log}, h.save)
	namespaces.OnChange(func(_, name string) { h.observe(name, namespaces.Get("", name)) })
	return h
}

// Run stores what has been seen, until ctx ends.
func (h *History) Run(ctx context.Context) { h.queue.Run(ctx) }

// observe records a change to a namespace. ns is nil if it has been deleted.
func (h *History) observe(name string, ns *corev1.Namespace) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if ns == nil || !tenant.Of(ns).Console {
		delete(h.seen, name)
		return
	}
	version, _ := strconv.ParseUint(ns.ResourceVersion, 10, 64)
	now := Record{UID: ns.UID, Created: ns.CreationTimestamp.UTC(), Version: version, Suspended: isSuspended(ns)}
	if last := h.seen[name]; last.UID != now.UID || last.Suspended != now.Suspended {
		h.seen[name] = now
		h.noteLocked(name, now)
	}
}

// isSuspended reports whether the operator has suspended a tenant: by tenant.SuspendedLabel, or by removing
// tenant.Label.
func isSuspended(ns *corev1.Namespace) bool {
	return tenant.Of(ns).Suspended || ns.Labels[tenant.Label] != "true" && tenant.PhaseOf(ns) != ""
}

// noteLocked adds an update to what is unsaved of a name, and queues the save.
func (h *History) noteLocked(name string, update Record) {
	next := h.unsavedLocked(name)
	if update.UID != "" { // the watch delivers changes in order, so the latest wins
		next.setNamespace(update)
	}
	next.merge(Record{Revoked: update.Revoked})
	h.unsaved[name] = &next
	h.queue.Add(name)
}

// unsavedLocked returns a copy of a name's unsaved update, or the zero Record.
func (h *History) unsavedLocked(name string) (r Record) {
	if update := h.unsaved[name]; update != nil {
		r = *update
		r.Revoked = slices.Clone(r.Revoked)
	}
	return r
}

func (h *History) save(ctx context.Context, name string) error {
	h.mu.Lock()
	update := h.unsaved[name]
	h.mu.Unlock()
	if update == nil {
		return nil
	}
	if err := h.records.Add(ctx, name, *update); err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.unsaved[name] == update {
		delete(h.unsaved, name)
	}
	return nil
}

// get returns what is known of a name, stored or not.
func (h *History) get(ctx context.Context, name string) (Record, error) {
	h.mu.Lock()
	update := h.unsavedLocked(name)
	h.mu.Unlock()
	r, err := h.records.Get(ctx, name)
	r.merge(update)
	return r, err
}

// revoke records a revoked key. If the store does not take it within a second, it is saved later, because revoking a
// key must work while storage is down.
func (h *History) revoke(ctx context.Context, name, id string) {
	h.mu.Lock()
	h.noteLocked(name, Record{Revoked: []string{id}})
	h.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_ = h.save(ctx, name) // the queue tries again
}
