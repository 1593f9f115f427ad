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

	// These limit how many entries may wait for storage. Once half of maxPending are waiting, a tenant's limit drops
	// to minPendingPerTenant, so that a few tenants cannot fill the queue for all the others.
	maxPendingPerTenant = 1000
	minPendingPerTenant = 20
	maxPending          = 20_000
	// storeTimeout is how long Record waits for an entry to be stored, and how long Close waits for all entries.
	storeTimeout          = 2 * time.Second
	firstRetry, lastRetry = 50 * time.Millisecond, time.Second
)

// Trail holds all tenants' entries. Any number of processes may write and read it.
// It has a goroutine only while entries wait.
type Trail struct {
	stream   *stream.Stream
	log      *slog.Logger
	lost     prometheus.Counter
	warnings rate.Sometimes
	// storageDown is set from a failure to store an entry until the next success.
	storageDown atomic.Bool

	// sendCtx ends when the sender must give up on the pending entries.
	sendCtx    context.Context
	cancelSend context.CancelFunc
	sender     sync.WaitGroup

	// mu guards the fields below.
	mu sync.Mutex
	// queue holds the pending entries. The first is the one being sent.
	queue []pending
	// byTenant counts each tenant's entries in queue.
	byTenant map[types.UID]int
	closed   bool
}

// pending is an entry that waits for storage. stored is closed once the entry is stored or given up.
type pending struct {
	Entry
	stored chan struct{}
}

// New returns a trail without contacting the server. The caller must close the trail before conn.
func New(conn *stream.Conn, metrics prometheus.Registerer, log *slog.Logger) *Trail {
	return newTrail(conn, perClass, totalBytes, metrics, log)
}

func newTrail(conn *stream.Conn, perClass, totalBytes int64, metrics prometheus.Registerer, log *slog.Logger) *Trail {
	t := &Trail{
		stream: conn.Stream(stream.Config{
			Name:          "audit",
			MaxBytes:      totalBytes,
			MaxAge:        retention,
			MaxPerSubject: perClass,
			Queue:         true,
		}),
		log:      log,
		warnings: rate.Sometimes{Interval: time.Minute},
		byTenant: map[types.UID]int{},
		lost: promauto.With(metrics).NewCounter(prometheus.CounterOpts{
			Name: "tenon_audit_lost_total",
			Help: "Entries of the audit trail that went to the log, since storage was away for too long.",
		}),
	}
	t.sendCtx, t.cancelSend = context.WithCancel(context.Background())
	return t
}

// Trim deletes the oldest entries of the largest shares whenever the stream fills, until ctx ends. Only one process at
// a time runs it. Each class of a tenant's entries is a share of its own; see [Entry.subject].
func (t *Trail) Trim(ctx context.Context) {
	t.stream.Trim(ctx, func(subject string) string { return subject }, t.warnStorageDown)
}

func (t *Trail) warnStorageDown(err error) {
	t.warnings.Do(func() { t.log.Warn("the storage of the audit trail is away", "error", err) })
}

// Record returns once e is stored or storeTimeout has passed, and at once while storage is down.
// It sets the Time, derives the Outcome from the Status, and generates an ID if e has none. Of two
// entries with the same ID, only one is kept.
func (t *Trail) Record(e Entry) {
	e.ID = cmp.Or(e.ID, rand.Text())
	e.Time = time.Now().UTC()
	e.Outcome = outcomeOf(e.Status)
	p := pending{e.bounded(), make(chan struct{})}
	if !t.enqueue(p) {
		t.logLost(p.Entry)
	} else if !t.storageDown.Load() {
		select {
		case <-p.stored:
		case <-time.After(storeTimeout):
		}
	}
}

// OperatorHeader names the person on whose behalf the web console calls the operator API. Its
// value is a URL query with the parameters name and address.
const OperatorHeader = "X-Tenon-Operator"

// RecordOperator records a change that the operator's request r has made to a tenant. detail is
// the label that was changed, as name=value.
func (t *Trail) RecordOperator(r *http.Request, ns *corev1.Namespace, action, detail string) {
	e := Entry{
		Tenant:    ns.Name,
		TenantUID: ns.UID,
		Actor:     Actor{Kind: Operator},
		Action:    action,
		Changes:   strings.Fields(detail),
		Status:    http.StatusOK,
	}
	e.Address, _, _ = net.SplitHostPort(r.RemoteAddr)
	if who, _ := url.ParseQuery(r.Header.Get(OperatorHeader)); who.Has("address") {
		e.Actor.Name = who.Get("name")
		e.Address = oneLine(who.Get("address"), maxName)
	}
	t.Record(e)
}

// enqueue adds an entry to the queue, and starts the sender if the queue was empty. It reports
// false if the trail is closed or a limit is reached.
func (t *Trail) enqueue(p pending) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	all := len(t.queue)
	own := t.byTenant[p.TenantUID]
	crowded := own >= maxPendingPerTenant || all >= maxPending/2 && own >= minPendingPerTenant
	if t.closed || all >= maxPending || crowded && p.Actor.Kind != Operator {
		return false
	}
	t.byTenant[p.TenantUID]++
	t.queue = append(t.queue, p)
	if all == 0 {
		t.sender.Go(func() {
			for more := true; more; p, more = t.next() {
				t.store(p.Entry)
				close(p.stored)
			}
		})
	}
	return true
}

// next removes the entry that has just been sent from the queue, and returns the next entry, if there is any.
func (t *Trail) next() (p pending, ok bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	uid := t.queue[0].TenantUID
	t.byTenant[uid]--
	if t.byTenant[uid] == 0 {
		delete(t.byTenant, uid)
	}
	t.queue = t.queue[1:]
	if len(t.queue) == 0 {
		t.queue = nil
		return p, false
	}
	return t.queue[0], true
}

// store retries until e is stored, or until sendCtx ends.
func (t *Trail) store(e Entry) {
	for wait := firstRetry; t.sendCtx.Err() == nil; wait = min(2*wait, lastRetry) {
		_, err := t.stream.Append(t.sendCtx, e.subject(), e.ID, e.encode())
		t.storageDown.Store(err != nil)
		if err == nil {
			return
		}
		t.warnStorageDown(err)
		lifecycle.Sleep(t.sendCtx, wait)
	}
	t.logLost(e)
}

// logLost writes an entry that could not be stored to the process's log, as a last resort.
func (t *Trail) logLost(e Entry) {
	t.lost.Inc()
	t.log.Warn("an audit entry could not be stored", "namespace", e.Tenant, "entry", string(e.encode()))
}

// Close waits up to storeTimeout for the pending entries to be stored, and logs the rest.
func (t *Trail) Close() error {
	t.mu.Lock()
	t.closed = true
	t.mu.Unlock()
	defer t.cancelSend()
	defer time.AfterFunc(storeTimeout, t.cancelSend).Stop()
	t.sender.Wait()
	return nil
}
