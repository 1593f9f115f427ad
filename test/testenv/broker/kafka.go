package broker

import (
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tenon-faas/tenon/test/testenv"
)

// Group is the consumer group, or the durable, that Metadata names.
const Group = "group"

// Kafka is franz-go's cluster for tests, with two brokers. Its topic in has three partitions.
type Kafka struct {
	*kfake.Cluster
	// Login is what the test's own clients need.
	Login []kgo.Opt

	t      testing.TB
	sender *kgo.Client
}

// NewKafka starts a cluster that listens at an IP address.
func NewKafka(t testing.TB, ip string, options ...kfake.Opt) *Kafka {
	t.Helper()
	listen := kfake.ListenFn(func(network, _ string) (net.Listener, error) {
		return net.Listen(network, net.JoinHostPort(ip, "0"))
	})
	cluster, err := kfake.NewCluster(append([]kfake.Opt{
		listen, kfake.NumBrokers(2), kfake.SeedTopics(3, "in"), kfake.SeedTopics(1, "out", "errors"),
	}, options...)...)
	testenv.Must(t, err)
	t.Cleanup(cluster.Close)
	return &Kafka{Cluster: cluster, t: t}
}

// Type implements [Broker].
func (*Kafka) Type() string { return "kafka" }

// Metadata implements [Broker].
func (k *Kafka) Metadata() map[string]string {
	return map[string]string{"bootstrapServers": strings.Join(k.Addrs(), ","), "consumerGroup": Group}
}

// Addrs implements [Broker].
func (k *Kafka) Addrs() []string { return k.ListenAddrs() }

// Client returns a client that sends each record to the partition that the record names.
func (k *Kafka) Client(options ...kgo.Opt) *kgo.Client {
	k.t.Helper()
	usual := []kgo.Opt{
		kgo.SeedBrokers(k.Addrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0), kgo.DisableClientMetrics(),
	}
	client, err := kgo.NewClient(slices.Concat(usual, k.Login, options)...)
	testenv.Must(k.t, err)
	k.t.Cleanup(client.Close)
	return client
}

// Send implements [Broker], with the first partition.
func (k *Kafka) Send(topic, body string, headers ...string) {
	k.t.Helper()
	record := &kgo.Record{Topic: topic, Value: []byte(body)}
	for pair := range slices.Chunk(headers, 2) {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: pair[0], Value: []byte(pair[1])})
	}
	k.Produce(record)
}

// Produce returns once the cluster has the records.
func (k *Kafka) Produce(records ...*kgo.Record) {
	k.t.Helper()
	if k.sender == nil {
		k.sender = k.Client(kgo.ProducerBatchCompression(kgo.NoCompression()))
	}
	testenv.Must(k.t, k.sender.ProduceSync(k.t.Context(), records...).FirstErr())
}

// Read implements [Broker], for a topic of one partition.
func (k *Kafka) Read(topic string) (messages []Message) {
	k.t.Helper()
	end := int(k.PartitionInfo(topic, 0).HighWatermark)
	if end == 0 {
		return nil
	}
	client := k.Client(kgo.ConsumeTopics(topic), kgo.DisableFetchSessions())
	defer client.Close()
	for len(messages) < end {
		fetches := client.PollFetches(k.t.Context())
		testenv.Must(k.t, fetches.Err())
		for record := range fetches.RecordsAll() {
			m := Message{Body: string(record.Value), Header: http.Header{}}
			for _, h := range record.Headers {
				m.Header.Add(h.Key, string(h.Value))
			}
			messages = append(messages, m)
		}
	}
	return messages
}

// Acknowledged implements [Broker].
func (k *Kafka) Acknowledged() (sum int) {
	if group := k.GroupInfo(Group); group != nil {
		for _, commit := range group.Commits["in"] {
			sum += int(commit.Offset)
		}
	}
	return sum
}
