package async

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// While the stream is unavailable, a try's outcome waits in memory. Its save is retried after a pause that doubles from
// the first of these to the second.
const firstSavePause, longestSavePause = 50 * time.Millisecond, 2 * time.Second

// try delivers a call if it is due. It returns the latest version of the record that it knows, or nil. postponed is set
// if Tenon itself kept the call from running.
func (c *Deliverer) try(ctx context.Context, t tenant.Tenant, id string) (_ *Call, postponed bool) {
	call, err := c.opts.Store.load(ctx, t.UID, id)
	if call == nil || !call.State.pending() || call.Due.After(time.Now()) {
		return call, err != nil
	}
	call.State = Running
	call.Tries++
	if c.opts.Store.save(ctx, call) != nil {
		return nil, true
	}
	limits := c.opts.Store.Limits(t)
	d := c.send(ctx, t, call, min(limits.ResultSize, limits.Size))
	// A suspension stops the tenant's instances, so a failure during one is not the function's fault.
	if current, served := c.tenantOf(t.UID); d.verdict == failed && (!served || current.Suspended) {
		d = delivery{verdict: interrupted, why: "the tenant was suspended during the try"}
	}
	result := call.apply(d, limits, time.Now().UTC())
	if err := c.saveOutcome(ctx, call, d.Body); err != nil {
		return nil, true // the next try reads the record again, and finds out what has become of it
	}
	c.outcomes.WithLabelValues(result).Inc()
	if call.State == Dead {
		c.opts.Log.Debug("a call is a dead letter",
			"namespace", t.Name, "function", call.Function, "call", call.ID, "error", call.Error)
	}
	return call, d.verdict == unsent || d.verdict == interrupted
}

// isRetryable reports whether a function's status asks for another try.
func isRetryable(status int) bool {
	return status >= http.StatusInternalServerError ||
		status == http.StatusRequestTimeout || status == http.StatusTooManyRequests
}

// apply updates the record with the result of a delivery, and returns that result's label for the metrics. The body of
// a final answer is left for saveOutcome to store.
func (r *record) apply(d delivery, limits plan.Async, now time.Time) string {
	public, detail, _ := strings.Cut(d.why, "\n\n") // the router puts a blank line before what only the owner may see
	r.State = Waiting
	r.Error = truncate(public, maxError)
	r.Detail = truncate(detail, maxError)
	switch d.verdict {
	case unsent:
		r.Tries--
		return "put_off"
	case interrupted:
		return "put_off"
	case failed:
		r.Result = nil
	case answered:
		r.Result = &result{Status: d.Status, Header: keptHeaders(d.Header), Truncated: d.Truncated}
		if !isRetryable(d.Status) {
			r.end(Done)
			return "done"
		}
		start := d.Body[:min(len(d.Body), inlineSize)]
		r.Result.Body = body{Size: int64(len(start)), Inline: start}
		r.Result.Truncated = d.Truncated || len(start) < len(d.Body)
		r.Error = strings.TrimSpace(fmt.Sprintf("the function answered %d %s", d.Status, http.StatusText(d.Status)))
	}
	r.Failures++
	if int64(r.Failures) >= plan.Cap(limits.Tries, int64(r.MostTries)) {
		r.State = Dead
		r.Ended = now
		r.Due = time.Time{}
		return "dead"
	}
	r.Due = now.Add(max(backoff(limits.Backoff, r.Failures), retryAfter(d.Header, now)))
	return "failed"
}

// retryAfter returns the wait that a function has asked for, within maxBackoff.
func retryAfter(header http.Header, now time.Time) time.Duration {
	text := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		return min(time.Duration(seconds)*time.Second, maxBackoff)
	}
	if at, err := http.ParseTime(text); err == nil {
		return min(at.Sub(now), maxBackoff)
	}
	return 0
}

// keptHeaders returns the headers of an answer that are stored: all but those about the connection. If those are too
// large, it returns only the ones that describe the body.
func keptHeaders(header http.Header) headerList {
	header = header.Clone()
	for _, name := range []string{"Connection", "Content-Length", "Date"} {
		delete(header, name)
	}
	if all := headerListOf(header); all.size() <= maxResultHead {
		return all
	}
	var few headerList
	for _, name := range []string{"Content-Type", "Content-Encoding"} {
		if value := header.Get(name); value != "" && len(value) < maxPath {
			few = append(few, [2]latin1{latin1(name), latin1(value)})
		}
	}
	return few
}

// saveOutcome stores the outcome of a try. It retries while the stream is unavailable, because giving up would make the
// function run again.
func (c *Deliverer) saveOutcome(ctx context.Context, call *Call, answer []byte) error {
	unwritten := call.State == Done
	for pause := firstSavePause; ; pause = min(2*pause, longestSavePause) {
		var err error
		if unwritten {
			call.Result.Body, err = c.opts.Store.writeBody(ctx, call, bytes.NewReader(answer), anySize)
			if errors.Is(err, errFull) {
				call.Result.Body = body{}
				call.Result.Truncated = true
				err = nil
			}
			unwritten = err != nil
		}
		if err == nil {
			err = c.opts.Store.save(ctx, call)
		}
		if err == nil || errors.Is(err, errChanged) {
			return err
		}
		if !lifecycle.Sleep(ctx, pause) {
			return ctx.Err()
		}
	}
}
