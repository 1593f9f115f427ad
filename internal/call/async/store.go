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
	// The server writes one message at a time, so a tenant may have only a few requests in line there.
	allRequests, tenantRequests = 128, 8
	// turnPatience is how long one waits for its turn.
	turnPatience = 10 * time.Second
	// recordOverhead is what a record takes on the disk beside its data. A size is rounded up to sizeStep, so that most changes leave the subject alone.
	recordOverhead, sizeStep = 400, 1 << 10
)

// errChanged says that another has written the record since it was read.
var errChanged = errors.New("the call has changed meanwhile")

var errFull error = &apierror.Error{Status: http.StatusServiceUnavailable, RetryAfter: 10 * time.Second,
	Message: "the installation's storage of calls has no room for more of this tenant's; try again when some have run, and tell the operator if that lasts"}

// Store holds all tenants' calls. Any number of processes may use it. It has no goroutine.
type Store struct {
	stream   *stream.Stream
	plans    *tenant.Plans
	requests *fair.Slots
	rooms    rooms

	submitted *prometheus.CounterVec
	log       *slog.Logger
	warnings  rate.Sometimes
}

// NewStore asks nothing of the server yet.
func NewStore(conn *stream.Conn, plans *tenant.Plans, metrics prometheus.Registerer, log *slog.Logger) *Store {
	return newStore(conn, totalBytes, plans, metrics, log)
}

func newStore(conn *stream.Conn, total int64, plans *tenant.Plans, metrics prometheus.Registerer, log *slog.Logger) *Store {
	return &Store{
		stream: conn.Stream(stream.Config{Name: "calls", MaxBytes: total, MaxPerSubject: 1, Queue: true, Rising: true}),
		plans:  plans, requests: fair.NewSlots(allRequests, tenantRequests), log: log, warnings: rate.Sometimes{Interval: time.Minute},
		submitted: promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "tenon_async_submitted_total", Help: "Requests to store a call, by result: stored, repeated, refused or unavailable.",
		}, []string{"result"}),
	}
}

// Limits returns those that t is held to.
func (s *Store) Limits(t tenant.Tenant) plan.Async { return withCeilings(s.plans.Of(t).Async) }

type lookingKey struct{}

// looking marks the work of those who only read. They have a line of their own, so that no amount of polling holds up a tenant's calls.
func looking(ctx context.Context) context.Context { return context.WithValue(ctx, lookingKey{}, "?") }

// ask makes a request in the tenant's turn. Its error is errChanged or a refusal.
func (s *Store) ask(ctx context.Context, uid types.UID, request func() error) error {
	line, _ := ctx.Value(lookingKey{}).(string)
	patience, cancel := context.WithTimeout(ctx, turnPatience)
	defer cancel()
	release, err := s.requests.Take(patience, string(uid)+line)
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
	err = s.ask(ctx, uid, func() (err error) {
		index, err = s.stream.Index(ctx, filter)
		return err
	})
	return index, err
}

func (s *Store) latest(ctx context.Context, uid types.UID, filter string) (message *stream.Message, err error) {
	err = s.ask(ctx, uid, func() (err error) {
		message, err = s.stream.Latest(ctx, filter)
		return err
	})
	return message, err
}

func (s *Store) purge(ctx context.Context, uid types.UID, filter string, before uint64) error {
	return s.ask(ctx, uid, func() error { return s.stream.Purge(ctx, filter, before) })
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
		return nil, &apierror.Error{Status: http.StatusInternalServerError, Cause: err, Message: fmt.Sprintf("the call %s cannot be read: %v", call.stored.id, err)}
	}
	return call, nil
}

// save writes the call's next version, unless another has. Once that is stored, it
// deletes what the old one leaves behind. Should that fail, the courier does it later.
func (s *Store) save(ctx context.Context, call *Call) error {
	data, old := stream.PackJSON(call.record), call.stored
	next := entry{tenant: call.Tenant, id: call.ID, state: call.State, since: old.since, function: call.Function}
	next.source = call.Source
	if next.state == Running {
		next.state = Waiting
	}
	next.parts, next.size = call.parts()
	next.size = (next.size + int64(len(data)) + recordOverhead + sizeStep - 1) / sizeStep * sizeStep
	if next != old {
		next.since = max(time.Now().UnixMilli(), old.since+1)
	}
	var sequence uint64
	if err := s.ask(ctx, call.Tenant, func() (err error) {
		sequence, err = s.stream.SwapAmong(ctx, versionsOf(call.Tenant, call.ID), next.subject(), call.sequence, data)
		return err
	}); err != nil {
		return err
	}
	if call.sequence != 0 && next != old {
		_ = s.ask(ctx, call.Tenant, func() error { return s.stream.Delete(ctx, call.sequence) })
	}
	if old.parts != next.parts {
		_ = s.dropParts(ctx, partSet{call.Tenant, call.ID, old.parts})
	}
	call.stored, call.sequence = next, sequence
	return nil
}
