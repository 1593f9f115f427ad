package async

import (
	"context"
	"crypto/subtle"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// previewSize is how much of a body is in a call's JSON.
const previewSize = 64 << 10

// Audience says who looks at a call, and so how much of it is included.
type Audience int

// The audiences. Each sees all that those before it see.
const (
	// Stranger made the call on a public route, and gets no names and no detail that could quote the function's source.
	Stranger Audience = iota
	// Caller may call the tenant's functions.
	Caller
	// Reader may also see the requests that others have sent.
	Reader
)

// StoredCall is a call that was asked for with Prefer: respond-async.
type StoredCall struct {
	ID         string       `json:"id"`
	State      State        `json:"state" enum:"waiting,running,done,dead,discarded,expired" doc:"done is for any answer that does not ask for another try, a 404 too"`
	Location   string       `json:"location,omitempty" doc:"Where its state is, in the answer that accepts it. Its result is there with /result added"`
	Function   string       `json:"function,omitempty"`
	Method     string       `json:"method,omitempty"`
	Path       string       `json:"path,omitempty" doc:"With the query, and cut at 512 bytes"`
	AcceptedAt time.Time    `json:"accepted_at"`
	NextTry    *time.Time   `json:"next_try,omitempty" doc:"The earliest time, while it waits"`
	EndedAt    *time.Time   `json:"ended_at,omitempty" doc:"When it was done, or became a dead letter, or was discarded"`
	Tries      int          `json:"tries" doc:"The deliveries that may have reached the function"`
	Replays    int          `json:"replays,omitempty"`
	Error      string       `json:"error,omitempty" doc:"Why the last try failed, or could not be made"`
	Request    *CallMessage `json:"request,omitempty" doc:"Until the call has ended, and not in a list. The values of headers that hold credentials are hidden"`
	Result     *CallMessage `json:"result,omitempty" doc:"The function's last answer. A list has only its status and size"`
}

// CallMessage is a request or an answer.
type CallMessage struct {
	Status     int                 `json:"status,omitempty"`
	Headers    map[string][]string `json:"headers,omitempty"`
	Size       int64               `json:"size" doc:"Of the body that is stored"`
	Body       string              `json:"body,omitempty" doc:"Its first 64 KiB, if they are UTF-8"`
	BodyBase64 []byte              `json:"body_base64,omitempty" doc:"The same, if they are not"`
	Truncated  bool                `json:"truncated,omitempty" doc:"Set if the function sent more than is stored"`
}

// Get returns one of t's calls.
func (s *Store) Get(ctx context.Context, t tenant.Tenant, id string) (*Call, error) {
	if validID(id) {
		if call, err := s.load(asReader(ctx), t.UID, id); call != nil || err != nil {
			return call, err
		}
	}
	return nil, NotFound(id)
}

// NotFound is the answer for a call that is gone, and for another tenant's.
func NotFound(id string) error {
	return apierror.New(http.StatusNotFound,
		"there is no stored call %.80q; one that has ended is kept only for its plan's time", id)
}

// Ticket returns the call's name in a URL at the router: its ID, and its secret if it has one. A ticket with a secret
// needs no other credential.
func (c *Call) Ticket() string { return strings.TrimSuffix(c.ID+"."+c.Secret, ".") }

// HasSecret reports whether the call has that secret.
func (c *Call) HasSecret(secret string) bool {
	return c.Secret != "" && subtle.ConstantTimeCompare([]byte(c.Secret), []byte(secret)) == 1
}

// Summary returns the call without headers and bodies.
func (c *Call) Summary(audience Audience) StoredCall {
	out := StoredCall{
		ID: c.ID, State: c.State, AcceptedAt: c.Accepted, Tries: c.Tries, Replays: c.Replays, Error: c.Error,
	}
	if audience >= Caller {
		out.Function = c.Function
		out.Method = c.Method
		out.Path = c.Path
		out.Error = strings.TrimSpace(c.Error + "\n\n" + c.Detail)
	}
	if c.State == Waiting {
		out.NextTry = new(c.Due)
	}
	if !c.Ended.IsZero() {
		out.EndedAt = new(c.Ended)
	}
	if c.Result != nil {
		out.Result = &CallMessage{Status: c.Result.Status, Size: c.Result.Body.Size, Truncated: c.Result.Truncated}
	}
	return out
}

// Describe returns the call with its headers, and the start of its bodies.
func (s *Store) Describe(ctx context.Context, c *Call, audience Audience) (StoredCall, error) {
	out := c.Summary(audience)
	if c.Request != nil && audience >= Reader {
		header := c.Request.Header.header()
		for _, name := range credentialHeaders() {
			if header[name] != nil {
				header.Set(name, "(hidden)")
			}
		}
		out.Request = &CallMessage{Headers: header, Size: c.Request.Body.Size}
		if err := out.Request.fill(s.readBody(asReader(ctx), c, c.Request.Body)); err != nil {
			return out, err
		}
	}
	if c.Result == nil {
		return out, nil
	}
	out.Result.Headers = c.Result.Header.header()
	return out, out.Result.fill(s.readBody(asReader(ctx), c, c.Result.Body))
}

// fill sets the message's body from the start of what from yields.
func (m *CallMessage) fill(from io.Reader) error {
	data, err := io.ReadAll(io.LimitReader(from, previewSize))
	if errors.Is(err, errPartGone) { // the call has moved on since it was read
		return nil
	}
	text := data
	// A body that was cut may end within a character. That part is dropped, so that the rest still counts as text.
	cut := m.Size > previewSize || m.Truncated
	shortest := max(len(data)-utf8.UTFMax+1, 1)
	for cut && !utf8.Valid(text) && len(text) > shortest {
		text = text[:len(text)-1]
	}
	if utf8.Valid(text) {
		m.Body = string(text)
	} else {
		m.BodyBase64 = data
	}
	return err
}
