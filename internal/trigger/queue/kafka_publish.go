package queue

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"
)

// allSends is the size of kafkaSession.sends. A record normally acquires 1. To be alone in its batch, it acquires all.
const allSends = 1 << 20

// publish returns errOversized only for a message that is too large by itself. Kafka's limit applies to a whole batch,
// in which the client puts every waiting record. So a message that is refused is tried again alone.
func (m *kafkaSession) publish(ctx context.Context, topic string, out message) error {
	err := m.produce(ctx, topic, out, 1)
	if errors.Is(err, errOversized) {
		err = m.produce(ctx, topic, out, allSends)
	}
	return err
}

func (m *kafkaSession) produce(ctx context.Context, topic string, out message, weight int64) error {
	record := &kgo.Record{Topic: topic, Value: append([]byte{}, out.body...)} // a nil value would be a tombstone
	for _, h := range out.headers {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: h[0], Value: []byte(h[1])})
	}
	if err := m.sends.Acquire(ctx, weight); err != nil {
		return err
	}
	stored := make(chan error, 1)
	m.client.Produce(ctx, record, func(_ *kgo.Record, err error) {
		m.sends.Release(weight) // only now, since the client may hold the record for longer than ctx lasts
		stored <- err
	})
	select {
	case err := <-stored:
		return explainKafka(err, topic)
	case <-ctx.Done():
		return ctx.Err()
	}
}
