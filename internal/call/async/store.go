package async

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/fair"
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

const (
	// The NATS server writes one message at a time, so a tenant may have only a few requests waiting there.
	allRequests, tenantRequests = 128, 8
	// queueTimeout is how long a request waits for a slot, or for its tenant's lock.
	queueTimeout = 10 * time.Second
	// recordOverhead is what a record takes on the disk beside its data. A call's size is rounded up to a multiple of
	// sizeStep, so that most changes leave its subject as it is.
	recordOverhead, sizeStep = 400, 1 << 10
)

// errChanged means that another writer has changed the record since it was read.
var errChanged = errors.New("the call has changed meanwhile")

var errFull error = &apierror.Error{
	Status:     http.StatusServiceUnavailable,
	RetryAfter: 10 * time.Second,
	Message: "the installation's storage of calls has no room for more of this tenant's; " +
		"try again when some have run, and tell the operator if that lasts",
}

// Store holds all tenants' calls. Any number of processes may each have one on the same stream. It has no goroutine.
type Store struct {
	stream   *stream.Stream
	plans    *tenant.Plans
	requests *fair.Slots
	quotas   quotas

	submitted *prometheus.CounterVec
	log       *slog.Logger
	warnings  rate.Sometimes
}

// NewStore returns a store. It does not contact the server yet.
func NewStore(conn *stream.Conn, plans *tenant.Plans, metrics prometheus.Registerer, log *slog.Logger) *Store {
	return newStore(conn, totalBytes, plans, metrics, log)
}

func newStore(
	conn *stream.Conn, total int64, plans *tenant.Plans, metrics prometheus.Registerer, log *slog.Logger,
) *Store {
	config := stream.Config{Name: "calls", MaxBytes: total, MaxPerSubject: 1, Queue: true, Rising: true}
	return &Store{
		stream:   conn.Stream(config),
		plans:    plans,
		requests: fair.NewSlots(allRequests, tenantRequests),
		submitted: promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "tenon_async_submitted_total",
			Help: "Requests to store a call, by result: stored, repeated, refused or unavailable.",
		}, []string{"result"}),
		log:      log,
		warnings: rate.Sometimes{Interval: time.Minute},
	}
}

// Limits returns the limits on t's stored calls. None of them is 0.
func (s *Store) Limits(t tenant.Tenant) plan.Async { return withCeilings(s.plans.Of(t).Async) }

type readerKey struct{}

// asReader marks the requests of a caller that only reads. They get slots of their own, so that no amount of polling
// delays the storing and delivery of a tenant's calls.
func asReader(ctx context.Context) context.Context { return context.WithValue(ctx, readerKey{}, "?") }

// request runs one request to the NATS server in one of the tenant's slots. Its error is errChanged or a refusal.
func (s *Store) request(ctx context.Context, uid types.UID, request func() error) error {
	queue, _ := ctx.Value(readerKey{}).(string)
	waiting, cancel := context.WithTimeout(ctx, queueTimeout)
	defer cancel()
	release, err := s.requests.Take(waiting, string(uid)+queue)
	if err == nil {
		err = request()
		release()
	}
	switch {
	case err == nil:
		return nil
	case stream.IsConflict(err):
		return errChanged
	case stream.IsFull(err):
		return errFull
	case ctx.Err() == nil:
		s.warnings.Do(func() { s.log.Warn("the storage of calls is away", "error", err) })
	}
	return apierror.Unavailable("the storage of calls", err)
}

func (s *Store) index(ctx context.Context, uid types.UID, filter string) (index stream.Index, err error) {
	err = s.request(ctx, uid, func() (err error) {
		index, err = s.stream.Index(ctx, filter)
		return err
	})
	return index, err
}

func (s *Store) latest(ctx context.Context, uid types.UID, filter string) (message *stream.Message, err error) {
	err = s.request(ctx, uid, func() (err error) {
		message, err = s.stream.Latest(ctx, filter)
		return err
	})
	return message, err
}

func (s *Store) purge(ctx context.Context, uid types.UID, filter string, before uint64) error {
	return s.request(ctx, uid, func() error { return s.stream.Purge(ctx, filter, before) })
}

// load returns nil if there is no such call.
func (s *Store) load(ctx context.Context, uid types.UID, id string) (*Call, error) {
	message, err := s.latest(ctx, uid, versionsOf(uid, id))
	if message == nil {
		return nil, err
	}
	return decode(*message)
}

func decode(message stream.Message) (*Call, error) {
	call := &Call{sequence: message.Sequence}
	call.stored, _ = parseEntry(message.Subject)
	if err := stream.UnpackJSON(message.Data, &call.record); err != nil {
		return nil, &apierror.Error{
			Status:  http.StatusInternalServerError,
			Cause:   err,
			Message: fmt.Sprintf("the call %s cannot be read: %v", call.stored.id, err),
		}
	}
	return call, nil
}

// save writes the call's next version, or returns errChanged if another writer has been first. It then deletes the old
// version and any parts that only that one used. If that fails, the deliverer's cleanup does it later.
func (s *Store) save(ctx context.Context, call *Call) error {
	data := stream.PackJSON(call.record)
	old := call.stored
	next := entry{tenant: call.Tenant, id: call.ID, state: call.State, since: old.since, function: call.Function}
	next.source = call.Source
	if next.state == Running {
		next.state = Waiting
	}
	if b := call.largeBody(); b != nil {
		next.parts = b.Key
		next.size = b.Size
	}
	next.size = (next.size + int64(len(data)) + recordOverhead + sizeStep - 1) / sizeStep * sizeStep
	if next != old {
		next.since = max(time.Now().UnixMilli(), old.since+1)
	}
	var sequence uint64
	err := s.request(ctx, call.Tenant, func() (err error) {
		sequence, err = s.stream.SwapAmong(ctx, versionsOf(call.Tenant, call.ID), next.subject(), call.sequence, data)
		return err
	})
	if err != nil {
		return err
	}
	if call.sequence != 0 && next != old {
		_ = s.request(ctx, call.Tenant, func() error { return s.stream.Delete(ctx, call.sequence) })
	}
	if old.parts != next.parts {
		_ = s.dropParts(ctx, partSet{call.Tenant, call.ID, old.parts})
	}
	call.stored = next
	call.sequence = sequence
	return nil
}
