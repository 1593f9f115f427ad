package billing

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"

	"github.com/tenon-faas/tenon/internal/base/version"
	"github.com/tenon-faas/tenon/internal/store/stream"
)

const (
	attemptTimeout = 15 * time.Second
	// The wait after a failure doubles from firstRetry to lastRetry. A Retry-After can ask for up to longestRetry.
	firstRetry, lastRetry, longestRetry = 100 * time.Millisecond, time.Minute, 10 * time.Minute
	// maxResponseBytes is how much of a response is drained so that its connection can be reused.
	maxResponseBytes = 64 << 10
)

// hook delivers the events to one URL, in order. It retries each event until the URL accepts it or it is parked.
type hook struct {
	*outbox
	url, name string
	// subject is the subject under which the hook's position is stored.
	subject string
	wake    chan struct{}
	// done is the sequence number of the last event that was delivered or parked.
	done                    atomic.Uint64
	delivered, failed, lost prometheus.Counter
	// errorsInARow counts the failed attempts at the next event whose status may blame that event; see mayBlameEvent.
	errorsInARow int
}

// position is a hook's stored progress in the stream of events.
type position struct {
	Done uint64 `json:"done"`
}

// statusError is the response of a receiver that did not accept an event.
type statusError struct {
	status     int
	retryAfter time.Duration
}

func (b statusError) Error() string { return fmt.Sprintf("it answered %d", b.status) }

// run delivers events until ctx ends, with exponential backoff after failures.
func (h *hook) run(ctx context.Context) {
	warnings := rate.Sometimes{Interval: 10 * time.Minute}
	for wait, loaded := firstRetry, false; ctx.Err() == nil; {
		var err error
		before := h.done.Load()
		if loaded {
			err = h.sendPage(ctx)
		} else {
			err = h.load(ctx)
			loaded = err == nil
		}
		if err == nil || h.done.Load() != before {
			wait = firstRetry
		}
		if err == nil || ctx.Err() != nil {
			continue
		}
		warnings.Do(func() { h.log.Warn("events cannot be delivered; trying again", "hook", h.name, "error", err) })
		answer, _ := errors.AsType[statusError](err)
		select {
		case <-h.clock.After(max(wait-rand.N(wait/4), answer.retryAfter)):
		case <-ctx.Done():
		}
		wait = min(2*wait, lastRetry)
	}
}

// load reads the hook's stored position. A new URL has none, and starts at the oldest event in the outbox.
func (h *hook) load(ctx context.Context) error {
	stored, err := h.state.Last(ctx, h.subject)
	if err != nil || stored == nil {
		return err
	}
	var at position
	err = stream.UnpackJSON(stored.Data, &at)
	h.done.Store(at.Done)
	return err
}

// sendPage delivers one page of events. If there is none, it waits to be woken and returns nil.
func (h *hook) sendPage(ctx context.Context) error {
	page, err := h.events.Read(ctx, "event", h.done.Load()+1)
	if err == nil && len(page) == 0 {
		select {
		case <-h.wake:
		case <-ctx.Done():
		}
	}
	if err != nil {
		return err
	}
	for len(page) > 0 {
		count, err := h.sendFirst(ctx, page)
		if err != nil {
			return err
		}
		h.errorsInARow = 0
		for _, message := range page[:count] {
			if done := h.done.Swap(message.Sequence); done > 0 && message.Sequence > done+1 {
				h.lost.Add(float64(message.Sequence - done - 1))
				h.log.Warn("events were gone before they could be delivered; tenon usage has the totals",
					"hook", h.name, "events", message.Sequence-done-1)
			}
		}
		if _, err := h.state.Append(ctx, h.subject, "", stream.PackJSON(position{h.done.Load()})); err != nil {
			return err
		}
		page = page[count:]
	}
	return nil
}

// send makes one attempt to deliver an event, and counts the outcome in the metrics.
func (h *hook) send(ctx context.Context, message stream.Message) error {
	body, err := stream.Unpack(message.Data)
	if err == nil {
		err = h.post(ctx, message.ID, body)
	}
	if err != nil {
		h.failed.Inc()
		return err
	}
	h.delivered.Inc()
	return nil
}

func (h *hook) post(ctx context.Context, id string, body []byte) error {
	keys, err := h.settings.secretsFor(h.url)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, h.url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/cloudevents+json; charset=utf-8")
	request.Header.Set("User-Agent", "tenon/"+version.Get().Version)
	sign(request.Header, keys, id, h.clock.Now(), body)
	response, err := h.client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err // without the URL, which may hold a password
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, maxResponseBytes)
	if response.StatusCode/100 == 2 {
		return nil
	}
	seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16)
	return statusError{response.StatusCode, min(time.Duration(seconds)*time.Second, longestRetry)}
}
