package async

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// maxKey is the longest Idempotency-Key.
const maxKey = 255

// Submission is a request that a router has admitted.
type Submission struct {
	// Request must hold none of Tenon's credentials, and no header that its caller may not set.
	Request *http.Request
	Body    io.Reader
	// Route is the trigger's name, and blank for a call by name.
	Route string
	versions.Ref
	// StripPath is how many leading bytes of the path the function does not see.
	StripPath int
	// Added are the headers that Tenon adds for the function.
	Added [][2]string
	// Public is set if the route asks for no credential.
	Public bool
	// Anonymous is set if the caller has brought no credential.
	Anonymous bool
}

// Accept stores a call and returns it. For a repeat, it returns the earlier call that has the same Idempotency-Key. Its
// error is a refusal, or the error of reading the body.
func (s *Store) Accept(ctx context.Context, t tenant.Tenant, sub Submission) (*Call, error) {
	call, repeated, err := s.accept(ctx, t, sub)
	result := "stored"
	switch {
	case apierror.HasStatus(err, http.StatusServiceUnavailable):
		result = "unavailable"
	case err != nil:
		result = "refused"
	case repeated:
		result = "repeated"
	}
	s.submitted.WithLabelValues(result).Inc()
	return call, err
}

func (s *Store) accept(ctx context.Context, t tenant.Tenant, sub Submission) (_ *Call, repeated bool, err error) {
	call, err := sub.newCall(t)
	if err != nil {
		return nil, false, err
	}
	var digest hash.Hash
	if keys := sub.Request.Header[KeyHeader]; keys != nil {
		call.ID, err = sub.idFor(t, keys)
		if err != nil {
			return nil, false, err
		}
		digest = sub.startFingerprint()
		sub.Body = io.TeeReader(sub.Body, digest)
		first, err := s.load(ctx, t.UID, call.ID)
		if first != nil {
			_, err = io.Copy(io.Discard, sub.Body)
		}
		if err != nil {
			return nil, false, err
		}
		if first != nil {
			return first, true, first.checkRepeat(digest.Sum(nil))
		}
	}
	err = s.saveNew(ctx, t, call, sub.Body, sub.Request.ContentLength, digest)
	if !errors.Is(err, errChanged) {
		return call, false, err
	}
	// Another router has stored a call with this key in the meantime.
	first, err := s.load(ctx, t.UID, call.ID)
	switch {
	case err != nil:
		return nil, false, err
	case first == nil:
		const message = "another request with this %s is being stored; send this one again"
		return nil, false, apierror.Conflict(message, KeyHeader)
	}
	return first, true, first.checkRepeat(call.Fingerprint)
}

// saveNew stores a new call within its tenant's limits. It writes the body first, so that there is never a record
// without its body. length is negative if it is not known. digest, which may be nil, must be fed by reading body.
func (s *Store) saveNew(
	ctx context.Context, t tenant.Tenant, call *Call, body io.Reader, length int64, digest hash.Hash,
) (err error) {
	reserved := s.reserve(call, s.Limits(t))
	head := int64(call.Request.headSize() + sizeStep)
	defer func() { reserved.release(call.stored.size) }()
	if err := reserved.grow(ctx, head+max(length, 0)); err != nil {
		return err
	}
	call.Request.Body, err = s.writeBody(ctx, call, body, func(size int64) error {
		if time.Since(call.Accepted) > maxUploadTime {
			return apierror.New(http.StatusRequestTimeout,
				"the request's body took more than %s to come; send less, or faster", maxUploadTime)
		}
		return reserved.grow(ctx, head+size)
	})
	if err != nil {
		return err
	}
	if digest != nil {
		call.Fingerprint = digest.Sum(nil)
	}
	ctx = context.WithoutCancel(ctx) // a write that is cancelled may or may not have been stored
	err = s.save(ctx, call)
	switch {
	case errors.Is(err, errChanged), errors.Is(err, errFull):
		_ = s.dropParts(ctx, partSet{t.UID, call.ID, call.Request.Body.Key})
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return &apierror.Error{
			Status: http.StatusServiceUnavailable, RetryAfter: time.Second, Cause: err,
			Message: "the storage of calls has not confirmed this one, which may or may not run; send it again. " +
				"With an " + KeyHeader + " it then runs once",
		}
	}
	return err
}

func (sub *Submission) newCall(t tenant.Tenant) (*Call, error) {
	in := sub.Request
	now := time.Now().UTC()
	tries, err := TakePreference(in.Header)
	if err != nil {
		return nil, err
	}
	uri := in.URL.RequestURI()
	req := &request{
		URI:     latin1(uri),
		Host:    latin1(in.Host),
		From:    latin1(in.RemoteAddr),
		Header:  headerListOf(in.Header),
		Covered: sub.StripPath,
		Added:   headerListFrom(sub.Added),
	}
	if req.headSize()+len(in.Method) > maxHead {
		return nil, apierror.New(http.StatusRequestHeaderFieldsTooLarge,
			"a stored call can have %d KiB of URL and headers; put the rest in its body", maxHead>>10)
	}
	call := &Call{record: record{
		ID: newToken(), Tenant: t.UID, Function: sub.Function, Alias: sub.Alias, Version: sub.Version, State: Waiting,
		Method: in.Method, Path: truncate(uri, maxPath), Accepted: now, Due: now, MostTries: tries, Request: req,
	}}
	if sub.Public {
		call.Secret = newToken()
	}
	if sub.Anonymous {
		call.Source = fromPublic
	}
	return call, nil
}

func (r *request) headSize() int { return len(r.URI) + len(r.Host) + r.Header.size() + r.Added.size() }

// idFor derives a call's ID from its Idempotency-Key, so that every router gets the same. The key is scoped to the
// route if there is one, because a weighted route may pick another function for a repeat.
func (sub *Submission) idFor(t tenant.Tenant, keys []string) (string, error) {
	key := strings.Trim(keys[0], `"`)
	if len(keys) > 1 || key == "" || len(key) > maxKey {
		return "", apierror.Invalid("send one %s, of 1 to %d bytes, such as a UUID", KeyHeader, maxKey)
	}
	function := sub.Function
	if sub.Route != "" {
		function = ""
	}
	text := fmt.Appendf(nil, "%q %q %q %t %q", t.UID, sub.Route, function, sub.Public, key)
	if sub.Alias != "" || sub.Version != "" { // a stage's host has the same route as production's
		text = fmt.Appendf(text, " %q %q", sub.Alias, sub.Version)
	}
	return idOf(text), nil
}

// idOf derives a call ID from a text.
func idOf(text []byte) string {
	sum := sha256.Sum256(text)
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:idLength])
}

// startFingerprint returns a hash of the request, to which only the body is still to be added. On a public route it
// includes the caller's credentials for the function. Otherwise whoever guessed a key would get another caller's
// result.
func (sub *Submission) startFingerprint() hash.Hash {
	in := sub.Request
	digest := sha256.New()
	_, _ = fmt.Fprintf(digest, "%q %q\n", in.Method, in.URL.RequestURI())
	if sub.Public {
		for _, name := range credentialHeaders() {
			_, _ = fmt.Fprintf(digest, "%q\n", in.Header[name])
		}
	}
	return digest
}

// credentialHeaders lists the headers in which functions usually expect credentials of their own.
func credentialHeaders() []string {
	return []string{"Authorization", "Cookie", "X-Api-Key", "X-Auth-Token"}
}

func (c *Call) checkRepeat(fingerprint []byte) error {
	if !bytes.Equal(c.Fingerprint, fingerprint) {
		return apierror.New(http.StatusUnprocessableEntity,
			"this %s belongs to a request with another method, URL, body or credential; "+
				"use a new key for a new request", KeyHeader)
	}
	return nil
}

// truncate returns valid UTF-8 of about limit bytes at most.
func truncate(text string, limit int) string {
	if len(text) > limit {
		return strings.ToValidUTF8(text[:limit], "") + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
