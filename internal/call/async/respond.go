package async

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tenon-faas/tenon/internal/base/apierror"
)

// The paths below which stored calls are found. At a router, the tenant's name comes next.
const (
	ConsolePath = "/console/api/calls"
	RouterPath  = "/_tenon/calls/"
)

// writeTime bounds the sending of a result, and so how long a slow reader holds a part in memory.
const writeTime = 5 * time.Minute

// WriteReceipt answers the request that stored a call. The receipt never holds a result, although the repeat of a
// finished call gets one too.
func WriteReceipt(w http.ResponseWriter, c *Call, audience Audience, location string) {
	receipt := c.Summary(audience)
	receipt.Location = location
	receipt.Result = nil
	w.Header().Set(AppliedHeader, Preference)
	w.Header().Set("Location", location)
	w.Header().Set(StateHeader, string(c.State))
	WriteJSON(w, http.StatusAccepted, receipt)
}

// WriteJSON answers with a value as JSON, which must not be cached or sniffed.
func WriteJSON(w http.ResponseWriter, status int, value any) {
	data, _ := json.Marshal(value)
	header := w.Header()
	header.Set("Content-Type", "application/json")
	header.Set("Content-Length", strconv.Itoa(len(data)+1))
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(append(data, '\n'))
}

// WriteResult answers with the function's status and body, or with 202 while the call has not ended. If it returns an
// error, it has written nothing.
//
// The result is served on an origin that is not the function's own, so it must never act as a page, a script, a cookie
// or a redirect.
func (s *Store) WriteResult(ctx context.Context, w http.ResponseWriter, c *Call, audience Audience) error {
	header := w.Header()
	header.Set(StateHeader, string(c.State))
	switch {
	case c.State.pending():
		wait := min(max(time.Until(c.Due), time.Second), time.Minute)
		header.Set("Retry-After", strconv.Itoa(int(wait.Seconds())))
		WriteJSON(w, http.StatusAccepted, c.Summary(audience))
		return nil
	case c.State == Dead:
		return apierror.New(http.StatusBadGateway,
			"the call has failed its last try, and is a dead letter that its tenant can replay: %s",
			c.Summary(audience).Error)
	case c.State != Done:
		return apierror.New(http.StatusGone, "the call has no result, and will get none: it is %s", c.State)
	}
	body := s.readBody(asReader(ctx), c, c.Result.Body)
	if err := body.fill(); errors.Is(err, errPartGone) {
		return NotFound(c.ID)
	} else if err != nil {
		return err
	}
	own := c.Result.Header.header()
	if encoding := own["Content-Encoding"]; encoding != nil {
		header["Content-Encoding"] = encoding
	}
	if c.Result.Truncated {
		header.Set(TruncatedHeader, "true")
	}
	header.Set("Content-Type", safeContentType(own.Get("Content-Type")))
	header.Set("Content-Length", strconv.FormatInt(c.Result.Body.Size, 10))
	header.Set("Content-Disposition", "attachment")
	header.Set("Content-Security-Policy", "sandbox; default-src 'none'")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTime))
	w.WriteHeader(c.Result.Status)
	_, _ = io.Copy(w, body) // if this breaks off, the client notices from Content-Length
	return nil
}

// safeContentType keeps a type that no browser executes, and turns any other into plain text or bytes.
func safeContentType(contentType string) string {
	kind, params, _ := mime.ParseMediaType(contentType)
	inert := []string{
		"application/json", "application/x-ndjson", "application/zip", "text/csv",
		"image/png", "image/jpeg", "image/gif", "image/webp",
	}
	switch {
	case slices.Contains(inert, kind), strings.HasPrefix(kind, "application/") && strings.HasSuffix(kind, "+json"):
	case strings.HasPrefix(kind, "text/"):
		kind = "text/plain"
	default:
		return "application/octet-stream"
	}
	if params["charset"] == "" {
		return kind
	}
	return mime.FormatMediaType(kind, map[string]string{"charset": params["charset"]})
}
