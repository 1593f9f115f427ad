package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

const (
	// maxUnacknowledged has room for the 1000 that a push consumer of Fission's may have out when Tenon takes it over.
	maxUnacknowledged = 2048
	// pullTime is how long one request for a message waits.
	pullTime = 10 * time.Second
	// errCodeTooLarge and errCodeHeadersTooLarge are what a stream says of a message that it will never take.
	errCodeTooLarge, errCodeHeadersTooLarge = 10054, 10097
)

// reader is a session with a durable consumer.
type reader struct {
	*session
	broker *jetStream
	conn   *nats.Conn
	js     nats.JetStreamContext

	mu sync.Mutex
	// held has the messages that have come and are not acknowledged, by id, and size is theirs.
	held map[string]*nats.Msg
	size int
}

func (j *jetStream) consume(ctx context.Context, s *session) (err error) {
	r := &reader{session: s, broker: j, held: map[string]*nats.Msg{}}
	if err := r.connect(ctx); err != nil {
		return explainNATS(err)
	}
	defer r.conn.Close()
	if r.js, err = r.conn.JetStream(); err != nil {
		return err
	}
	info, err := r.prepare(ctx)
	if err != nil {
		return explainNATS(err)
	}
	sub, err := r.bind(info)
	if err != nil {
		return explainNATS(err)
	}
	s.consuming(fmt.Sprintf("Consuming the subject %s of the stream %s as the consumer %s.", s.config.topic, info.Stream, info.Name))

	var workers sync.WaitGroup
	workers.Go(func() { s.probe(ctx, func(ctx context.Context) error { return r.measure(ctx, info) }) })
	workers.Go(func() { r.keepAlive(ctx, &info.Config) })
	// A pull consumer is asked for a message when a worker is idle. A push consumer sends what it has room for.
	arrived, idle := make(chan string, maxUnacknowledged), make(chan struct{}, s.config.concurrency)
	for range s.config.concurrency {
		workers.Go(func() { r.work(ctx, arrived, idle) })
	}
	s.fail(explainNATS(r.receive(ctx, sub, arrived, idle)))
	_ = sub.Unsubscribe()
	workers.Wait()
	for _, msg := range r.held {
		_ = msg.Nak() // so that the next session need not wait for it
	}
	_ = r.conn.FlushTimeout(s.pace.farewell)
	return nil
}

// connect tries each server that the trigger names. It follows no others, and leaves it to the subscription to connect again.
func (r *reader) connect(ctx context.Context) (err error) {
	for _, i := range rand.Perm(len(r.broker.servers)) {
		dialer := &natsDialer{ctx: ctx, session: r.session, broker: r.broker}
		r.conn, err = nats.Connect(r.broker.servers[i].String(), slices.Concat(r.broker.login, []nats.Option{
			nats.Name("tenon " + r.trigger.Namespace + "/" + r.trigger.Name), nats.SetCustomDialer(dialer), nats.SkipHostLookup(),
			nats.NoReconnect(), nats.IgnoreDiscoveredServers(), nats.Timeout(brokerTimeout / 4), nats.FlusherTimeout(brokerTimeout / 4),
			nats.PingInterval(brokerTimeout / 2), nats.ErrorHandler(r.complain),
		})...)
		if err = cmp.Or(dialer.err, err); err == nil {
			r.conn.SetClosedHandler(func(conn *nats.Conn) { r.fail(explainNATS(cmp.Or(conn.LastError(), nats.ErrConnectionClosed))) })
			return nil
		}
	}
	return err
}

// complain ends the session if the server denies it something, but for publishing an answer, which can wait.
func (r *reader) complain(_ *nats.Conn, _ *nats.Subscription, err error) {
	if spec := &r.trigger.Spec; errors.Is(err, nats.ErrPermissionViolation) && !denies(err, spec.ResponseTopic) && !denies(err, spec.ErrorTopic) {
		r.fail(explainNATS(err))
	}
}

func denies(err error, subject string) bool {
	return errors.Is(err, nats.ErrPermissionViolation) && strings.Contains(err.Error(), strconv.Quote(subject))
}

func (r *reader) receive(ctx context.Context, sub *nats.Subscription, arrived chan<- string, idle <-chan struct{}) error {
	next, pulls := sub.NextMsgWithContext, sub.Type() == nats.PullSubscription
	if pulls {
		next = func(ctx context.Context) (*nats.Msg, error) { return pull(ctx, sub) }
	}
	for wanted := false; ; {
		if pulls && !wanted {
			select {
			case <-idle:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		msg, err := next(ctx)
		if err != nil && !errors.Is(err, nats.ErrSlowConsumer) { // what was dropped comes again
			return err
		}
		id := r.hold(msg)
		if wanted = id == ""; !wanted {
			arrived <- id
		}
	}
}

// pull returns nil if no message has come in a while.
func pull(ctx context.Context, sub *nats.Subscription) (*nats.Msg, error) {
	limited, cancel := context.WithTimeout(ctx, pullTime)
	defer cancel()
	msgs, err := sub.Fetch(1, nats.Context(limited))
	switch {
	case len(msgs) > 0:
		return msgs[0], nil
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, nats.ErrTimeout), errors.Is(err, nats.ErrConsumerLeadershipChanged):
		lifecycle.Sleep(ctx, 10*time.Millisecond)
		return nil, ctx.Err()
	}
	return nil, err
}

// hold returns a message's id, or "" for one that is held already or that there is no room for. That comes again.
func (r *reader) hold(msg *nats.Msg) string {
	meta, err := msg.Metadata()
	if err != nil {
		return ""
	}
	id := fmt.Sprintf("%s/%d", meta.Stream, meta.Sequence.Stream)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.held[id] != nil || len(r.held) >= maxUnacknowledged || len(r.held) >= r.config.concurrency && r.size >= maxHeld {
		return ""
	}
	r.held[id], r.size = msg, r.size+msg.Size()
	return id
}

func (r *reader) work(ctx context.Context, arrived <-chan string, idle chan<- struct{}) {
	for {
		select {
		case idle <- struct{}{}:
		default:
		}
		select {
		case <-ctx.Done():
			return
		case id := <-arrived:
			if err := r.handle(ctx, id); err != nil {
				r.fail(explainNATS(err))
				return
			}
		}
	}
}

func (r *reader) handle(ctx context.Context, id string) error {
	r.mu.Lock()
	msg := r.held[id]
	r.mu.Unlock()
	m, size := message{id: id, body: msg.Data}, msg.Size()
	for name, values := range msg.Header {
		for _, value := range values {
			m.headers = append(m.headers, [2]string{name, value})
		}
	}
	if err := r.deliver(ctx, m, r.publish); err != nil {
		return err
	}
	err := msg.AckSync(nats.AckWait(brokerTimeout / 4))
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.held, id)
	r.size -= size
	return err
}

// keepAlive tells the server of the messages that are still in work, however long a call or its retries take.
func (r *reader) keepAlive(ctx context.Context, config *nats.ConsumerConfig) {
	period := max(slices.Min(append([]time.Duration{config.AckWait}, config.BackOff...))/3, 100*time.Millisecond)
	for lifecycle.Sleep(ctx, period) {
		r.mu.Lock()
		held := slices.Collect(maps.Values(r.held))
		r.mu.Unlock()
		for _, msg := range held {
			_ = msg.InProgress() // if this fails, so does the session
		}
	}
}

func (r *reader) measure(ctx context.Context, durable *nats.ConsumerInfo) error {
	info, err := r.js.ConsumerInfo(durable.Stream, durable.Name, nats.Context(ctx))
	if errors.Is(err, nats.ErrConsumerNotFound) || errors.Is(err, nats.ErrStreamNotFound) {
		r.fail(explainNATS(err))
	} else if err == nil {
		r.series.setLag(r.config.topic, map[int32]int64{0: int64(info.NumPending) + int64(info.NumAckPending)})
	}
	return explainNATS(err)
}

func (r *reader) publish(ctx context.Context, subject string, m message) error {
	msg := &nats.Msg{Subject: subject, Data: m.body, Header: nats.Header{}}
	for _, h := range m.headers {
		// These are orders to the server. A function that echoes its request's would have its answers dropped as duplicates.
		if !strings.HasPrefix(h[0], "Nats-") {
			msg.Header.Add(h[0], h[1])
		}
	}
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout/4)
	defer cancel()
	_, err := r.js.PublishMsg(msg, nats.Context(ctx), nats.RetryAttempts(0))
	refused, _ := errors.AsType[*nats.APIError](err)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, nats.ErrMaxPayload), refused != nil && (refused.ErrorCode == errCodeTooLarge || refused.ErrorCode == errCodeHeadersTooLarge):
		return errOversized
	case errors.Is(err, nats.ErrNoStreamResponse):
		return fault("StreamNotFound", "No stream holds that subject; create one.")
	case denies(r.conn.LastError(), subject):
		err = r.conn.LastError()
	}
	return explainNATS(err)
}
