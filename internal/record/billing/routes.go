package billing

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/store/stream"
)

// ParkedPath is the path of the parked events on the admin listener.
const ParkedPath = "/hooks/parked"

// ParkedPage is one page of parked events, oldest first.
type ParkedPage struct {
	// Events is empty on the last page. To get the next page, pass the last event's number as the parameter "after".
	Events []ParkedEvent `json:"events"`
}

// AddTo adds the operator's routes for parked events. Any replica can serve them.
func (s *Service) AddTo(routes map[string]http.Handler) { s.outbox.addTo(routes) }

func (o *outbox) addTo(routes map[string]http.Handler) {
	routes["GET "+ParkedPath] = jsonHandler(o.listParked)
	routes["POST "+ParkedPath+"/{number}/resend"] = jsonHandler(o.resendParked)
	routes["DELETE "+ParkedPath+"/{number}"] = jsonHandler(o.discardParked)
}

// jsonHandler serves the result of handle as JSON. An error that is not an [apierror.Error] is
// reported as a failure of storage.
func jsonHandler[T any](handle func(*http.Request) (T, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer, err := handle(r)
		if err != nil {
			refused, _ := errors.AsType[*apierror.Error](err)
			if refused == nil {
				refused = apierror.New(http.StatusServiceUnavailable, "the storage of events is away: %v", err)
			}
			refused.Write(w)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(answer) // fails only if the client has disconnected
	})
}

func (o *outbox) listParked(r *http.Request) (ParkedPage, error) {
	page := ParkedPage{Events: []ParkedEvent{}}
	after, err := strconv.ParseUint(cmp.Or(r.URL.Query().Get("after"), "0"), 10, 63)
	if err != nil {
		return page, apierror.Invalid("after must be the number of a parked event")
	}
	messages, err := o.parked.Read(r.Context(), ">", after+1)
	if err != nil {
		return page, err
	}
	for _, message := range messages {
		parked, err := o.decodeParked(message)
		if err != nil {
			return page, err
		}
		page.Events = append(page.Events, parked)
	}
	return page, nil
}

func (o *outbox) decodeParked(message stream.Message) (parked ParkedEvent, err error) {
	err = stream.UnpackJSON(message.Data, &parked)
	parked.Number = message.Sequence
	parked.Hook = o.hookName(message.Subject)
	return parked, err
}

// findParked returns the event that the request's path names, and its subject.
func (o *outbox) findParked(r *http.Request) (ParkedEvent, string, error) {
	absent := apierror.New(http.StatusNotFound, "there is no parked event %.40q; see tenon hooks parked",
		r.PathValue("number"))
	number, err := strconv.ParseUint(r.PathValue("number"), 10, 63)
	if err != nil || number == 0 {
		return ParkedEvent{}, "", absent
	}
	message, err := o.parked.Next(r.Context(), ">", number)
	if err != nil {
		return ParkedEvent{}, "", err
	}
	if message == nil || message.Sequence != number {
		return ParkedEvent{}, "", absent
	}
	parked, err := o.decodeParked(*message)
	return parked, message.Subject, err
}

// resendParked makes one attempt to deliver a parked event: to its own URL, or to the URL whose
// number is given in the parameter "to".
func (o *outbox) resendParked(r *http.Request) (ParkedEvent, error) {
	parked, subject, err := o.findParked(r)
	if err != nil {
		return parked, err
	}
	h := o.hookOf(subject)
	if text := r.URL.Query().Get("to"); text != "" {
		number, err := strconv.Atoi(text)
		if err != nil || number < 1 || number > len(o.hooks) {
			return parked, apierror.Invalid("to is %.40q, and there are %d hook URLs; give the number of one",
				text, len(o.hooks))
		}
		h = o.hooks[number-1]
	}
	if h == nil {
		return parked, apierror.Conflict(
			"the URL of the event %s is no longer set; name another with --to, or discard it", parked.ID)
	}
	if err := h.post(r.Context(), parked.ID, parked.Event); err != nil {
		return parked, apierror.New(http.StatusBadGateway,
			"the hook %s has not taken the event %s, which stays parked: %v", h.name, parked.ID, err)
	}
	o.log.Info("a parked event was delivered", "hook", h.name, "event", parked.ID)
	return parked, o.parked.Delete(context.WithoutCancel(r.Context()), parked.Number)
}

func (o *outbox) discardParked(r *http.Request) (ParkedEvent, error) {
	parked, _, err := o.findParked(r)
	if err == nil {
		err = o.parked.Delete(r.Context(), parked.Number)
	}
	if err == nil {
		o.log.Info("a parked event was discarded", "hook", parked.Hook, "event", parked.ID)
	}
	return parked, err
}
