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
	// parkedSize bounds the parked events. When it is reached, an event that is rejected holds up its URL.
	parkedSize = 256 << 20
	// rejectTries is how often a URL must say that the event is at fault before that is parked.
	rejectTries = 5
	// After suspectTries other errors, which take some minutes, up to probeEvents later events are sent.
	// If the URL takes one of them, it is not down, and those before that one are parked.
	suspectTries, probeEvents = 15, 10
	// removedHook names a URL that is no longer set.
	removedHook = "removed"
)

// ParkedEvent is one that a URL would not take. It is kept until the operator sends it again, or discards it.
type ParkedEvent struct {
	// Number and Hook, the URL's number and host, are set when it is read.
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

// suspect reports whether a status may be about one event, and not about the receiver being away or busy.
func suspect(status int) bool {
	return status == http.StatusInternalServerError ||
		status/100 == 4 && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests
}

// sendFirst sends the first of some events, and returns how many of them have been delivered or parked.
func (h *hook) sendFirst(ctx context.Context, events []stream.Message) (int, error) {
	err := h.send(ctx, events[0])
	if err == nil {
		return 1, nil
	}
	answer, _ := errors.AsType[busy](err)
	if !suspect(answer.status) {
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
		answer, _ := errors.AsType[busy](failure)
		if !suspect(answer.status) {
			break
		}
		statuses = append(statuses, answer.status)
	}
	return 0, err
}

// park may be repeated, since an event has one subject for each URL.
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

// countParked asks the server, since any replica may have sent one again.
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
