package queue

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
)

// ownDurable describes those that Tenon has made, and so may change.
const ownDurable = "Made by Tenon for a MessageQueueTrigger"

// findStream returns the name of the one that holds the trigger's subject.
func (r *reader) findStream(ctx context.Context) (stream string, err error) {
	if stream = r.broker.stream; stream == "" {
		stream, err = r.js.StreamNameBySubject(r.config.topic, nats.Context(ctx))
	}
	switch {
	case errors.Is(err, nats.ErrNoMatchingStream):
		return "", fault("StreamNotFound", "No one stream holds the subject %s; create one, or name it with the key stream.", r.config.topic)
	case strings.HasPrefix(strings.ToUpper(stream), ownStreams):
		return "", fault("BrokerNotAllowed", "Streams whose names start with %s are Tenon's own.", ownStreams)
	}
	return stream, err
}

// prepare returns the durable consumer, which it makes if there is none. One that is there
// keeps its place, be it a push consumer of Fission's connector or a pull consumer.
func (r *reader) prepare(ctx context.Context) (*nats.ConsumerInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	stream, err := r.findStream(ctx)
	if err != nil {
		return nil, err
	}
	name, topic := r.broker.durable, r.config.topic
	info, err := r.js.ConsumerInfo(stream, name, nats.Context(ctx))
	switch {
	case errors.Is(err, nats.ErrStreamNotFound):
		return nil, fault("StreamNotFound", "There is no stream %s; create it.", stream)
	case errors.Is(err, nats.ErrConsumerNotFound):
		// With no more unacknowledged than are worked on, none can overtake one that waits to come again.
		return r.js.AddConsumer(stream, &nats.ConsumerConfig{
			Durable: name, Description: ownDurable, FilterSubject: topic, DeliverPolicy: nats.DeliverAllPolicy,
			AckPolicy: nats.AckExplicitPolicy, AckWait: r.broker.ackWait, MaxAckPending: r.config.concurrency,
		}, nats.Context(ctx))
	case err != nil:
		return nil, err
	}
	config := info.Config
	own, push := config.Description == ownDurable, config.DeliverSubject != ""
	filters := slices.DeleteFunc(append(config.FilterSubjects, config.FilterSubject), func(filter string) bool { return filter == "" })
	switch {
	case config.AckPolicy != nats.AckExplicitPolicy:
		return nil, fault("ConsumerUnfit", "The consumer %s does not take an acknowledgement for each message; name another, or make it with the policy explicit.", name)
	case !own && len(filters) > 0 && !slices.Contains(filters, topic):
		return nil, fault("ConsumerUnfit", "The consumer %s reads %s, and not %s; name another.", name, strings.Join(filters, ", "), topic)
	case push && info.PushBound && config.DeliverGroup == "":
		return nil, fault("ConsumerInUse", "Another client has the push consumer %s. If that is Fission's connector, delete its ScaledObject and its Deployment.", name)
	case own:
		config.FilterSubject = topic
		fallthrough
	case push: // which has no other way to hold messages back
		config.MaxAckPending = r.config.concurrency
	}
	config.AckWait = cmp.Or(r.broker.ackWait, config.AckWait)
	if was := info.Config; config.FilterSubject == was.FilterSubject && config.MaxAckPending == was.MaxAckPending && config.AckWait == was.AckWait {
		return info, nil
	}
	return r.js.UpdateConsumer(stream, &config, nats.Context(ctx))
}

// bind subscribes so that the durable outlives the subscription.
func (r *reader) bind(info *nats.ConsumerInfo) (sub *nats.Subscription, err error) {
	config, bound := &info.Config, nats.Bind(info.Stream, info.Name)
	if config.DeliverSubject == "" {
		sub, err = r.js.PullSubscribe(config.FilterSubject, info.Name, bound)
	} else {
		sub, err = r.js.QueueSubscribeSync(config.FilterSubject, config.DeliverGroup, bound, nats.ManualAck())
	}
	if err != nil {
		return nil, err
	}
	return sub, sub.SetPendingLimits(maxUnacknowledged, maxHeld+r.config.messageSize)
}
