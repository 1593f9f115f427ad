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

// The reasons that are looked at, and not only reported.
const reasonUnavailable, reasonTooLarge = "FunctionUnavailable", "MessageTooLarge"

// rewordAfter keeps an error whose text differs each time, by a port or an id, from becoming a stream of Events.
const rewordAfter = time.Minute

// problem is an error that knows its Event's reason.
type problem struct{ reason, message string }

func (p *problem) Error() string { return p.message }

func fault(reason, format string, args ...any) error {
	return &problem{reason, fmt.Sprintf(format, args...)}
}

func verdictOf(err error) kube.Verdict {
	if p, ok := errors.AsType[*problem](err); ok {
		return kube.Problem(p.reason, p.message)
	}
	if errors.Is(err, egress.ErrRefused) {
		return kube.Problem("BrokerNotAllowed", fmt.Sprintf("%v. See the plan's queues.brokers, which must cover the addresses that brokers advertise too.", err))
	}
	text := err.Error()
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		text = dns.Name + ": " + dns.Err // without the address of the machine's name server
		if !strings.Contains(dns.Name, ".") {
			text += "; write a Service's name with its namespace, as in " + dns.Name + ".<namespace>.svc"
		}
	}
	return kube.Problem("BrokerUnreachable", "The broker cannot be reached: "+text)
}

// health is what a subscription has to say of itself.
type health struct {
	changed func()

	mu sync.Mutex
	// consuming describes the connection, while there is one.
	consuming string
	ignored   []string
	// consumed is for the trigger's status, once a Kafka group has offsets.
	consumed string
	// problems stand until their source takes them back. The oldest is first.
	problems []standing
}

type standing struct {
	source  string
	verdict kube.Verdict
	since   time.Time
}

// set records a source's problem, or with nil that it has none.
func (h *health) set(source string, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	at := slices.IndexFunc(h.problems, func(p standing) bool { return p.source == source })
	switch {
	case err == nil && at < 0:
		return
	case err == nil:
		h.problems = slices.Delete(h.problems, at, at+1)
	case at < 0:
		h.problems = append(h.problems, standing{source, verdictOf(err), time.Now()})
	case h.problems[at].verdict.Reason != verdictOf(err).Reason || time.Since(h.problems[at].since) > rewordAfter:
		h.problems[at] = standing{source, verdictOf(err), time.Now()}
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

// verdicts returns the trigger's condition, and the warning of fields that have no effect.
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
	return ready, ignoring(h.ignored)
}
