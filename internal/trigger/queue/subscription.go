package queue

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"golang.org/x/time/rate"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube/secrets"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/egress"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// These are the sources of problems in health. Each blocked message is a source too, under its id.
const fromConnection, fromProbe, fromCommit = "connection", "probe", "commit"

// brokerTimeout bounds a dial, and each request to a broker.
const brokerTimeout = 20 * time.Second

var errSecretChanged = errors.New("the Secret has changed")

// timings holds a subscription's delays and timeouts, which tests shorten.
type timings struct {
	// firstBackoff is the wait after a first failure. The wait doubles up to maxBackoff, or up to maxBlockedBackoff
	// for a message that is blocked by a refusal of Tenon's or a failure to publish or store its outcome.
	firstBackoff, maxBackoff, maxBlockedBackoff time.Duration
	// probe is how often the broker is asked for the trigger's lag.
	probe time.Duration
	// grace is how long a call in progress may continue after its subscription stops.
	grace time.Duration
	// closeTimeout is how long the last acknowledgements and commits may then take.
	closeTimeout time.Duration
}

func defaultTimings() timings {
	return timings{
		firstBackoff: 250 * time.Millisecond, maxBackoff: 30 * time.Second, maxBlockedBackoff: 5 * time.Second,
		probe: 10 * time.Second, grace: 5 * time.Second, closeTimeout: 3 * time.Second,
	}
}

// steady is how long a session must last before the failure of the previous session counts as resolved.
func (p timings) steady() time.Duration { return 2 * p.maxBackoff }

// backoff returns the wait after the given number of earlier failures. It has a jitter of a fifth,
// so that triggers do not retry in lockstep.
func (p timings) backoff(earlier int, longest time.Duration) time.Duration {
	wait := min(p.firstBackoff<<min(earlier, 20), longest)
	return wait - rand.N(wait/5+1)
}

// secretHolder reads a Secret and watches it for changes. [secrets.Watcher] implements it.
type secretHolder interface {
	Hold(ctx context.Context, ref secrets.Ref, changed func()) (secrets.Data, error)
}

// dependencies are shared by all subscriptions.
type dependencies struct {
	settings Settings
	brokers  egress.Brokers
	router   invoke.Router
	secrets  secretHolder
	metrics  *metrics
	timings  timings
	// deadLetters stores the failed messages that no error topic has received.
	deadLetters DeadLetters
	warn        func(trigger *fissionv1.MessageQueueTrigger, reason, message string)
}

// subscription keeps one generation of a trigger connected to its broker, through a series of sessions.
type subscription struct {
	*dependencies
	trigger *fissionv1.MessageQueueTrigger
	tenant  tenant.Tenant
	plan    *plan.Plan
	health  health

	series *series
	// failures limits the rate of Events about failed messages.
	failures rate.Sometimes
	// partitions is the number of partitions that the Kafka topic had when the subscription first asked, or nil.
	partitions *int
}

// run runs one session after another, with backoff, until ctx ends.
func (s *subscription) run(ctx context.Context) {
	s.series = s.metrics.open(s.trigger.Namespace, s.trigger.Name)
	s.failures.Interval = 10 * time.Second
	defer s.series.close()
	for failures := 0; ctx.Err() == nil; failures++ {
		// The Secret is also watched during the backoff, so that a fix to it takes effect at once.
		current, end := context.WithCancelCause(ctx)
		began := time.Now()
		if err := s.connect(current, func() { end(errSecretChanged) }); current.Err() == nil {
			s.health.set(fromConnection, err)
			if time.Since(began) > s.timings.steady() {
				failures = 0
			}
			lifecycle.Sleep(current, s.timings.backoff(failures, s.timings.maxBackoff))
		}
		end(nil)
		if errors.Is(context.Cause(current), errSecretChanged) {
			failures = 0
			lifecycle.Sleep(ctx, s.timings.firstBackoff)
		}
	}
}

// connect reads the trigger's configuration, runs one session, and returns the reason why the session ended.
func (s *subscription) connect(ctx context.Context, secretChanged func()) error {
	if s.tenant.Guards != nil {
		if err := s.tenant.Guards.Wait(ctx); err != nil {
			return problemf("TenantNotReady", "The tenant is not ready: %v", err)
		}
	}
	var (
		secret secrets.Data
		shared *kafka
		err    error
	)
	dial := s.brokers.Dialer(s.tenant, s.plan.Queues)
	if usesSharedKafka(&s.trigger.Spec, s.settings.KafkaBrokers != "") {
		if shared, err = s.settings.kafka(); err != nil {
			return problemf("AuthenticationFailed",
				"The operator must mend the settings of the installation's Kafka: %v", err)
		}
		dial = (&net.Dialer{}).DialContext
	} else if secret, err = s.holdSecret(ctx, secretChanged); err != nil {
		return err
	}
	c, errs := configure(s.trigger, s.tenant.ImportedConsumers.Of(s.trigger.UID), s.plan.Queues, secret, shared)
	if len(errs) > 0 {
		return problemf("Invalid", "%v", errors.Join(errs...))
	}
	s.health.setIgnored(c.ignored)

	ctx, fail := context.WithCancelCause(ctx)
	current := &session{subscription: s, config: c, dial: dial, fail: fail, slots: make(chan struct{}, c.concurrency)}
	defer current.end()
	fail(c.broker.consume(ctx, current))
	return context.Cause(ctx)
}

func (s *subscription) holdSecret(ctx context.Context, changed func()) (secrets.Data, error) {
	name := s.trigger.Spec.Secret
	if name == "" {
		return nil, nil
	}
	ref := secrets.Ref{Tenant: s.tenant.UID, Kind: secrets.Secret, Namespace: s.tenant.Name, Name: name}
	data, err := s.secrets.Hold(ctx, ref, changed)
	if err != nil {
		return nil, problemf("SecretNotRead", "The Secret %q cannot be read: %v", name, err)
	} else if data == nil {
		return nil, problemf("SecretNotFound", "There is no Secret %q in this namespace; create it.", name)
	}
	return data, nil
}

// session is one connection of a subscription.
type session struct {
	*subscription
	config *config
	dial   egress.Dial
	// fail ends the session. The first cause is the one that is reported.
	fail context.CancelCauseFunc
	// slots is a semaphore that bounds the concurrent calls, including the publishing of their responses.
	slots chan struct{}

	once      sync.Once
	connected bool
}

// markConsuming records that the session is established: no message that is sent from now on is missed.
func (s *session) markConsuming(how string) {
	s.once.Do(func() {
		s.connected = true
		s.series.connected()
		s.health.setConsuming(how)
		if ready, _ := s.health.verdicts(); ready.Reason != reasonTooLarge {
			s.health.set(fromConnection, nil)
		}
	})
}

func (s *session) end() {
	if s.connected {
		s.series.disconnected()
		s.health.setConsuming("")
	}
	s.health.set(fromProbe, nil)
}

// probe calls check periodically, and records its result in health, until ctx ends.
func (s *session) probe(ctx context.Context, check func(context.Context) error) {
	for began := time.Now(); ctx.Err() == nil; {
		if time.Since(began) > s.timings.steady() { // by now an oversized message would have been redelivered
			s.health.set(fromConnection, nil)
		}
		limited, cancel := context.WithTimeout(ctx, brokerTimeout)
		if err := check(limited); ctx.Err() == nil {
			s.health.set(fromProbe, err)
		}
		cancel()
		lifecycle.Sleep(ctx, s.timings.probe)
	}
}

func (s *session) tooLarge(what string) error {
	return problemf(reasonTooLarge, "%s is over the limit of %d bytes, and the trigger stops before it. Remove or "+
		"skip it on the broker, or have the operator raise the plan's queues.messageSize.", what, s.config.messageSize)
}
