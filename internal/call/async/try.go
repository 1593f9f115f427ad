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

// While storage is away, an outcome waits in memory, and is offered again after a time that doubles between these.
const firstSavePause, longestSavePause = 50 * time.Millisecond, 2 * time.Second

// try delivers a call if that is due. It returns the record as it last knew it, and whether Tenon itself held the call up.
func (c *Courier) try(ctx context.Context, t tenant.Tenant, id string) (_ *Call, held bool) {
	call, err := c.Store.load(ctx, t.UID, id)
	if call == nil || !call.State.pending() || call.Due.After(time.Now()) {
		return call, err != nil
	}
	call.State, call.Tries = Running, call.Tries+1
	if c.Store.save(ctx, call) != nil {
		return nil, true
	}
	limits := c.Store.Limits(t)
	d := c.send(ctx, t, call, min(limits.ResultSize, limits.Size))
	if now, served := c.tenantOf(t.UID); d.verdict == failed && (!served || now.Suspended) { // which stops its instances
		d = delivery{verdict: interrupted, why: "the tenant was suspended during the try"}
	}
	result := call.apply(d, limits, time.Now().UTC())
	if err := c.keep(ctx, call, d.Body); err != nil {
		return nil, true // the next look at the record tells what has become of it
	}
	if c.outcomes.WithLabelValues(result).Inc(); call.State == Dead {
		c.Log.Debug("a call is a dead letter", "namespace", t.Name, "function", call.Function, "call", call.ID, "error", call.Error)
	}
	return call, d.verdict == unsent || d.verdict == interrupted
}

// again reports whether a function's status asks for another try.
func again(status int) bool {
	return status >= http.StatusInternalServerError || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests
}

// apply moves the record on by a delivery, and returns a word for the metrics. It leaves the body of a final answer to keep.
func (r *record) apply(d delivery, limits plan.Async, now time.Time) string {
	public, detail, _ := strings.Cut(d.why, "\n\n") // as the router parts them
	r.State, r.Error, r.Detail = Waiting, cut(public, maxError), cut(detail, maxError)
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
		if !again(d.Status) {
			r.end(Done)
			return "done"
		}
		start := d.Body[:min(len(d.Body), inlineSize)]
		r.Result.Body, r.Result.Truncated = body{Size: int64(len(start)), Inline: start}, d.Truncated || len(start) < len(d.Body)
		r.Error = strings.TrimSpace(fmt.Sprintf("the function answered %d %s", d.Status, http.StatusText(d.Status)))
	}
	if r.Failures++; int64(r.Failures) >= plan.Cap(limits.Tries, int64(r.MostTries)) {
		r.State, r.Ended, r.Due = Dead, now, time.Time{}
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
	} else if at, err := http.ParseTime(text); err == nil {
		return min(at.Sub(now), maxBackoff)
	}
	return 0
}

// keptHeaders leaves out those of the connection. Of too many, it keeps only those that explain the body.
func keptHeaders(header http.Header) fields {
	header = header.Clone()
	for _, name := range []string{"Connection", "Content-Length", "Date"} {
		delete(header, name)
	}
	if all := fieldsOf(header); all.size() <= maxResultHead {
		return all
	}
	var few fields
	for _, name := range []string{"Content-Type", "Content-Encoding"} {
		if value := header.Get(name); value != "" && len(value) < maxPath {
			few = append(few, [2]octets{octets(name), octets(value)})
		}
	}
	return few
}

// keep stores a try's outcome. It waits for storage, since to give up would be to run the function again.
func (c *Courier) keep(ctx context.Context, call *Call, answer []byte) error {
	unwritten := call.State == Done
	for pause := firstSavePause; ; pause = min(2*pause, longestSavePause) {
		var err error
		if unwritten {
			call.Result.Body, err = c.Store.writeBody(ctx, call, bytes.NewReader(answer), func(int64) error { return nil })
			if errors.Is(err, errFull) {
				call.Result.Body, call.Result.Truncated, err = body{}, true, nil
			}
			unwritten = err != nil
		}
		if err == nil {
			err = c.Store.save(ctx, call)
		}
		if err == nil || errors.Is(err, errChanged) {
			return err
		}
		if !lifecycle.Sleep(ctx, pause) {
			return ctx.Err()
		}
	}
}
