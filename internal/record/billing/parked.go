package billing

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tenon-faas/tenon/internal/store/stream"
)

const (
	// parkedSize bounds the bytes of parked events. Once it is reached, a rejected event blocks its URL.
	parkedSize = 256 << 20
	// rejectTries is how many times a URL must blame an event before the event is parked.
	rejectTries = 5
	// After suspectTries other errors, which take some minutes, up to probeEvents later events are sent as probes. If
	// the URL accepts a probe then it is not down, and the events before that probe are parked.
	suspectTries, probeEvents = 15, 10
	// removedHook is the name shown for a URL that is no longer configured.
	removedHook = "removed"
)

// ParkedEvent is an event that a URL kept refusing. It is kept until the operator resends or discards it.
type ParkedEvent struct {
	// Number identifies the parked event, and Hook is the URL's number and host. Both are set on reading, not stored.
	Number   uint64          `json:"number,omitempty"`
	Hook     string          `json:"hook,omitempty"`
	ID       string          `json:"id"`
	Status   int             `json:"status"`
	ParkedAt time.Time       `json:"parked_at"`
	Event    json.RawMessage `json:"event"`
}

// rejects reports whether a status says that the fault is in the request's body.
func rejects(status int) bool {
	return slices.Contains([]int{
		http.StatusBadRequest, http.StatusConflict, http.StatusRequestEntityTooLarge,
		http.StatusUnsupportedMediaType, http.StatusUnprocessableEntity,
	}, status)
}

// mayBlameEvent reports whether a status may be caused by one event, and not by a receiver that is down or busy.
func mayBlameEvent(status int) bool {
	return status == http.StatusInternalServerError ||
		status/100 == 4 && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests
}

// sendFirst sends the first of events, and returns how many events have been delivered or parked.
// That is more than one only if later events were sent as probes.
func (h *hook) sendFirst(ctx context.Context, events []stream.Message) (int, error) {
	err := h.send(ctx, events[0])
	if err == nil {
		return 1, nil
	}
	answer, _ := errors.AsType[statusError](err)
	if !mayBlameEvent(answer.status) {
		return 0, err
	}
	h.errorsInARow++
	switch {
	case rejects(answer.status) && h.errorsInARow >= rejectTries:
		return 1, h.park(ctx, events[0], answer.status)
	case h.errorsInARow < suspectTries:
		return 0, err
	}
	statuses := []int{answer.status}
	for _, later := range events[1:min(len(events), 1+probeEvents)] {
		failure := h.send(ctx, later)
		if failure == nil {
			var parkErr error
			for i, status := range statuses {
				parkErr = errors.Join(parkErr, h.park(ctx, events[i], status))
			}
			return len(statuses) + 1, parkErr
		}
		answer, _ := errors.AsType[statusError](failure)
		if !mayBlameEvent(answer.status) {
			break
		}
		statuses = append(statuses, answer.status)
	}
	return 0, err
}

// park sets an event aside for the operator. It is safe to repeat, because the subject is unique
// to the event and the URL, and holds one message.
func (h *hook) park(ctx context.Context, message stream.Message, status int) error {
	body, err := stream.Unpack(message.Data)
	if err != nil {
		return err
	}
	parked := ParkedEvent{ID: message.ID, Status: status, ParkedAt: h.clock.Now().UTC(), Event: body}
	subject := fmt.Sprintf("%s.%x", h.subject, message.ID)
	if _, err := h.parked.Append(ctx, subject, "", stream.PackJSON(parked)); err != nil {
		return fmt.Errorf("it answered %d, and the event cannot be parked: %w", status, err)
	}
	h.log.Warn("an event is parked; see tenon hooks parked", "hook", h.name, "event", message.ID, "status", status)
	return nil
}

// hookOf returns the hook that a parked event's subject names, or nil if that URL is no longer set.
func (o *outbox) hookOf(subject string) *hook {
	for _, h := range o.hooks {
		if strings.HasPrefix(subject, h.subject+".") {
			return h
		}
	}
	return nil
}

func (o *outbox) hookName(subject string) string {
	if h := o.hookOf(subject); h != nil {
		return h.name
	}
	return removedHook
}

// countParked updates the metric of parked events. It asks the server, because any replica may have resent one.
func (o *outbox) countParked(ctx context.Context) error {
	index, err := o.parked.Index(ctx, ">")
	if err != nil {
		return err
	}
	counts := map[string]float64{removedHook: 0}
	for _, h := range o.hooks {
		counts[h.name] = 0
	}
	for _, subject := range index.Subjects {
		counts[o.hookName(subject)]++
	}
	for name, count := range counts {
		o.parkedNow.WithLabelValues(name).Set(count)
	}
	return nil
}
