package queue

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/tenon-faas/tenon/test/testenv"
	"github.com/tenon-faas/tenon/test/testenv/broker"
)

func onNATS(t *testing.T) (*fixture, *broker.NATS) {
	t.Parallel()
	n := newNATS(t)
	return newFixture(t, n), n
}

func durable(t *testing.T, n *broker.NATS) *nats.ConsumerInfo {
	t.Helper()
	info, err := n.JS.ConsumerInfo("in", broker.Group)
	testenv.Must(t, err)
	return info
}

func TestTheDurableOfFissionsConnectorCarriesOn(t *testing.T) {
	r, n := onNATS(t)
	r.spec.Metadata["ackwait"] = "2s"
	subscribe := func() (*nats.Conn, *nats.Subscription) {
		conn, err := nats.Connect(n.ClientURL())
		testenv.Must(t, err)
		t.Cleanup(conn.Close)
		js, err := conn.JetStream()
		testenv.Must(t, err)
		var sub *nats.Subscription
		testenv.Eventually(t, func() error {
			sub, err = js.SubscribeSync("in", nats.Durable(broker.Group), nats.ManualAck(), nats.AckWait(2*time.Second))
			return err
		})
		return conn, sub
	}
	connector, sub := subscribe()
	for _, body := range []string{"done", "a", "b"} {
		r.Send("in", body)
	}
	first, err := sub.NextMsgWithContext(t.Context())
	testenv.Must(t, err)
	testenv.Must(t, first.AckSync())
	r.start("ConsumerInUse", "ScaledObject")
	connector.Close()
	r.await("Consuming")
	r.Send("in", "c")
	r.awaitAcknowledged(4)
	calls := bodies(r.called())
	if strings.Contains(calls, "done") || strings.Index(calls, "c") < max(strings.Index(calls, "a"), strings.Index(calls, "b")) {
		t.Errorf("the calls were: %s", calls)
	}
	testenv.Must(t, lacks(bodies(r.Read("out")), "a", "b", "c"))
	testenv.Equal(t, "what the server may have out", durable(t, n).Config.MaxAckPending, 1)

	r.stop()
	_, sub = subscribe()
	r.Send("in", "back")
	last, err := sub.NextMsgWithContext(t.Context())
	testenv.Must(t, err)
	testenv.Equal(t, "what the connector gets on its return", string(last.Data), "back")
}

func TestConcurrentBoundsWhatIsTakenAndSlowCallsKeepTheirMessages(t *testing.T) {
	r, n := onNATS(t)
	r.spec.Metadata["concurrent"], r.spec.Metadata["ackwait"], r.plan.Queues.Concurrency = "5", "1s", 3
	held := make(gate)
	r.function = func(_ http.ResponseWriter, req *http.Request, _ string) { held.pass(req) }
	acks, err := n.Conn.SubscribeSync("$JS.ACK.>")
	testenv.Must(t, err)
	for range 10 {
		r.Send("in", "a")
	}
	r.start("Consuming")
	r.awaitCalls(3)
	for range 3 * 5 { // which takes longer than ackwait
		ack, err := acks.NextMsgWithContext(t.Context())
		testenv.Must(t, err)
		testenv.Equal(t, "what the server is told", string(ack.Data), "+WPI")
	}
	testenv.Equal(t, "messages taken", durable(t, n).Delivered.Stream, 3)
	testenv.Equal(t, "calls", len(r.called()), 3)
	close(held)
	r.awaitAcknowledged(10)
	_, ignored := r.running.health.verdicts()
	testenv.Must(t, lacks(ignored.Message, "concurrent above 3"))
}

func TestADurableOfTheTenantsIsUsedAsItIs(t *testing.T) {
	r, n := onNATS(t)
	for name, config := range map[string]nats.ConsumerConfig{
		"explicit":    {AckPolicy: nats.AckAllPolicy},
		"reads other": {AckPolicy: nats.AckExplicitPolicy, FilterSubject: "other"},
		"":            {AckPolicy: nats.AckExplicitPolicy, MaxAckPending: 7},
	} {
		config.Durable = broker.Group
		_, err := n.JS.AddConsumer("in", &config)
		testenv.Must(t, err)
		if name != "" {
			r.start("ConsumerUnfit", name)
		} else {
			r.passesAfter("a")
			testenv.Equal(t, "what the server may have out", durable(t, n).Config.MaxAckPending, 7)
		}
		r.stop()
		testenv.Must(t, n.JS.DeleteConsumer("in", broker.Group))
	}
}

func TestTenonsOwnDurableFollowsTheTrigger(t *testing.T) {
	r, n := onNATS(t)
	_, err := n.JS.UpdateStream(&nats.StreamConfig{Name: "in", Subjects: []string{"in", "in.>"}, Storage: nats.MemoryStorage})
	testenv.Must(t, err)
	r.passesAfter("a")
	r.stop()
	r.spec.Topic, r.spec.Metadata["concurrent"] = "in.*", "4"
	r.start("Consuming")
	r.Send("in.new", "b")
	testenv.Equal(t, "calls", bodies(r.awaitCalls(2)), "a b")
	testenv.Equal(t, "what the server may have out", durable(t, n).Config.MaxAckPending, 4)

	testenv.Must(t, n.JS.DeleteConsumer("in", broker.Group))
	r.Send("in.new", "c")
	testenv.Eventually(t, func() error { return lacks(bodies(r.called()), "c") })
}

func TestTenonsOwnStreamsAreNotReadAtAnyAddress(t *testing.T) {
	r, n := onNATS(t)
	_, err := n.JS.AddStream(&nats.StreamConfig{Name: "TENON_LOGS", Subjects: []string{"tenon.logs.>"}})
	testenv.Must(t, err)
	r.spec.Topic = "*.logs.>"
	r.start("BrokerNotAllowed", "Tenon's own")
	r.stop()
	r.spec.Topic, r.spec.Metadata["stream"] = "in", "TENON_LOGS"
	r.start("BrokerNotAllowed", "Tenon's own")
	r.stop()
	r.spec.Metadata["stream"] = "gone"
	r.start("StreamNotFound", "gone")
}

func TestNATSCredentials(t *testing.T) {
	t.Parallel()
	user, stranger := must(nkeys.CreateUser()), must(nkeys.CreateUser())
	public := must(user.PublicKey())

	operator, system, account := must(nkeys.CreateOperator()), must(nkeys.CreateAccount()), must(nkeys.CreateAccount())
	resolver := &server.MemAccResolver{}
	for _, pair := range []nkeys.KeyPair{system, account} {
		claims := jwt.NewAccountClaims(must(pair.PublicKey()))
		if pair == account {
			claims.Limits.JetStreamLimits = jwt.JetStreamLimits{MemoryStorage: -1, DiskStorage: -1, Streams: -1, Consumer: -1}
		}
		testenv.Must(t, resolver.Store(claims.Subject, must(claims.Encode(operator))))
	}
	creds := func(issuer nkeys.KeyPair) string {
		return string(must(jwt.FormatUserConfig(must(jwt.NewUserClaims(public).Encode(issuer)), must(user.Seed()))))
	}

	for name, c := range map[string]struct {
		options      *server.Options
		login        nats.Option
		right, wrong []string
	}{
		"password": {
			&server.Options{Username: "ann", Password: "right"},
			nats.UserInfo("ann", "right"),
			[]string{"username", "ann", "password", "right"},
			[]string{"username", "ann", "password", "wrong"},
		},
		"token": {&server.Options{Authorization: "right"}, nats.Token("right"), []string{"token", "right\n"}, []string{"other", ""}},
		"nkey": {
			&server.Options{Nkeys: []*server.NkeyUser{{Nkey: public}}}, nats.Nkey(public, user.Sign),
			[]string{"nkey", string(must(user.Seed()))}, []string{"nkey", string(must(stranger.Seed()))},
		},
		"creds": {
			&server.Options{
				TrustedKeys:     []string{must(operator.PublicKey())},
				AccountResolver: resolver,
				SystemAccount:   must(system.PublicKey()),
			},
			nats.UserCredentialBytes([]byte(creds(account))),
			[]string{"nats.creds", strings.ReplaceAll(creds(account), "\n", "\r\n")}, []string{"creds", creds(must(nkeys.CreateAccount()))},
		},
	} {
		t.Run(name, func(t *testing.T) {
			c.options.Host = loopback
			r := newFixture(t, broker.NewNATS(t, c.options, c.login))
			r.setSecret(c.wrong...)
			r.start("AuthenticationFailed")
			r.setSecret(c.right...)
			r.passes("a")
		})
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestNATSWithTLS(t *testing.T) {
	t.Parallel()
	for _, first := range []bool{false, true} {
		cert := broker.NewCertificate(t, loopback)
		login := []nats.Option{nats.Secure(cert.Client)}
		if first {
			login = append(login, nats.TLSHandshakeFirst())
		}
		r := newFixture(t, broker.NewNATS(t, &server.Options{Host: loopback, TLSConfig: cert.Server, TLSHandshakeFirst: first}, login...))
		r.setSecret("tlsHandshakeFirst", fmt.Sprint(first))
		r.start("TLSFailed", "unknown authority")
		r.setSecret("tlsHandshakeFirst", fmt.Sprint(first), "ca.crt", cert.PEM, "tls.crt", cert.PEM, "tls.key", cert.KeyPEM)
		r.passes("a")
	}
	r := newFixture(t, newNATS(t))
	r.spec.Metadata["natsServer"] = "tls://" + r.Addrs()[0]
	r.start("TLSFailed") // and not plain text
}

func TestWhatTheServerDeniesIsReported(t *testing.T) {
	t.Parallel()
	denied := func(name, subject string) *server.User {
		return &server.User{
			Username:    name,
			Password:    name,
			Permissions: &server.Permissions{Publish: &server.SubjectPermission{Deny: []string{subject}}},
		}
	}
	users := []*server.User{denied("test", "nothing"), denied("reader", "out"), denied("writer", "$JS.API.CONSUMER.MSG.NEXT.>")}
	r := newFixture(t, broker.NewNATS(t, &server.Options{Host: loopback, Users: users}, nats.UserInfo("test", "test")))
	r.deps.timings.grace = 0
	r.setSecret("natsServer", "writer:writer@"+r.Addrs()[0])
	r.start("NotAuthorized", "MSG.NEXT")
	r.setSecret("natsServer", "reader:reader@"+r.Addrs()[0])
	r.Send("in", "a")
	r.await("PublishFailed", "Permissions Violation")
	testenv.Equal(t, "calls", len(r.called()), 1)
}

func TestAMessageOverThePlanIsNotRead(t *testing.T) {
	r, _ := onNATS(t)
	r.plan.Queues.MessageSize, r.spec.Metadata["ackwait"] = 100<<10, "1s"
	r.Send("in", strings.Repeat("x", 100<<10+1))
	r.start("MessageTooLarge")
	r.stop()
	r.plan.Queues.MessageSize = 1 << 20
	r.start("Consuming")
	r.awaitAcknowledged(1)

	r.stop()
	address := fakeServer(t, func(conn net.Conn) {
		_, _ = io.WriteString(conn, "INFO {\"max_payload\":1024}\r\nPONG\r\nMSG a 1 999999999999999\r\nx")
		_, _ = io.Copy(io.Discard, conn)
	})
	r.spec.Metadata["natsServer"], r.plan.Queues.Brokers = address, []string{address}
	r.start("MessageTooLarge")
}

func FuzzNATSGuard(f *testing.F) {
	f.Add("PING\r\nMSG a 1 4\r\nM 9\n\r\nHMSG a 1 b 2 3\r\nabc\r\n")
	f.Add("MSG a 1 0\r\n\r\nmsg a 1\t17\r\n")
	f.Fuzz(func(t *testing.T, sent string) {
		var tooLarge bool
		passed, err := io.ReadAll(&natsGuard{
			reader: bufio.NewReader(strings.NewReader(sent)), limit: 16, tooLarge: func() { tooLarge = true },
		})
		if !bytes.HasPrefix([]byte(sent), passed) || tooLarge && err == nil || err == nil && strings.Contains(sent[len(passed):], "\n") {
			t.Errorf("passed on %q, with %v", passed, err)
		}
	})
}
