package queue

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/klauspost/compress/snappy/xerial"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/tenon-faas/tenon/test/testenv"
	"github.com/tenon-faas/tenon/test/testenv/broker"
)

func onKafka(t *testing.T, options ...kfake.Opt) (*fixture, *broker.Kafka) {
	t.Parallel()
	k := broker.NewKafka(t, loopback, options...)
	return newFixture(t, k), k
}

func records(partition int32, n int, body func(i int) string) (all []*kgo.Record) {
	for i := range n {
		all = append(all, &kgo.Record{Topic: "in", Partition: partition, Value: []byte(body(i))})
	}
	return all
}

func TestPartitionsKeepTheirOrderWithinTheLimitOfCalls(t *testing.T) {
	r, k := onKafka(t)
	r.plan.Queues.Concurrency, r.spec.MaxRetries = 2, 1
	var (
		inFlight atomic.Int32
		failed   sync.Map
		two      = make(gate)
		open     = sync.OnceFunc(func() { close(two) })
	)
	r.function = func(w http.ResponseWriter, req *http.Request, body string) {
		defer inFlight.Add(-1)
		if n := inFlight.Add(1); n > 2 {
			t.Errorf("%d calls at once", n)
		} else if n == 2 {
			open()
		}
		two.pass(req)
		if _, again := failed.LoadOrStore(body, true); !again && strings.HasSuffix(body, "7") {
			body = "500"
		}
		echo(w, req, body)
	}
	r.start("Consuming")
	for partition := range int32(3) {
		k.Produce(records(partition, 40, func(i int) string { return fmt.Sprint(partition, "/", i) })...)
	}
	next := map[string]int{}
	for _, m := range broker.Await(t, r, "out", 120) {
		partition, i, _ := strings.Cut(m.Body, "/")
		testenv.Equal(t, "the next in "+partition, i, strconv.Itoa(next[partition]))
		next[partition]++
	}
}

func TestABacklogStaysOnTheBroker(t *testing.T) {
	r, k := onKafka(t)
	var furthest atomic.Int64
	k.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		for _, topic := range request.(*kmsg.FetchRequest).Topics {
			for _, p := range topic.Partitions {
				furthest.Store(max(furthest.Load(), p.FetchOffset))
			}
		}
		return nil, nil, false
	})
	held := make(gate)
	r.spec.ResponseTopic, r.function = "", func(_ http.ResponseWriter, req *http.Request, body string) {
		if body != "other" {
			held.pass(req)
		}
	}
	r.start("Consuming")
	k.Produce(records(0, 100, func(int) string { return strings.Repeat("x", 100<<10) })...)
	r.awaitCalls(1)
	for i := range 10 { // each takes a fetch, in which the first partition could have had more
		k.Produce(records(1, 1, func(int) string { return "other" })...)
		r.awaitCalls(2 + i)
	}
	if got := furthest.Load(); got > 50 {
		t.Errorf("%d of the 100 records were fetched", got)
	}
	close(held)
	r.awaitAcknowledged(110)
}

func TestANewGroupMissesNothingOnceItIsReady(t *testing.T) {
	r, _ := onKafka(t)
	r.Send("in", "before")
	r.start("Consuming", "in the group "+broker.Group)
	r.stop()
	r.passesAfter("while stopped")
	testenv.Equal(t, "calls", bodies(r.called()), "while stopped")

	r.stop()
	r.spec.Metadata["consumerGroup"], r.spec.Metadata["offsetResetPolicy"] = "another", "earliest"
	r.start("Consuming")
	testenv.Equal(t, "calls", bodies(r.awaitCalls(3)), "while stopped before while stopped")
}

// passesAfter sends a message, and then starts the trigger.
func (r *fixture) passesAfter(body string) {
	r.t.Helper()
	r.Send("in", body)
	r.start("Consuming")
	testenv.Eventually(r.t, func() error { return lacks(bodies(r.Read("out")), body) })
}

func TestAGroupCarriesOnFromAnotherConsumer(t *testing.T) {
	r, k := onKafka(t)
	r.Send("in", "done")
	old := k.Client(kgo.ConsumerGroup(broker.Group), kgo.ConsumeTopics("in"), kgo.Balancers(kgo.RangeBalancer()), kgo.DisableAutoCommit())
	testenv.Must(t, old.CommitRecords(t.Context(), old.PollRecords(t.Context(), 1).Records()...))
	r.Send("in", "next")
	r.start("Consuming") // beside the old one, as during a move
	old.Close()
	testenv.Equal(t, "calls", bodies(r.awaitCalls(1)), "next")
	r.stop()
	testenv.Equal(t, "members that are left", len(k.GroupInfo(broker.Group).Members), 0)
}

func TestAnAdvertisedBrokerMustBeInThePlan(t *testing.T) {
	r, k := onKafka(t)
	testenv.Must(t, k.MoveTopicPartition("in", 0, 1))
	r.plan.Queues.Brokers, r.spec.Metadata["bootstrapServers"] = k.Addrs()[:1], k.Addrs()[0]
	r.start("BrokerNotAllowed", k.Addrs()[1])
}

func TestKafkaWithTLSAndSASL(t *testing.T) {
	t.Parallel()
	for name, mechanism := range map[string]string{"plaintext": "PLAIN", "scram_sha256": "SCRAM-SHA-256", "scram_sha512": "SCRAM-SHA-512"} {
		t.Run(name, func(t *testing.T) {
			cert := broker.NewCertificate(t, loopback)
			r, k := onKafka(t, kfake.TLS(cert.Server), kfake.EnableSASL(), kfake.Superuser(mechanism, "ann", "right"),
				kfake.Superuser("PLAIN", "test", "test"))
			k.Login = []kgo.Opt{kgo.DialTLSConfig(cert.Client), kgo.SASL(plain.Auth{User: "test", Pass: "test"}.AsMechanism())}
			secret := func(more ...string) {
				windows := "\uFEFF" + strings.ReplaceAll(cert.PEM, "\n", "\r\n")
				r.setSecret(append([]string{
					"tls", "enable\n", "ca", windows, "cert", cert.PEM, "key", cert.KeyPEM, "sasl", name, "username", "ann", "password",
					"right\n",
				}, more...)...)
			}
			r.spec.Secret = "login"
			r.start("SecretNotFound", `"login"`)
			stranger := broker.NewCertificate(t, loopback).PEM
			secret("ca", stranger)
			r.await("TLSFailed", "unknown authority")
			secret("password", "wrong")
			r.await("AuthenticationFailed")
			secret("ca", stranger, "unsafeSsl", "true")
			r.await("Consuming")
			secret("password", "")
			r.await("Invalid", "password is not set")
			secret()
			r.await("Consuming")
			r.passes("a")
		})
	}
}

func TestATopicThatTheBrokerDenies(t *testing.T) {
	r, _ := onKafka(t, kfake.EnableSASL(), kfake.EnableACLs(), kfake.User("PLAIN", "ann", "right"))
	r.setSecret("sasl", "plaintext", "username", "ann", "password", "right")
	r.start("NotAuthorized", "topic in")
}

func TestTheInstallationsKafkaTakesTheOperatorsCredentials(t *testing.T) {
	cert, dir := broker.NewCertificate(t, loopback), t.TempDir()
	r, k := onKafka(t, kfake.TLS(cert.Server))
	k.Login = []kgo.Opt{kgo.DialTLSConfig(cert.Client)}
	write := func(name, text string) { testenv.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600)) }
	write("caCert", broker.NewCertificate(t, loopback).PEM)
	write("userCert", cert.PEM)
	write("userKey", cert.KeyPEM)
	r.deps.settings = Settings{KafkaBrokers: k.Addrs()[0], KafkaCredentialsDir: dir}
	testenv.Must(t, r.deps.settings.Check())

	// The tenant's own brokers, group and topic must all be ignored.
	elsewhere := fakeServer(t, func(net.Conn) { t.Error("the tenant's broker was dialled") })
	r.spec.Kind, r.plan.Queues.Brokers = kindFission, []string{elsewhere}
	r.spec.Metadata = map[string]string{"bootstrapServers": elsewhere, "consumerGroup": "theirs", "topic": "errors"}
	r.setSecret("topic", "errors")
	r.start("TLSFailed")
	write("caCert", cert.PEM)
	r.await("Consuming", "the topic in in the group uid")
	r.passes("a")
	_, ignored := r.running.health.verdicts()
	testenv.Equal(t, "ignored", ignored.Message,
		"These have no effect: spec.secret, spec.metadata.bootstrapServers, spec.metadata.consumerGroup, spec.metadata.topic")
}

func TestBatchesDecompressWithinThePlan(t *testing.T) {
	t.Parallel()
	for name, codec := range map[string]kgo.CompressionCodec{
		"none":   kgo.NoCompression(),
		"gzip":   kgo.GzipCompression(),
		"snappy": kgo.SnappyCompression(),
		"lz4":    kgo.Lz4Compression(),
		"zstd":   kgo.ZstdCompression(),
	} {
		t.Run(name, func(t *testing.T) {
			r, k := onKafka(t, kfake.BrokerConfigs(map[string]string{"message.max.bytes": "4000000"}))
			r.spec.ResponseTopic = ""
			r.spec.Metadata["offsetResetPolicy"] = "earliest"
			r.function = func(http.ResponseWriter, *http.Request, string) {}
			client := k.Client(kgo.ProducerBatchCompression(codec), kgo.ProducerBatchMaxBytes(4<<20))
			send := func(size int) {
				testenv.Must(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: "in", Value: make([]byte, size)}).FirstErr())
			}
			for range 7 { // more than one poll may expand
				send(800 << 10)
			}
			r.start("Consuming")
			r.awaitAcknowledged(7)
			send(3 << 20)
			r.await("MessageTooLarge", "queues.messageSize")
			r.stop()
			r.plan.Queues.MessageSize = 4 << 20
			r.start("Consuming")
			testenv.Equal(t, "the size of what had to wait", len(r.awaitCalls(8)[7].Body), 3<<20)
		})
	}
}

func TestTheDecompressorStopsUntilItsOutputIsTaken(t *testing.T) {
	text := bytes.Repeat([]byte("Java's frames "), 1<<16)
	e, framed := &decompressor{limit: 1 << 20}, xerial.Encode(nil, text)
	var decompressed int
	for {
		got, err := e.Decompress(framed, kgo.CodecSnappy)
		if errors.Is(err, errDecompressLater) {
			break
		}
		decompressed += len(got)
		if !bytes.Equal(got, text) || decompressed > decompressedPerPoll+e.limit {
			t.Fatalf("got %d bytes, %d in all, and %v", len(got), decompressed, err)
		}
	}
	e.reset()
	e.limit = len(text) - 1
	if _, err := e.Decompress(framed, kgo.CodecSnappy); !errors.Is(err, errBatchTooLarge) {
		t.Errorf("over the limit: got %v", err)
	}
}

func TestACommitThatFailsIsReported(t *testing.T) {
	r, k := onKafka(t)
	r.start("Consuming")
	fault := k.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.GroupAuthorizationFailed, Count: -1})
	r.passes("a")
	r.await("CommitFailed")
	fault.Remove()
	r.await("Consuming")
	r.awaitAcknowledged(1)
}

func TestWhatIsNoKafkaIsNotBelieved(t *testing.T) {
	t.Parallel()
	for answer, want := range map[string]string{
		"HTTP/1.1 400 Bad Request\r\n\r\n": "BrokerError", "\x15\x03\x03\x00\x02\x02\x50": "TLSFailed",
	} {
		r := newFixture(t, broker.NewKafka(t, loopback))
		address := fakeServer(t, func(conn net.Conn) {
			_, _ = conn.Read(make([]byte, 1024))
			_, _ = io.WriteString(conn, answer)
		})
		r.spec.Metadata["bootstrapServers"], r.plan.Queues.Brokers = address, []string{address}
		r.start(want)
	}
}

func TestSCRAMsIterationsAreBounded(t *testing.T) {
	exchange, first, err := boundedSCRAM{scram.Auth{User: "a", Pass: "b"}.AsSha256Mechanism()}.Authenticate(t.Context(), "")
	testenv.Must(t, err)
	_, nonce, _ := strings.Cut(string(first), "r=")
	_, _, err = exchange.Challenge(fmt.Appendf(nil, "r=%sx,s=c2FsdA==,i=%d", nonce, maxIterations+1))
	testenv.Must(t, lacks(fmt.Sprint(err), "iterations"))
}

// batch returns a batch that declares count records but has one, which declares the given number of headers.
func batch(count int32, headers int64) []byte {
	record := binary.AppendVarint([]byte{0, 0, 0, 1, 1}, headers)
	b := kmsg.RecordBatch{Magic: 2, NumRecords: count, Records: append(binary.AppendVarint(nil, int64(len(record))), record...)}
	b.Length = int32(batchRecords - batchLength - 4 + len(b.Records))
	return b.AppendTo(nil)
}

func fetchResponse(version int16, batches ...[]byte) []byte {
	partition := kmsg.FetchResponseTopicPartition{
		RecordBatches:       bytes.Join(batches, nil),
		AbortedTransactions: make([]kmsg.FetchResponseTopicPartitionAbortedTransaction, 2),
	}
	response := kmsg.FetchResponse{
		Version: version,
		Topics:  []kmsg.FetchResponseTopic{{Topic: "in", Partitions: []kmsg.FetchResponseTopicPartition{partition}}},
	}
	return response.AppendTo(nil)
}

func TestAFetchIsCutToWhatMayBeDecoded(t *testing.T) {
	for version := range int16(maxFetchVersion + 1) {
		half := batch(maxPerFetch/2, 0)
		response := fetchResponse(version, half, half)
		testenv.Must(t, trimFetch(response, version))
		decoded := kmsg.FetchResponse{Version: version}
		testenv.Must(t, decoded.ReadFrom(response))
		var read int
		kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{DisableCRCValidation: true}, &decoded.Topics[0].Partitions[0], nil,
			func(kgo.FetchBatchMetrics) { read++ })
		testenv.Equal(t, fmt.Sprint("batches read in version ", version), read, 1)
	}
	for what, claim := range map[string][]byte{"records": batch(math.MaxInt32, 0), "headers": batch(1, maxPerFetch)} {
		testenv.Equal(t, "too many "+what, trimFetch(fetchResponse(maxFetchVersion, claim), maxFetchVersion), errBatchTooLarge)
	}
	topics := append(binary.BigEndian.AppendUint32(make([]byte, 10), 1<<16), make([]byte, 1<<19)...)
	testenv.Must(t, lacks(fmt.Sprint(trimFetch(topics, maxFetchVersion)), "not one of Kafka's"))
}

func FuzzFetch(f *testing.F) {
	f.Add(fetchResponse(maxFetchVersion, batch(1, 1), batch(2, 0)))
	f.Add(xerial.Encode(nil, []byte("text")))
	f.Fuzz(func(t *testing.T, response []byte) {
		e := &decompressor{limit: 1 << 10}
		for codec := range kgo.CodecZstd + 2 {
			if decompressed, _ := e.Decompress(response, codec); len(decompressed) > e.limit {
				t.Errorf("the codec %d gave %d bytes", codec, len(decompressed))
			}
		}
		decoded := kmsg.FetchResponse{Version: maxFetchVersion}
		if trimFetch(response, maxFetchVersion) != nil || decoded.ReadFrom(response) != nil {
			return
		}
		for _, topic := range decoded.Topics {
			for _, partition := range topic.Partitions {
				got, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{DisableCRCValidation: true}, &partition, e, nil)
				testenv.Equal(t, "room for records", cap(got.Records) <= maxPerFetch, true)
			}
		}
	})
}
