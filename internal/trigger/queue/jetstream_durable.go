package queue

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
)

// ownDurable is the description of the durable consumers that Tenon has created, and therefore may reconfigure.
const ownDurable = "Made by Tenon for a MessageQueueTrigger"

// findStream returns the name of the stream that holds the trigger's subject.
func (n *natsSession) findStream(ctx context.Context) (stream string, err error) {
	stream = n.broker.stream
	if stream == "" {
		stream, err = n.js.StreamNameBySubject(n.config.topic, nats.Context(ctx))
	}
	switch {
	case errors.Is(err, nats.ErrNoMatchingStream):
		return "", problemf("StreamNotFound",
			"No one stream holds the subject %s; create one, or name it with the key stream.", n.config.topic)
	case strings.HasPrefix(strings.ToUpper(stream), ownStreams):
		return "", problemf("BrokerNotAllowed", "Streams whose names start with %s are Tenon's own.", ownStreams)
	}
	return stream, err
}

// ensureDurable returns the durable consumer, which it creates if there is none. An existing consumer keeps
// its position, whether it is a push consumer of Fission's connector or a pull consumer.
func (n *natsSession) ensureDurable(ctx context.Context) (*nats.ConsumerInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	stream, err := n.findStream(ctx)
	if err != nil {
		return nil, err
	}
	name, topic := n.broker.durable, n.config.topic
	info, err := n.js.ConsumerInfo(stream, name, nats.Context(ctx))
	switch {
	case errors.Is(err, nats.ErrStreamNotFound):
		return nil, problemf("StreamNotFound", "There is no stream %s; create it.", stream)
	case errors.Is(err, nats.ErrConsumerNotFound):
		// MaxAckPending equals the concurrency, so that no message can overtake one that waits for redelivery.
		return n.js.AddConsumer(stream, &nats.ConsumerConfig{
			Durable: name, Description: ownDurable, FilterSubject: topic, DeliverPolicy: nats.DeliverAllPolicy,
			AckPolicy: nats.AckExplicitPolicy, AckWait: n.broker.ackWait, MaxAckPending: n.config.concurrency,
		}, nats.Context(ctx))
	case err != nil:
		return nil, err
	}
	config := info.Config
	own := config.Description == ownDurable
	push := config.DeliverSubject != ""
	filters := append(config.FilterSubjects, config.FilterSubject)
	filters = slices.DeleteFunc(filters, func(filter string) bool { return filter == "" })
	switch {
	case config.AckPolicy != nats.AckExplicitPolicy:
		return nil, problemf("ConsumerUnfit", "The consumer %s does not take an acknowledgement for each message; "+
			"name another, or make it with the policy explicit.", name)
	case !own && len(filters) > 0 && !slices.Contains(filters, topic):
		return nil, problemf("ConsumerUnfit", "The consumer %s reads %s, and not %s; name another.",
			name, strings.Join(filters, ", "), topic)
	case push && info.PushBound && config.DeliverGroup == "":
		return nil, problemf("ConsumerInUse", "Another client has the push consumer %s. If that is Fission's "+
			"connector, delete its ScaledObject and its Deployment.", name)
	case own:
		config.FilterSubject = topic
		fallthrough
	case push: // a push consumer has no other flow control
		config.MaxAckPending = n.config.concurrency
	}
	config.AckWait = cmp.Or(n.broker.ackWait, config.AckWait)
	was := info.Config
	if config.FilterSubject == was.FilterSubject && config.MaxAckPending == was.MaxAckPending &&
		config.AckWait == was.AckWait {
		return info, nil
	}
	return n.js.UpdateConsumer(stream, &config, nats.Context(ctx))
}

// bind subscribes to the existing durable. Binding, unlike creating, lets the durable outlive the subscription.
func (n *natsSession) bind(info *nats.ConsumerInfo) (sub *nats.Subscription, err error) {
	config := &info.Config
	bound := nats.Bind(info.Stream, info.Name)
	if config.DeliverSubject == "" {
		sub, err = n.js.PullSubscribe(config.FilterSubject, info.Name, bound)
	} else {
		sub, err = n.js.QueueSubscribeSync(config.FilterSubject, config.DeliverGroup, bound, nats.ManualAck())
	}
	if err != nil {
		return nil, err
	}
	return sub, sub.SetPendingLimits(maxUnacknowledged, maxHeld+n.config.messageSize)
}
