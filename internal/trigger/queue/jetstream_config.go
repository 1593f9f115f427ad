package queue

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
)

// These are the prefixes of the names and subjects of Tenon's own streams.
const ownStreams, ownSubjects = "TENON_", "tenon."

var (
	subjectFilter = regexp.MustCompile(`^(([^\x00-\x20\x7f.*>]+|\*)\.){0,31}([^\x00-\x20\x7f.*>]+|\*|>)$`)
	subject       = regexp.MustCompile(`^([^\x00-\x20\x7f.*>]+\.){0,31}[^\x00-\x20\x7f.*>]+$`)
	natsName      = regexp.MustCompile(`^[^\x00-\x20\x7f.*>/\\]{0,255}$`)
)

// jetStream says how to reach a NATS system, and which stream and consumer a trigger uses there.
type jetStream struct {
	servers []*url.URL
	tls     *tls.Config
	// wantTLS requires TLS, which is otherwise used only if the server asks for it. tlsFirst starts
	// TLS before the server's greeting.
	wantTLS, tlsFirst bool
	login             []nats.Option

	// stream is blank if the stream is to be found by the subject.
	stream, durable string
	// ackWait is 0 to keep the durable's own setting.
	ackWait time.Duration
}

func configureJetStream(k *keys, c *config) *jetStream {
	j := &jetStream{
		tls: k.tlsConfig(), wantTLS: k.tlsWanted(true), tlsFirst: k.boolean("tlsHandshakeFirst"), login: k.natsLogin(),
		stream: k.text("stream"), durable: cmp.Or(k.text("consumer"), "tenon-"+string(c.consumerID)),
	}
	for _, server := range splitServers(k, k.required("write it as nats://host:4222", "natsServer")) {
		if !strings.Contains(server, "://") {
			server = "nats://" + server
		}
		u, err := url.Parse(server)
		if err != nil || u.Hostname() == "" || u.Scheme != "nats" && u.Scheme != "tls" {
			// The error does not quote the value, which may hold a password.
			k.fail("natsServer must be like nats://host:4222 or tls://host:4222, with commas between several")
			break
		}
		j.wantTLS = j.wantTLS || u.Scheme == "tls"
		j.servers = append(j.servers, &url.URL{
			Scheme: "nats",
			User:   u.User,
			Host:   net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "4222")),
		})
	}
	if !natsName.MatchString(j.stream) || !natsName.MatchString(j.durable) {
		k.fail("stream and consumer must be names with no space, dot, slash, * or >")
	}
	if text := k.text("ackwait"); text != "" {
		j.ackWait, _ = time.ParseDuration(text)
		if j.ackWait < time.Second {
			k.fail("ackwait is %.40q; write a time of 1s or more, such as 2m", text)
		}
	}
	text := cmp.Or(k.text("concurrent"), "1")
	switch concurrent, _ := strconv.Atoi(text); {
	case concurrent < 1:
		k.fail("concurrent is %.40q; write a whole number above 0", text)
	case concurrent > c.concurrency:
		c.ignored = append(c.ignored, "concurrent above "+strconv.Itoa(c.concurrency)+", the plan's queues.concurrency")
	default:
		c.concurrency = concurrent
	}
	spec := &c.trigger.Spec
	c.checkTopics(k, subjectFilter, subject,
		"a subject such as orders.new; only the one that is read can have wildcards")
	for _, written := range []string{spec.ResponseTopic, spec.ErrorTopic} {
		if strings.HasPrefix(written, "$") || strings.HasPrefix(written, ownSubjects) {
			k.fail("%.80q cannot be published to: subjects that start with $ or %s are reserved", written, ownSubjects)
		}
	}
	if max(len(c.topic), len(spec.ResponseTopic), len(spec.ErrorTopic)) > 1024 {
		k.fail("a subject is longer than 1024 bytes")
	}
	return j
}

func (k *keys) natsLogin() []nats.Option {
	login := []nats.Option{nats.UserInfo(k.text("username", "user"), k.text("password")), nats.Token(k.text("token"))}
	if creds := []byte(k.text("creds", "nats.creds") + "\n"); len(creds) > 1 {
		jwt, jwtErr := nkeys.ParseDecoratedJWT(creds)
		pair, err := nkeys.ParseDecoratedUserNKey(creds)
		if jwtErr != nil || err != nil {
			k.fail("creds must be a user's file of credentials, with its JWT and its seed")
			return nil
		}
		return append(login, nats.UserJWT(func() (string, error) { return jwt, nil }, pair.Sign))
	}
	if seed := k.text("nkey"); seed != "" {
		pair, err := nkeys.ParseDecoratedUserNKey([]byte(seed))
		if err != nil {
			k.fail("nkey must be a user's seed, which starts with SU")
			return nil
		}
		public, _ := pair.PublicKey() // a seed that parses has one
		return append(login, nats.Nkey(public, pair.Sign))
	}
	return login
}

// explainNATS turns an error of the NATS client into a problem with a reason and a hint, where it knows one.
func explainNATS(err error) error {
	_, known := errors.AsType[*problem](err)
	_, answered := errors.AsType[*nats.APIError](err)
	switch {
	case known:
	case errors.Is(err, nats.ErrAuthorization), errors.Is(err, nats.ErrAuthExpired),
		errors.Is(err, nats.ErrAuthRevoked), errors.Is(err, nats.ErrNkeysNotSupported):
		return problemf("AuthenticationFailed",
			"The server refuses the credentials; check the keys username and password, token, nkey or creds: %v", err)
	case errors.Is(err, nats.ErrPermissionViolation):
		return problemf("NotAuthorized", "The server denies what the trigger needs: %v", err)
	case errors.Is(err, nats.ErrJetStreamNotEnabled), errors.Is(err, nats.ErrJetStreamNotEnabledForAccount),
		errors.Is(err, nats.ErrNoResponders):
		return problemf("BrokerError",
			"JetStream does not answer; it may not be enabled for the server or the account.")
	case answered:
		return problemf("BrokerError", "The server says: %v", err)
	}
	return err
}
