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
	// fetchSize is what a fetch asks for. A first batch that is larger comes whole.
	fetchSize = 1 << 20
	// parallelFetches is how many brokers may be asked at once.
	parallelFetches = 6

	// These stand for the ends of a partition, where Kafka takes a time.
	newest, oldest = -1, -2
)

// member is a session in a consumer group.
type member struct {
	*session
	kafka    *kafka
	client   *kgo.Client
	lanes    *lanes
	expander *expander
	// sends is held for each record that the client has yet to publish.
	sends *semaphore.Weighted
}

func (k *kafka) consume(ctx context.Context, s *session) (err error) {
	m := &member{session: s, kafka: k, expander: &expander{limit: s.config.messageSize}}
	m.sends = semaphore.NewWeighted(allSends)
	// The client outlives ctx, for the last answers and the last commit.
	alive, kill := context.WithCancel(context.WithoutCancel(ctx))
	defer kill()
	if m.client, err = kgo.NewClient(m.options(alive)...); err != nil {
		return fault("Invalid", "%v", err)
	}
	m.lanes = newLanes(m.client, s.config.topic, func(ctx context.Context, record message) error { return s.deliver(ctx, record, m.publish) })
	defer m.close(kill)

	count, err := m.countPartitions(ctx)
	if s.partitions == nil && (err == nil || errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, kerr.LeaderNotAvailable)) {
		s.partitions = &count
	}
	if errors.Is(err, io.EOF) && k.sasl != nil {
		return hungUp()
	} else if err != nil {
		return explainKafka(err, s.config.topic)
	}
	m.client.AddConsumeTopics(s.config.topic)
	var probing sync.WaitGroup
	defer probing.Wait()
	probing.Go(func() { s.probe(ctx, m.measure) })
	s.fail(m.poll(ctx))
	return nil
}

// instance names the member, so that after a crash it takes its own place at once, and fences the old one.
func (m *member) instance() string { return "tenon-" + string(m.trigger.UID) }

func (m *member) options(alive context.Context) []kgo.Opt {
	size := int32(m.config.messageSize)
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.Fetch.Int16(), maxFetchVersion)
	options := []kgo.Opt{
		kgo.WithContext(alive), kgo.SeedBrokers(m.kafka.seeds...), kgo.Dialer(m.connect), kgo.ClientID("tenon"), kgo.MaxVersions(versions),
		kgo.DisableClientMetrics(), kgo.RequestRetries(2), kgo.MetadataMinAge(4 * m.pace.first), kgo.AllowAutoTopicCreation(),

		// Fission's consumers assign by range, and a group's members must agree.
		kgo.ConsumerGroup(m.kafka.group), kgo.InstanceID(m.instance()), kgo.Balancers(kgo.RangeBalancer()), kgo.SessionTimeout(20 * time.Second),
		kgo.AutoCommitMarks(), kgo.AutoCommitInterval(time.Second), kgo.AutoCommitCallback(m.committed),
		kgo.BlockRebalanceOnPoll(), kgo.AdjustFetchOffsetsFn(m.place), kgo.OnPartitionsAssigned(m.assigned), kgo.OnPartitionsRevoked(m.revoked), kgo.OnPartitionsLost(m.lost),
		kgo.ConsumeStartOffset(kgo.NewOffset().AtEnd()), kgo.ConsumeResetOffset(kgo.RewindOffset(time.Minute)), kgo.KeepControlRecords(),
		kgo.FetchMaxBytes(fetchSize), kgo.FetchMaxWait(2 * m.pace.first), kgo.MaxConcurrentFetches(parallelFetches), kgo.WithDecompressor(m.expander),

		// Idempotence needs a right that older installations have not granted, and a message may come twice anyway.
		kgo.DisableIdempotentWrite(), kgo.ProducerLinger(0), kgo.UnknownTopicRetries(1), kgo.RecordRetries(2),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(size + maxComplaint),
	}
	if m.kafka.sasl != nil {
		options = append(options, kgo.SASL(m.kafka.sasl))
	}
	return options
}

// connect is the client's only way to any broker, be it a seed or one that was advertised.
func (m *member) connect(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout/2)
	defer cancel()
	conn, err := m.dial(ctx, network, address)
	if err == nil && m.kafka.tls != nil {
		conn, err = secure(ctx, conn, m.kafka.tls, address)
	}
	if err != nil {
		return nil, err
	}
	return &kafkaGuard{Conn: conn, limit: m.config.messageSize + fetchSize, refuse: m.refuse}, nil
}

func (m *member) refuse(err error) {
	if errors.Is(err, errBatchTooLarge) {
		err = m.tooLarge("A batch of the topic " + m.config.topic)
	}
	m.fail(err)
}

func (m *member) countPartitions(ctx context.Context) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	request := kmsg.NewPtrMetadataRequest()
	request.AllowAutoTopicCreation, request.Topics = true, []kmsg.MetadataRequestTopic{{Topic: &m.config.topic}}
	response, err := request.RequestWith(ctx, m.client)
	switch {
	case err != nil:
		return 0, err
	case len(response.Topics) != 1:
		return 0, kerr.UnknownTopicOrPartition
	case len(response.Topics[0].Partitions) > maxPartitions:
		return 0, fault("Invalid", "The topic has more than %d partitions.", maxPartitions)
	}
	return len(response.Topics[0].Partitions), kerr.ErrorForCode(response.Topics[0].ErrorCode)
}

// poll hands each fetch to the lanes, once they have room.
func (m *member) poll(ctx context.Context) error {
	for m.lanes.awaitRoom(ctx) == nil {
		fetches := m.client.PollFetches(ctx)
		m.expander.reset()
		fetches.EachPartition(func(p kgo.FetchTopicPartition) { m.lanes.add(ctx, p.Partition, p.Records) })
		m.client.AllowRebalance()
		for _, failed := range fetches.Errors() {
			_, lost := errors.AsType[*kgo.ErrDataLoss](failed.Err)
			switch {
			case lost:
				m.warn(m.trigger, "MessagesLost", failed.Err.Error())
			case errors.Is(failed.Err, errBatchTooLarge):
				return m.tooLarge(fmt.Sprintf("A batch in partition %d of %s", failed.Partition, m.config.topic))
			case !errors.Is(failed.Err, errExpandLater):
				return explainKafka(failed.Err, m.config.topic)
			}
		}
	}
	return ctx.Err()
}

func (m *member) assigned(_ context.Context, _ *kgo.Client, assigned map[string][]int32) {
	if len(assigned[m.config.topic]) == 0 {
		m.consuming(m.describe())
	}
}

func (m *member) describe() string {
	return fmt.Sprintf("Consuming the topic %s in the group %s.", m.config.topic, m.kafka.group)
}

// listOffsets returns the ends that it could find, also with an error.
func (m *member) listOffsets(ctx context.Context, ends map[int32]int64) (map[int32]int64, error) {
	if len(ends) == 0 {
		return nil, nil
	}
	request, topic := kmsg.NewPtrListOffsetsRequest(), kmsg.ListOffsetsRequestTopic{Topic: m.config.topic}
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

func (m *member) commit(ctx context.Context, offsets map[int32]int64) error {
	if len(offsets) == 0 {
		return nil
	}
	byTopic := map[string]map[int32]kgo.EpochOffset{m.config.topic: {}}
	for partition, offset := range offsets {
		byTopic[m.config.topic][partition] = kgo.EpochOffset{Epoch: -1, Offset: offset}
	}
	var failed error
	m.client.CommitOffsetsSync(ctx, byTopic, func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, err error) {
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

// committed has a commit that fails show, unless a rebalance explains it. The next one makes up for it.
func (m *member) committed(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, err error) {
	if err = commitError(response, err); errors.Is(err, kerr.RebalanceInProgress) || errors.Is(err, context.Canceled) {
		err = nil
	} else if err != nil {
		err = fault("CommitFailed", "The group's offsets cannot be committed, so a restart would repeat messages: %v", err)
	}
	m.health.set(fromCommit, err)
}

func (m *member) revoked(ctx context.Context, client *kgo.Client, revoked map[string][]int32) {
	m.lost(ctx, client, revoked)
	ctx, cancel := context.WithTimeout(ctx, m.pace.farewell)
	defer cancel()
	_ = client.CommitMarkedOffsets(ctx) // if this fails, some messages come again
}

func (m *member) lost(_ context.Context, _ *kgo.Client, lost map[string][]int32) {
	m.lanes.revoke(lost[m.config.topic])
}

// measure asks each partition's leader for its end, which also finds a broker that cannot be reached.
func (m *member) measure(ctx context.Context) error {
	if _, err := m.countPartitions(ctx); err != nil {
		m.fail(explainKafka(err, m.config.topic))
		return nil
	}
	positions, ends := m.lanes.positions(), map[int32]int64{}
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

// close commits, and leaves the group, which the client does not do for a member that has a name.
func (m *member) close(kill func()) {
	m.lanes.revoke(slices.Collect(maps.Keys(m.lanes.positions())))
	defer time.AfterFunc(m.pace.farewell, kill).Stop()
	ctx := m.client.Context()
	id, _ := m.client.GroupMetadata()
	if _ = m.client.LeaveGroupContext(ctx); id != "" {
		request := kmsg.NewPtrLeaveGroupRequest()
		request.Group, request.MemberID, request.Members = m.kafka.group, id, []kmsg.LeaveGroupRequestMember{{MemberID: id, InstanceID: new(m.instance())}}
		_, _ = request.RequestWith(ctx, m.client) // if this fails, the group waits for the session to time out
	}
	m.client.Close()
	m.health.set(fromCommit, nil)
}
