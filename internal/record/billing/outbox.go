package billing

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/record/usage"
	"github.com/tenon-faas/tenon/internal/store/stream"
)

const (
	// stateSize is the size of the stream that holds one record for each tenant and one position for each URL.
	stateSize  = 128 << 20
	pollPeriod = 500 * time.Millisecond
	// countPeriod is how often the parked events are counted.
	countPeriod = 5 * time.Second
)

// clock is the source of time for retries and signatures, which tests replace.
type clock interface {
	Now() time.Time
	After(time.Duration) <-chan time.Time
}

type wallClock struct{}

func (wallClock) Now() time.Time                         { return time.Now() }
func (wallClock) After(d time.Duration) <-chan time.Time { return time.After(d) }

// outbox keeps events until every URL has accepted them. The URLs share one stream, in which each
// has its own position.
type outbox struct {
	settings              Settings
	events, state, parked *stream.Stream
	hooks                 []*hook
	client                *http.Client
	clock                 clock
	log                   *slog.Logger
	backlog, parkedNow    *prometheus.GaugeVec
}

func newOutbox(conn *stream.Conn, settings Settings, metrics prometheus.Registerer, log *slog.Logger) *outbox {
	with := promauto.With(metrics)
	byHook := []string{"hook"}
	o := &outbox{
		settings: settings, clock: wallClock{}, log: log,
		events: conn.Stream(stream.Config{Name: "hooks", MaxBytes: settings.Backlog, Rising: true}),
		state:  conn.Stream(stream.Config{Name: "billing", MaxBytes: stateSize, MaxPerSubject: 1, Queue: true}),
		parked: conn.Stream(stream.Config{Name: "parked", MaxBytes: parkedSize, MaxPerSubject: 1, Queue: true}),
		client: &http.Client{
			Transport: http.DefaultTransport.(*http.Transport).Clone(), Timeout: attemptTimeout,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		backlog: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "tenon_hook_backlog",
			Help: "Events that a URL has yet to take.",
		}, byHook),
		parkedNow: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "tenon_hook_parked_events", Help: "Events that a URL has rejected, and that wait for the operator.",
		}, byHook),
	}
	attempts := with.NewCounterVec(prometheus.CounterOpts{
		Name: "tenon_hook_attempts_total",
		Help: "Events that were sent to a URL, by outcome.",
	}, []string{"hook", "outcome"})
	lost := with.NewCounterVec(prometheus.CounterOpts{
		Name: "tenon_hook_lost_events_total",
		Help: "Events that were gone before a URL had taken them.",
	}, byHook)
	for i, text := range settings.URLs {
		u, _ := url.Parse(text)                   // Settings.Check has validated it
		name := fmt.Sprintf("%d:%s", i+1, u.Host) // the rest may be secret
		o.parkedNow.WithLabelValues(name).Set(0)
		o.hooks = append(o.hooks, &hook{
			outbox:    o,
			url:       text,
			name:      name,
			subject:   fmt.Sprintf("hook.%x", sha256.Sum256([]byte(text))),
			wake:      make(chan struct{}, 1),
			delivered: attempts.WithLabelValues(name, "delivered"),
			failed:    attempts.WithLabelValues(name, "failed"),
			lost:      lost.WithLabelValues(name),
		})
	}
	return o
}

// add stores events for delivery. It may store an event a second time, in which case a receiver gets it twice.
func (o *outbox) add(ctx context.Context, events []event) error {
	for _, e := range events {
		if _, err := o.events.Append(ctx, "event", e.ID, stream.Pack(e.Body)); err != nil {
			return err
		}
	}
	return nil
}

func (o *outbox) announce(ctx context.Context, round usage.Round) error {
	return o.add(ctx, usageEvents(round))
}

// run runs a sender for each URL, and maintains the stream, until ctx ends.
func (o *outbox) run(ctx context.Context) {
	defer o.client.CloseIdleConnections()
	var senders sync.WaitGroup
	defer senders.Wait()
	for _, h := range o.hooks {
		senders.Go(func() { h.run(ctx) })
	}
	counts := rate.Sometimes{Interval: countPeriod}
	for configured := false; ; {
		counts.Do(func() { _ = o.countParked(ctx) })
		configured = configured || o.events.Configure(ctx) == nil
		_ = o.maintain(ctx) // the usage aggregator already warns when storage is down
		if !lifecycle.Sleep(ctx, pollPeriod) {
			return
		}
	}
}

// maintain updates the backlog metric, wakes the senders that have work, and deletes the events
// that every URL has received.
func (o *outbox) maintain(ctx context.Context) error {
	held, err := o.events.State(ctx)
	if err != nil {
		return err
	}
	slowest := held.Last
	for _, h := range o.hooks {
		done := min(max(h.done.Load(), held.First-1), held.Last)
		slowest = min(slowest, done)
		o.backlog.WithLabelValues(h.name).Set(float64(held.Last - done))
		if done < held.Last {
			lifecycle.Notify(h.wake)
		}
	}
	if slowest < held.First {
		return nil
	}
	return o.events.Purge(ctx, ">", slowest+1)
}
