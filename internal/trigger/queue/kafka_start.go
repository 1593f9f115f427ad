package queue

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// minOffsetsRetention is shorter than any Kafka is likely to keep the offsets of a group that has no member.
const minOffsetsRetention = time.Hour

// chooseStartOffsets finds where to start each partition that the group has no offset for, and commits that offset.
// Without the commit, a restart before the first message was finished would choose again, and skip that message.
//
// Kafka deletes the offsets of a group that has had no member for a week, and the group then looks new. So the
// trigger's status records which topic and group it has consumed, and those never start at the end again.
func (m *kafkaSession) chooseStartOffsets(
	ctx context.Context, assigned map[string]map[int32]kgo.Offset,
) (map[string]map[int32]kgo.Offset, error) {
	consumed := m.config.topic + " in the group " + m.kafka.group
	recorded := cmp.Or(m.health.consumedSoFar(), m.trigger.Status.Consumed)
	// A trigger that was paused before its status had the field Consumed looks the same as a trigger that has
	// long failed to connect. Both must get the messages sent since the trigger was created.
	created := m.trigger.CreationTimestamp.Time
	overdue := recorded == "" && len(m.trigger.Status.Conditions) > 0 && time.Since(created) > minOffsetsRetention
	sinceCreated := map[int32]int64{}
	offsets := assigned[m.config.topic]
	committed := map[int32]int64{}
	fresh := map[int32]int64{}
	var expired []int32
	for partition, offset := range offsets {
		switch at := offset.EpochOffset().Offset; {
		case at >= 0:
			committed[partition] = at
		case int(partition) >= *m.partitions: // added after the subscription started, so all of it is unread
			fresh[partition] = oldest
		case consumed == recorded:
			fresh[partition] = oldest
			expired = append(expired, partition)
		case m.kafka.earliest:
			fresh[partition] = oldest
		case overdue:
			fresh[partition] = newest
			sinceCreated[partition] = created.UnixMilli()
		default:
			fresh[partition] = newest
		}
	}
	starts, err := m.listOffsets(ctx, fresh)
	earlier, earlierErr := m.listOffsets(ctx, sinceCreated)
	if earlierErr != nil { // otherwise the newest offsets would be committed instead
		return nil, earlierErr
	}
	maps.DeleteFunc(earlier, func(partition int32, offset int64) bool {
		return offset < 0 || offset >= starts[partition]
	})
	maps.Copy(starts, earlier)
	if err = cmp.Or(err, m.commit(ctx, starts)); err != nil {
		return nil, err
	}
	if len(earlier) > 0 {
		m.warn(m.trigger, "OffsetsReset", fmt.Sprintf("Kafka has no offset for the partitions %v of %s. "+
			"Those are read from when the trigger was made, so some messages may come again.",
			slices.Sorted(maps.Keys(earlier)), consumed))
	}
	for partition, start := range starts {
		offsets[partition] = kgo.NewOffset().At(start)
	}
	if len(expired) > 0 {
		slices.Sort(expired)
		m.warn(m.trigger, "OffsetsReset", fmt.Sprintf("Kafka has no offset for the partitions %v of %s: "+
			"they have expired, or the partitions are new. Those are read from their oldest message, "+
			"so some may come again.", expired, consumed))
	}
	m.reportDeleted(ctx, committed)
	m.queues.assign(offsets)
	m.health.setConsumed(consumed)
	m.markConsuming(m.describe())
	return assigned, nil
}

// reportDeleted warns of messages that Kafka's retention has deleted before the group read them.
func (m *kafkaSession) reportDeleted(ctx context.Context, committed map[int32]int64) {
	ends := maps.Clone(committed)
	for partition := range ends {
		ends[partition] = oldest
	}
	firsts, _ := m.listOffsets(ctx, ends) // the probe reports a partition that cannot be reached
	var deleted int64
	for partition, first := range firsts {
		deleted += max(first-committed[partition], 0)
	}
	if deleted > 0 {
		m.warn(m.trigger, "MessagesLost", fmt.Sprintf("Kafka has deleted up to %d messages of %s "+
			"before the trigger read them. It goes on at the oldest; "+
			"raise the topic's retention to outlast such a pause.", deleted, m.config.topic))
	}
}
