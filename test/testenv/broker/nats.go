package broker

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/tenon-faas/tenon/test/testenv"
)

// NATS is a real NATS server. Each topic has a stream of the same name.
type NATS struct {
	*server.Server
	Conn *nats.Conn
	JS   nats.JetStreamContext

	t testing.TB
}

// NewNATS starts a server that listens at options.Host. login is what the test's own client needs.
func NewNATS(t testing.TB, options *server.Options, login ...nats.Option) *NATS {
	t.Helper()
	options.Port = server.RANDOM_PORT
	options.StoreDir = t.TempDir()
	options.JetStream = true
	options.NoSigs = true
	options.AuthTimeout, options.TLSTimeout = 60, 60
	started, err := server.NewServer(options)
	testenv.Must(t, err)
	n := &NATS{Server: started, t: t}
	t.Cleanup(n.WaitForShutdown)
	t.Cleanup(n.Shutdown)
	n.Start()
	if !n.ReadyForConnections(time.Minute) {
		t.Fatal("NATS takes no connections")
	}
	n.Conn, err = nats.Connect(n.Addr().String(), append(login, nats.NoReconnect(), nats.Timeout(time.Minute))...)
	testenv.Must(t, err)
	t.Cleanup(n.Conn.Close)
	n.JS, err = n.Conn.JetStream(nats.MaxWait(time.Minute))
	testenv.Must(t, err)
	for _, topic := range []string{"in", "out", "errors"} {
		n.AddStream(topic)
	}
	return n
}

// AddStream creates the stream for a topic.
func (n *NATS) AddStream(topic string) {
	n.t.Helper()
	_, err := n.JS.AddStream(&nats.StreamConfig{Name: topic, Subjects: []string{topic}, Storage: nats.MemoryStorage})
	testenv.Must(n.t, err)
}

// Type implements [Broker].
func (*NATS) Type() string { return "nats-jetstream" }

// Metadata implements [Broker].
func (n *NATS) Metadata() map[string]string {
	return map[string]string{"natsServer": "nats://" + n.Addr().String(), "consumer": Group}
}

// Addrs implements [Broker].
func (n *NATS) Addrs() []string { return []string{n.Addr().String()} }

// Send implements [Broker].
func (n *NATS) Send(topic, body string, headers ...string) {
	n.t.Helper()
	msg := &nats.Msg{Subject: topic, Data: []byte(body), Header: nats.Header{}}
	for pair := range slices.Chunk(headers, 2) {
		msg.Header.Add(pair[0], pair[1])
	}
	_, err := n.JS.PublishMsg(msg)
	testenv.Must(n.t, err)
}

// Read implements [Broker].
func (n *NATS) Read(topic string) (messages []Message) {
	n.t.Helper()
	info, err := n.JS.StreamInfo(topic)
	testenv.Must(n.t, err)
	for i := range info.State.LastSeq {
		raw, err := n.JS.GetMsg(topic, i+1)
		testenv.Must(n.t, err)
		m := Message{Body: string(raw.Data), Header: http.Header{}}
		for name, values := range raw.Header {
			m.Header[http.CanonicalHeaderKey(name)] = values
		}
		messages = append(messages, m)
	}
	return messages
}

// Acknowledged implements [Broker].
func (n *NATS) Acknowledged() int {
	info, err := n.JS.ConsumerInfo("in", Group)
	if err != nil {
		return 0
	}
	return int(info.AckFloor.Stream)
}
