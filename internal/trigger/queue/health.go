package queue

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/tenant/egress"
)

// These are the reasons that the code compares, besides reporting them.
const reasonUnavailable, reasonTooLarge = "FunctionUnavailable", "MessageTooLarge"

// rewordAfter is how long a problem keeps its first wording. Without it, an error whose text
// differs each time, by a port or an id, would cause a stream of Events.
const rewordAfter = time.Minute

// problem is an error that carries the reason for the trigger's condition and Event.
type problem struct{ reason, message string }

func (p *problem) Error() string { return p.message }

func problemf(reason, format string, args ...any) error {
	return &problem{reason, fmt.Sprintf(format, args...)}
}

// verdictOf turns an error into the verdict that the tenant sees.
func verdictOf(err error) kube.Verdict {
	if p, ok := errors.AsType[*problem](err); ok {
		return kube.Problem(p.reason, p.message)
	}
	if errors.Is(err, egress.ErrRefused) {
		const hint = "See the plan's queues.brokers, which must cover the addresses that brokers advertise too."
		return kube.Problem("BrokerNotAllowed", fmt.Sprintf("%v. %s", err, hint))
	}
	text := err.Error()
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		text = dns.Name + ": " + dns.Err // omits the address of the machine's name server
		if !strings.Contains(dns.Name, ".") {
			text += "; write a Service's name with its namespace, as in " + dns.Name + ".<namespace>.svc"
		}
	}
	return kube.Problem("BrokerUnreachable", "The broker cannot be reached: "+text)
}

// health is a subscription's state, as it is reported in the trigger's status.
type health struct {
	// changed is called after each change, with mu held. It only queues the tenant, and must not call back.
	changed func()

	// mu guards the fields below.
	mu sync.Mutex
	// consuming describes the connection, while there is one.
	consuming string
	ignored   []string
	// consumed names the Kafka topic and group once the group has offsets. It is stored in the trigger's status.
	consumed string
	// problems stay until their source clears them. The oldest is first, and is the one that is reported.
	problems []activeProblem
}

type activeProblem struct {
	source  string
	verdict kube.Verdict
	since   time.Time
}

// set records the problem of a source, or clears it if err is nil. A source is one of the from…
// constants, or the id of a message that is blocked.
func (h *health) set(source string, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	at := slices.IndexFunc(h.problems, func(p activeProblem) bool { return p.source == source })
	switch {
	case err == nil && at < 0:
		return
	case err == nil:
		h.problems = slices.Delete(h.problems, at, at+1)
	case at < 0:
		h.problems = append(h.problems, activeProblem{source, verdictOf(err), time.Now()})
	case h.problems[at].verdict.Reason != verdictOf(err).Reason || time.Since(h.problems[at].since) > rewordAfter:
		h.problems[at] = activeProblem{source, verdictOf(err), time.Now()}
	default:
		return
	}
	h.changed()
}

func (h *health) setConsuming(how string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.consuming = how
	h.changed()
}

func (h *health) setConsumed(what string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.consumed = what
	h.changed()
}

func (h *health) consumedSoFar() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.consumed
}

func (h *health) setIgnored(fields []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.ignored = fields
	h.changed()
}

// verdicts returns the trigger's Ready condition, and the warning about fields that have no effect.
func (h *health) verdicts() (ready, ignored kube.Verdict) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case len(h.problems) > 0:
		ready = h.problems[0].verdict
	case h.consuming == "":
		ready = kube.Verdict{Reason: "Connecting", Message: "Connecting to the broker."}
	default:
		ready = kube.Verdict{Ready: true, Reason: "Consuming", Message: h.consuming}
	}
	return ready, ignoredFieldsVerdict(h.ignored)
}
