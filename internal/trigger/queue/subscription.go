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

// The sources of problems, beside each message that is held up.
const fromConnection, fromProbe, fromCommit = "connection", "probe", "commit"

// brokerTimeout bounds a dial, and each request to a broker.
const brokerTimeout = 20 * time.Second

var errSecretChanged = errors.New("the Secret has changed")

// pace says how long things wait.
type pace struct {
	// first is the wait after a first failure. It doubles, up to longest, or for what Tenon has refused up to longestHeld.
	first, longest, longestHeld time.Duration
	// probe is how often a broker is asked how far behind the trigger is.
	probe time.Duration
	// grace is how long a call under way may go on when its subscription stops.
	grace time.Duration
	// farewell is how long the broker then has to hear how far it has come.
	farewell time.Duration
}

func usualPace() pace {
	return pace{
		first: 250 * time.Millisecond, longest: 30 * time.Second, longestHeld: 5 * time.Second,
		probe: 10 * time.Second, grace: 5 * time.Second, farewell: 3 * time.Second,
	}
}

// steady is how long a session must last to show that what ended the one before is over.
func (p pace) steady() time.Duration { return 2 * p.longest }

// backoff returns the wait after so many earlier failures. It varies by a fifth, so that triggers do not keep step.
func (p pace) backoff(earlier int, longest time.Duration) time.Duration {
	wait := min(p.first<<min(earlier, 20), longest)
	return wait - rand.N(wait/5+1)
}

// secretHolder is a [secrets.Watcher].
type secretHolder interface {
	Hold(ctx context.Context, ref secrets.Ref, changed func()) (secrets.Data, error)
}

// common is what all subscriptions use.
type common struct {
	settings Settings
	brokers  egress.Brokers
	router   invoke.Router
	secrets  secretHolder
	metrics  *metrics
	pace     pace
	// deadLetters takes the failed messages that no error topic does.
	deadLetters DeadLetters
	warn        func(trigger *fissionv1.MessageQueueTrigger, reason, message string)
}

// subscription keeps one version of a trigger connected.
type subscription struct {
	*common
	trigger *fissionv1.MessageQueueTrigger
	tenant  tenant.Tenant
	plan    *plan.Plan
	health  health

	series *series
	// failures thins out the Events of failed messages.
	failures rate.Sometimes
	// partitions is how many a Kafka topic had when it was first asked for.
	partitions *int
}

// run connects again after each failure, until ctx ends.
func (s *subscription) run(ctx context.Context) {
	s.series, s.failures.Interval = s.metrics.open(s.trigger.Namespace, s.trigger.Name), 10*time.Second
	defer s.series.close()
	for failures := 0; ctx.Err() == nil; failures++ {
		// The Secret is held through the wait too, so that mending it takes effect at once.
		current, end := context.WithCancelCause(ctx)
		began := time.Now()
		if err := s.connect(current, func() { end(errSecretChanged) }); current.Err() == nil {
			if s.health.set(fromConnection, err); time.Since(began) > s.pace.steady() {
				failures = 0
			}
			lifecycle.Sleep(current, s.pace.backoff(failures, s.pace.longest))
		}
		if end(nil); errors.Is(context.Cause(current), errSecretChanged) {
			failures = 0
			lifecycle.Sleep(ctx, s.pace.first)
		}
	}
}

func (s *subscription) connect(ctx context.Context, secretChanged func()) error {
	if s.tenant.Guards != nil {
		if err := s.tenant.Guards.Wait(ctx); err != nil {
			return fault("TenantNotReady", "The tenant is not ready: %v", err)
		}
	}
	var (
		secret secrets.Data
		shared *kafka
		err    error
	)
	dial := s.brokers.Dialer(s.tenant, s.plan.Queues)
	if shares(&s.trigger.Spec, s.settings.KafkaBrokers != "") {
		if shared, err = s.settings.kafka(); err != nil {
			return fault("AuthenticationFailed", "The operator must mend the settings of the installation's Kafka: %v", err)
		}
		dial = (&net.Dialer{}).DialContext
	} else if secret, err = s.holdSecret(ctx, secretChanged); err != nil {
		return err
	}
	c, errs := configure(s.trigger, s.tenant.ImportedConsumers.Of(s.trigger.UID), s.plan.Queues, secret, shared)
	if len(errs) > 0 {
		return fault("Invalid", "%v", errors.Join(errs...))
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
	data, err := s.secrets.Hold(ctx, secrets.Ref{Tenant: s.tenant.UID, Kind: secrets.Secret, Namespace: s.tenant.Name, Name: name}, changed)
	if err != nil {
		return nil, fault("SecretNotRead", "The Secret %q cannot be read: %v", name, err)
	} else if data == nil {
		return nil, fault("SecretNotFound", "There is no Secret %q in this namespace; create it.", name)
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
	// slots bounds the calls and the answers that are being published.
	slots chan struct{}

	once      sync.Once
	connected bool
}

// consuming says that no message is missed from now on.
func (s *session) consuming(how string) {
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

// probe calls check from time to time, until ctx ends.
func (s *session) probe(ctx context.Context, check func(context.Context) error) {
	for began := time.Now(); ctx.Err() == nil; {
		if time.Since(began) > s.pace.steady() { // by now, a message that was too large would have come again
			s.health.set(fromConnection, nil)
		}
		limited, cancel := context.WithTimeout(ctx, brokerTimeout)
		if err := check(limited); ctx.Err() == nil {
			s.health.set(fromProbe, err)
		}
		cancel()
		lifecycle.Sleep(ctx, s.pace.probe)
	}
}

func (s *session) tooLarge(what string) error {
	return fault(reasonTooLarge, "%s is over the limit of %d bytes, and the trigger stops before it. Remove or skip it on the broker, or have the operator raise the plan's queues.messageSize.", what, s.config.messageSize)
}
