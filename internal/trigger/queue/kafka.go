package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"golang.org/x/sync/semaphore"
)

const (
	maxPartitions = 1000
	// fetchSize is how many bytes a fetch asks for. If the first batch is larger, Kafka sends it whole.
	fetchSize = 1 << 20
	// parallelFetches is how many brokers may be fetched from at once.
	parallelFetches = 6

	// These are the special timestamps with which a ListOffsets request asks for the ends of a partition.
	newest, oldest = -1, -2
)

// kafkaSession is a session as a member of a Kafka consumer group.
type kafkaSession struct {
	*session
	kafka        *kafka
	client       *kgo.Client
	queues       *partitionQueues
	decompressor *decompressor
	// sends is held for each record that the client has yet to publish; see allSends.
	sends *semaphore.Weighted
}

func (k *kafka) consume(ctx context.Context, s *session) (err error) {
	m := &kafkaSession{session: s, kafka: k, decompressor: &decompressor{limit: s.config.messageSize}}
	m.sends = semaphore.NewWeighted(allSends)
	// The client outlives ctx, to publish the last responses and make the last commit.
	alive, kill := context.WithCancel(context.WithoutCancel(ctx))
	defer kill()
	if m.client, err = kgo.NewClient(m.options(alive)...); err != nil {
		return problemf("Invalid", "%v", err)
	}
	deliver := func(ctx context.Context, record message) error { return s.deliver(ctx, record, m.publish) }
	m.queues = newPartitionQueues(m.client, s.config.topic, deliver)
	defer m.close(kill)

	count, err := m.countPartitions(ctx)
	missing := errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, kerr.LeaderNotAvailable)
	if s.partitions == nil && (err == nil || missing) {
		s.partitions = &count
	}
	if errors.Is(err, io.EOF) && k.sasl != nil {
		return hangUpProblem()
	} else if err != nil {
		return explainKafka(err, s.config.topic)
	}
	m.client.AddConsumeTopics(s.config.topic)
	var probing sync.WaitGroup
	defer probing.Wait()
	probing.Go(func() { s.probe(ctx, m.updateLag) })
	s.fail(m.poll(ctx))
	return nil
}

// instanceID is the member's static id in its group. After a crash, the new member takes over the
// old member's partitions at once, and fences the old member.
func (m *kafkaSession) instanceID() string { return "tenon-" + string(m.trigger.UID) }

func (m *kafkaSession) options(alive context.Context) []kgo.Opt {
	size := int32(m.config.messageSize)
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.Fetch.Int16(), maxFetchVersion)
	options := []kgo.Opt{
		kgo.WithContext(alive),
		kgo.SeedBrokers(m.kafka.seeds...),
		kgo.Dialer(m.connect),
		kgo.ClientID("tenon"),
		kgo.MaxVersions(versions),
		kgo.DisableClientMetrics(),
		kgo.RequestRetries(2),
		kgo.MetadataMinAge(4 * m.timings.firstBackoff),
		kgo.AllowAutoTopicCreation(),

		kgo.ConsumerGroup(m.kafka.group),
		kgo.InstanceID(m.instanceID()),
		kgo.Balancers(kgo.RangeBalancer()), // Fission's consumers assign by range, and a group's members must agree
		kgo.SessionTimeout(20 * time.Second),
		kgo.AutoCommitMarks(),
		kgo.AutoCommitInterval(time.Second),
		kgo.AutoCommitCallback(m.onCommit),
		kgo.BlockRebalanceOnPoll(),
		kgo.AdjustFetchOffsetsFn(m.chooseStartOffsets),
		kgo.OnPartitionsAssigned(m.onAssigned),
		kgo.OnPartitionsRevoked(m.onRevoked),
		kgo.OnPartitionsLost(m.onLost),

		kgo.ConsumeStartOffset(kgo.NewOffset().AtEnd()),
		kgo.ConsumeResetOffset(kgo.RewindOffset(time.Minute)),
		kgo.KeepControlRecords(),
		kgo.FetchMaxBytes(fetchSize),
		kgo.FetchMaxWait(2 * m.timings.firstBackoff),
		kgo.MaxConcurrentFetches(parallelFetches),
		kgo.WithDecompressor(m.decompressor),

		// Idempotent writes need a permission that older installations have not granted,
		// and delivery is at least once anyway.
		kgo.DisableIdempotentWrite(),
		kgo.ProducerLinger(0),
		kgo.UnknownTopicRetries(1),
		kgo.RecordRetries(2),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerBatchMaxBytes(size + maxErrorBody),
	}
	if m.kafka.sasl != nil {
		options = append(options, kgo.SASL(m.kafka.sasl))
	}
	return options
}

// connect is the client's dialer. So the plan's rules and kafkaGuard apply to every broker,
// whether it is a seed or was advertised.
func (m *kafkaSession) connect(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout/2)
	defer cancel()
	conn, err := m.dial(ctx, network, address)
	if err == nil && m.kafka.tls != nil {
		conn, err = startTLS(ctx, conn, m.kafka.tls, address)
	}
	if err != nil {
		return nil, err
	}
	return &kafkaGuard{Conn: conn, limit: m.config.messageSize + fetchSize, refuse: m.refuse}, nil
}

func (m *kafkaSession) refuse(err error) {
	if errors.Is(err, errBatchTooLarge) {
		err = m.tooLarge("A batch of the topic " + m.config.topic)
	}
	m.fail(err)
}

func (m *kafkaSession) countPartitions(ctx context.Context) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	request := kmsg.NewPtrMetadataRequest()
	request.AllowAutoTopicCreation = true
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &m.config.topic}}
	response, err := request.RequestWith(ctx, m.client)
	switch {
	case err != nil:
		return 0, err
	case len(response.Topics) != 1:
		return 0, kerr.UnknownTopicOrPartition
	case len(response.Topics[0].Partitions) > maxPartitions:
		return 0, problemf("Invalid", "The topic has more than %d partitions.", maxPartitions)
	}
	return len(response.Topics[0].Partitions), kerr.ErrorForCode(response.Topics[0].ErrorCode)
}

// poll passes each fetch to the partitions' queues, and fetches only while those have capacity.
func (m *kafkaSession) poll(ctx context.Context) error {
	for m.queues.awaitCapacity(ctx) == nil {
		fetches := m.client.PollFetches(ctx)
		m.decompressor.reset()
		fetches.EachPartition(func(p kgo.FetchTopicPartition) { m.queues.add(ctx, p.Partition, p.Records) })
		m.client.AllowRebalance()
		for _, failed := range fetches.Errors() {
			_, lost := errors.AsType[*kgo.ErrDataLoss](failed.Err)
			switch {
			case lost:
				m.warn(m.trigger, "MessagesLost", failed.Err.Error())
			case errors.Is(failed.Err, errBatchTooLarge):
				return m.tooLarge(fmt.Sprintf("A batch in partition %d of %s", failed.Partition, m.config.topic))
			case !errors.Is(failed.Err, errDecompressLater):
				return explainKafka(failed.Err, m.config.topic)
			}
		}
	}
	return ctx.Err()
}

func (m *kafkaSession) onAssigned(_ context.Context, _ *kgo.Client, assigned map[string][]int32) {
	if len(assigned[m.config.topic]) == 0 {
		m.markConsuming(m.describe())
	}
}

func (m *kafkaSession) describe() string {
	return fmt.Sprintf("Consuming the topic %s in the group %s.", m.config.topic, m.kafka.group)
}

// listOffsets looks up an offset for each partition in ends, by a timestamp or by newest or
// oldest. Even with an error, it returns the offsets that it did find.
func (m *kafkaSession) listOffsets(ctx context.Context, ends map[int32]int64) (map[int32]int64, error) {
	if len(ends) == 0 {
		return nil, nil
	}
	request := kmsg.NewPtrListOffsetsRequest()
	topic := kmsg.ListOffsetsRequestTopic{Topic: m.config.topic}
	for partition, end := range ends {
		p := kmsg.NewListOffsetsRequestTopicPartition()
		p.Partition, p.Timestamp = partition, end
		topic.Partitions = append(topic.Partitions, p)
	}
	request.Topics = append(request.Topics, topic)
	response, err := request.RequestWith(ctx, m.client)
	found := map[int32]int64{}
	for _, topic := range cmp.Or(response, &kmsg.ListOffsetsResponse{}).Topics {
		for _, p := range topic.Partitions {
			if _, asked := ends[p.Partition]; asked && p.ErrorCode == 0 {
				found[p.Partition] = p.Offset
			}
			err = cmp.Or(err, kerr.ErrorForCode(p.ErrorCode))
		}
	}
	return found, err
}

func (m *kafkaSession) commit(ctx context.Context, offsets map[int32]int64) error {
	if len(offsets) == 0 {
		return nil
	}
	byTopic := map[string]map[int32]kgo.EpochOffset{m.config.topic: {}}
	for partition, offset := range offsets {
		byTopic[m.config.topic][partition] = kgo.EpochOffset{Epoch: -1, Offset: offset}
	}
	var failed error
	m.client.CommitOffsetsSync(ctx, byTopic, func(
		_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, err error,
	) {
		failed = commitError(response, err)
	})
	return failed
}

func commitError(response *kmsg.OffsetCommitResponse, err error) error {
	if err != nil {
		return err
	}
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			err = cmp.Or(err, kerr.ErrorForCode(p.ErrorCode))
		}
	}
	return err
}

// onCommit reports a failed commit in the trigger's status, unless a rebalance or a shutdown
// explains the failure. The next commit makes up for it.
func (m *kafkaSession) onCommit(
	_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, err error,
) {
	if err = commitError(response, err); errors.Is(err, kerr.RebalanceInProgress) || errors.Is(err, context.Canceled) {
		err = nil
	} else if err != nil {
		err = problemf("CommitFailed",
			"The group's offsets cannot be committed, so a restart would repeat messages: %v", err)
	}
	m.health.set(fromCommit, err)
}

func (m *kafkaSession) onRevoked(ctx context.Context, client *kgo.Client, revoked map[string][]int32) {
	m.onLost(ctx, client, revoked)
	ctx, cancel := context.WithTimeout(ctx, m.timings.closeTimeout)
	defer cancel()
	_ = client.CommitMarkedOffsets(ctx) // if this fails, some messages are delivered again
}

func (m *kafkaSession) onLost(_ context.Context, _ *kgo.Client, lost map[string][]int32) {
	m.queues.revoke(lost[m.config.topic])
}

// updateLag asks each partition's leader for its newest offset. That also detects a broker that cannot be reached.
func (m *kafkaSession) updateLag(ctx context.Context) error {
	if _, err := m.countPartitions(ctx); err != nil {
		m.fail(explainKafka(err, m.config.topic))
		return nil
	}
	positions := m.queues.positions()
	ends := map[int32]int64{}
	for partition := range positions {
		ends[partition] = newest
	}
	lags, err := m.listOffsets(ctx, ends)
	for partition := range lags {
		lags[partition] -= positions[partition]
	}
	m.series.setLag(m.config.topic, lags)
	return explainKafka(err, m.config.topic)
}

// close commits and leaves the group. It sends the request to leave itself, because the client
// does not do so for a member with a static id.
func (m *kafkaSession) close(kill func()) {
	m.queues.revoke(slices.Collect(maps.Keys(m.queues.positions())))
	defer time.AfterFunc(m.timings.closeTimeout, kill).Stop()
	ctx := m.client.Context()
	id, _ := m.client.GroupMetadata()
	_ = m.client.LeaveGroupContext(ctx)
	if id != "" {
		request := kmsg.NewPtrLeaveGroupRequest()
		request.Group = m.kafka.group
		request.MemberID = id
		request.Members = []kmsg.LeaveGroupRequestMember{{MemberID: id, InstanceID: new(m.instanceID())}}
		_, _ = request.RequestWith(ctx, m.client) // if this fails, the group waits for the session to time out
	}
	m.client.Close()
	m.health.set(fromCommit, nil)
}
