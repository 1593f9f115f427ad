package audit

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/store/stream"
)

const (
	retention = 400 * 24 * time.Hour
	// perClass is how many entries a tenant keeps of each class; see [Entry.subject].
	perClass   = 5000
	totalBytes = 1 << 30

	// How many entries may wait for storage. Once half of allWaiting do, a tenant
	// gets only fewWaiting, so that a few cannot leave the others none.
	tenantWaiting, fewWaiting, allWaiting = 1000, 20, 20_000
	// patience is how long Record waits for an entry to be stored, and Close for all of them.
	patience              = 2 * time.Second
	firstRetry, lastRetry = 50 * time.Millisecond, time.Second
)

// Trail holds all tenants' entries. Any number of processes may write and read it.
// It has a goroutine only while entries wait.
type Trail struct {
	stream   *stream.Stream
	log      *slog.Logger
	lost     prometheus.Counter
	warnings rate.Sometimes
	// away is set from a failure to store until the next success.
	away atomic.Bool

	life   context.Context
	end    context.CancelFunc
	sender sync.WaitGroup

	mu sync.Mutex
	// queue's first entry is the one being sent.
	queue    []waiting
	byTenant map[types.UID]int
	closed   bool
}

type waiting struct {
	Entry
	stored chan struct{}
}

// New asks nothing of the server yet. The trail is closed before conn.
func New(conn *stream.Conn, metrics prometheus.Registerer, log *slog.Logger) *Trail {
	return newTrail(conn, perClass, totalBytes, metrics, log)
}

func newTrail(conn *stream.Conn, perClass, totalBytes int64, metrics prometheus.Registerer, log *slog.Logger) *Trail {
	t := &Trail{
		stream: conn.Stream(stream.Config{Name: "audit", MaxBytes: totalBytes, MaxAge: retention, MaxPerSubject: perClass, Queue: true}),
		log:    log, warnings: rate.Sometimes{Interval: time.Minute}, byTenant: map[types.UID]int{},
		lost: promauto.With(metrics).NewCounter(prometheus.CounterOpts{
			Name: "tenon_audit_lost_total", Help: "Entries of the audit trail that went to the log, since storage was away for too long.",
		}),
	}
	t.life, t.end = context.WithCancel(context.Background())
	return t
}

// Trim has the longest trails give way when the stream fills, until ctx ends. One process at a time runs it.
// Each class of a tenant's entries is a share of its own; see [Entry.subject].
func (t *Trail) Trim(ctx context.Context) {
	t.stream.Trim(ctx, func(subject string) string { return subject }, t.warnAway)
}

func (t *Trail) warnAway(err error) {
	t.warnings.Do(func() { t.log.Warn("the storage of the audit trail is away", "error", err) })
}

// Record returns once e is stored, or at once while storage is away. It fills in the Time, the
// Outcome by the Status and, unless one is given, the ID. Of two with one ID, one is kept.
func (t *Trail) Record(e Entry) {
	e.ID, e.Time, e.Outcome = cmp.Or(e.ID, rand.Text()), time.Now().UTC(), outcomeOf(e.Status)
	w := waiting{e.bounded(), make(chan struct{})}
	if !t.enqueue(w) {
		t.lose(w.Entry)
	} else if !t.away.Load() {
		select {
		case <-w.stored:
		case <-time.After(patience):
		}
	}
}

// OperatorHeader has, as a query, the name and address of whom the web console acts for.
const OperatorHeader = "X-Tenon-Operator"

// RecordOperator enters a change that a request of the operator's has made to a tenant. detail is the label, as name=value.
func (t *Trail) RecordOperator(r *http.Request, ns *corev1.Namespace, action, detail string) {
	e := Entry{Tenant: ns.Name, TenantUID: ns.UID, Actor: Actor{Kind: Operator}, Action: action, Changes: strings.Fields(detail), Status: http.StatusOK}
	e.Address, _, _ = net.SplitHostPort(r.RemoteAddr)
	if who, _ := url.ParseQuery(r.Header.Get(OperatorHeader)); who.Has("address") {
		e.Actor.Name, e.Address = who.Get("name"), oneLine(who.Get("address"), maxName)
	}
	t.Record(e)
}

func (t *Trail) enqueue(w waiting) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	all, own := len(t.queue), t.byTenant[w.TenantUID]
	crowded := own >= tenantWaiting || all >= allWaiting/2 && own >= fewWaiting
	if t.closed || all >= allWaiting || crowded && w.Actor.Kind != Operator {
		return false
	}
	t.byTenant[w.TenantUID]++
	if t.queue = append(t.queue, w); all == 0 {
		t.sender.Go(func() {
			for more := true; more; w, more = t.next() {
				t.store(w.Entry)
				close(w.stored)
			}
		})
	}
	return true
}

// next drops the first entry, and returns the one after it.
func (t *Trail) next() (w waiting, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	uid := t.queue[0].TenantUID
	if t.byTenant[uid]--; t.byTenant[uid] == 0 {
		delete(t.byTenant, uid)
	}
	if t.queue = t.queue[1:]; len(t.queue) == 0 {
		t.queue = nil
		return w, false
	}
	return t.queue[0], true
}

func (t *Trail) store(e Entry) {
	for wait := firstRetry; t.life.Err() == nil; wait = min(2*wait, lastRetry) {
		_, err := t.stream.Append(t.life, e.subject(), e.ID, e.encode())
		if t.away.Store(err != nil); err == nil {
			return
		}
		t.warnAway(err)
		lifecycle.Sleep(t.life, wait)
	}
	t.lose(e)
}

// lose leaves an entry in the one place that is left.
func (t *Trail) lose(e Entry) {
	t.lost.Inc()
	t.log.Warn("an audit entry could not be stored", "namespace", e.Tenant, "entry", string(e.encode()))
}

// Close stores the last entries.
func (t *Trail) Close() error {
	t.mu.Lock()
	t.closed = true
	t.mu.Unlock()
	defer t.end()
	defer time.AfterFunc(patience, t.end).Stop()
	t.sender.Wait()
	return nil
}
