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
	// maxUnacknowledged bounds the messages in memory. It is above the 1000 that a push consumer of
	// Fission's may have outstanding when Tenon takes it over.
	maxUnacknowledged = 2048
	// pullTimeout is how long one request for a message waits.
	pullTimeout = 10 * time.Second
	// errCodeTooLarge and errCodeHeadersTooLarge are JetStream's codes for a message that it will never accept.
	errCodeTooLarge, errCodeHeadersTooLarge = 10054, 10097
)

// natsSession is a session that reads from a durable JetStream consumer.
type natsSession struct {
	*session
	broker *jetStream
	conn   *nats.Conn
	js     nats.JetStreamContext

	// mu guards held and size.
	mu sync.Mutex
	// held has the messages that have arrived and are not yet acknowledged, by id. size is their total size.
	held map[string]*nats.Msg
	size int
}

func (j *jetStream) consume(ctx context.Context, s *session) (err error) {
	n := &natsSession{session: s, broker: j, held: map[string]*nats.Msg{}}
	if err := n.connect(ctx); err != nil {
		return explainNATS(err)
	}
	defer n.conn.Close()
	if n.js, err = n.conn.JetStream(); err != nil {
		return err
	}
	info, err := n.ensureDurable(ctx)
	if err != nil {
		return explainNATS(err)
	}
	sub, err := n.bind(info)
	if err != nil {
		return explainNATS(err)
	}
	s.markConsuming(fmt.Sprintf("Consuming the subject %s of the stream %s as the consumer %s.",
		s.config.topic, info.Stream, info.Name))

	var workers sync.WaitGroup
	workers.Go(func() { s.probe(ctx, func(ctx context.Context) error { return n.updateLag(ctx, info) }) })
	workers.Go(func() { n.keepAlive(ctx, &info.Config) })
	// A pull consumer is asked for a message whenever a worker is idle. A push consumer sends messages
	// unasked, up to its MaxAckPending.
	arrived := make(chan string, maxUnacknowledged)
	idle := make(chan struct{}, s.config.concurrency)
	for range s.config.concurrency {
		workers.Go(func() { n.work(ctx, arrived, idle) })
	}
	s.fail(explainNATS(n.receive(ctx, sub, arrived, idle)))
	_ = sub.Unsubscribe()
	workers.Wait()
	for _, msg := range n.held {
		_ = msg.Nak() // so that the next session need not wait for the redelivery
	}
	_ = n.conn.FlushTimeout(s.timings.closeTimeout)
	return nil
}

// connect tries the servers that the trigger names, in random order. It ignores servers that those
// advertise, and leaves reconnecting to the subscription.
func (n *natsSession) connect(ctx context.Context) (err error) {
	for _, i := range rand.Perm(len(n.broker.servers)) {
		dialer := &natsDialer{ctx: ctx, session: n.session, broker: n.broker}
		n.conn, err = nats.Connect(n.broker.servers[i].String(), slices.Concat(n.broker.login, []nats.Option{
			nats.Name("tenon " + n.trigger.Namespace + "/" + n.trigger.Name),
			nats.SetCustomDialer(dialer),
			nats.SkipHostLookup(),
			nats.NoReconnect(),
			nats.IgnoreDiscoveredServers(),
			nats.Timeout(brokerTimeout / 4),
			nats.FlusherTimeout(brokerTimeout / 4),
			nats.PingInterval(brokerTimeout / 2),
			nats.ErrorHandler(n.onAsyncError),
		})...)
		if err = cmp.Or(dialer.err, err); err == nil {
			n.conn.SetClosedHandler(func(conn *nats.Conn) {
				n.fail(explainNATS(cmp.Or(conn.LastError(), nats.ErrConnectionClosed)))
			})
			return nil
		}
	}
	return err
}

// onAsyncError ends the session if the server denies a permission. The exception is publishing to
// the response or error topic, which is retried.
func (n *natsSession) onAsyncError(_ *nats.Conn, _ *nats.Subscription, err error) {
	spec := &n.trigger.Spec
	deniesPublishing := denies(err, spec.ResponseTopic) || denies(err, spec.ErrorTopic)
	if errors.Is(err, nats.ErrPermissionViolation) && !deniesPublishing {
		n.fail(explainNATS(err))
	}
}

func denies(err error, subject string) bool {
	return errors.Is(err, nats.ErrPermissionViolation) && strings.Contains(err.Error(), strconv.Quote(subject))
}

// receive passes the id of each new message to the workers, until ctx ends or the subscription fails.
func (n *natsSession) receive(
	ctx context.Context, sub *nats.Subscription, arrived chan<- string, idle <-chan struct{},
) error {
	next := sub.NextMsgWithContext
	pulls := sub.Type() == nats.PullSubscription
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
		if err != nil && !errors.Is(err, nats.ErrSlowConsumer) { // a dropped message is redelivered
			return err
		}
		id := n.hold(msg)
		wanted = id == "" // the idle worker is still waiting
		if !wanted {
			arrived <- id
		}
	}
}

// pull fetches one message. It returns nil if none has arrived within pullTimeout.
func pull(ctx context.Context, sub *nats.Subscription) (*nats.Msg, error) {
	limited, cancel := context.WithTimeout(ctx, pullTimeout)
	defer cancel()
	msgs, err := sub.Fetch(1, nats.Context(limited))
	switch {
	case len(msgs) > 0:
		return msgs[0], nil
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, nats.ErrTimeout),
		errors.Is(err, nats.ErrConsumerLeadershipChanged):
		lifecycle.Sleep(ctx, 10*time.Millisecond)
		return nil, ctx.Err()
	}
	return nil, err
}

// hold records a message as being in progress, and returns its id. It returns "" if the message is held
// already, or if there is no capacity for it, in which case the server redelivers it later.
func (n *natsSession) hold(msg *nats.Msg) string {
	meta, err := msg.Metadata()
	if err != nil {
		return ""
	}
	id := fmt.Sprintf("%s/%d", meta.Stream, meta.Sequence.Stream)
	n.mu.Lock()
	defer n.mu.Unlock()
	full := len(n.held) >= maxUnacknowledged || len(n.held) >= n.config.concurrency && n.size >= maxHeld
	if n.held[id] != nil || full {
		return ""
	}
	n.held[id] = msg
	n.size += msg.Size()
	return id
}

func (n *natsSession) work(ctx context.Context, arrived <-chan string, idle chan<- struct{}) {
	for {
		select {
		case idle <- struct{}{}:
		default:
		}
		select {
		case <-ctx.Done():
			return
		case id := <-arrived:
			if err := n.handle(ctx, id); err != nil {
				n.fail(explainNATS(err))
				return
			}
		}
	}
}

func (n *natsSession) handle(ctx context.Context, id string) error {
	n.mu.Lock()
	msg := n.held[id]
	n.mu.Unlock()
	m := message{id: id, body: msg.Data}
	size := msg.Size()
	for name, values := range msg.Header {
		for _, value := range values {
			m.headers = append(m.headers, [2]string{name, value})
		}
	}
	if err := n.deliver(ctx, m, n.publish); err != nil {
		return err
	}
	err := msg.AckSync(nats.AckWait(brokerTimeout / 4))
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.held, id)
	n.size -= size
	return err
}

// keepAlive keeps telling the server that the held messages are in progress. So they are not
// redelivered, however long a call and its retries take.
func (n *natsSession) keepAlive(ctx context.Context, config *nats.ConsumerConfig) {
	period := max(slices.Min(append([]time.Duration{config.AckWait}, config.BackOff...))/3, 100*time.Millisecond)
	for lifecycle.Sleep(ctx, period) {
		n.mu.Lock()
		held := slices.Collect(maps.Values(n.held))
		n.mu.Unlock()
		for _, msg := range held {
			_ = msg.InProgress() // if this fails, so does the session
		}
	}
}

// updateLag asks the server how far behind the consumer is. It ends the session if the consumer or its stream is gone.
func (n *natsSession) updateLag(ctx context.Context, durable *nats.ConsumerInfo) error {
	info, err := n.js.ConsumerInfo(durable.Stream, durable.Name, nats.Context(ctx))
	if errors.Is(err, nats.ErrConsumerNotFound) || errors.Is(err, nats.ErrStreamNotFound) {
		n.fail(explainNATS(err))
	} else if err == nil {
		n.series.setLag(n.config.topic, map[int32]int64{0: int64(info.NumPending) + int64(info.NumAckPending)})
	}
	return explainNATS(err)
}

func (n *natsSession) publish(ctx context.Context, subject string, m message) error {
	msg := &nats.Msg{Subject: subject, Data: m.body, Header: nats.Header{}}
	for _, h := range m.headers {
		// Nats- headers are instructions to the server. If a function echoed them from its request, its
		// responses would be dropped as duplicates.
		if !strings.HasPrefix(h[0], "Nats-") {
			msg.Header.Add(h[0], h[1])
		}
	}
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout/4)
	defer cancel()
	_, err := n.js.PublishMsg(msg, nats.Context(ctx), nats.RetryAttempts(0))
	refused, _ := errors.AsType[*nats.APIError](err)
	tooLarge := refused != nil && (refused.ErrorCode == errCodeTooLarge || refused.ErrorCode == errCodeHeadersTooLarge)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, nats.ErrMaxPayload), tooLarge:
		return errOversized
	case errors.Is(err, nats.ErrNoStreamResponse):
		return problemf("StreamNotFound", "No stream holds that subject; create one.")
	case denies(n.conn.LastError(), subject):
		err = n.conn.LastError()
	}
	return explainNATS(err)
}
