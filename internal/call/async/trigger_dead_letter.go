package async

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// maxKeptHeaders bounds the headers that are stored with a trigger's dead letter. It is more than a router accepts.
const maxKeptHeaders = 64 << 10

// DeadLetter is a trigger's call that has had its last try. A replay makes it again, as a POST to /.
type DeadLetter struct {
	// Trigger, Key and Body identify the dead letter, so that a message which is delivered again is stored only once.
	Trigger types.UID
	Key     string
	versions.Ref
	Header http.Header
	// Added are Tenon's own headers for the function.
	Added [][2]string
	Body  []byte
	Tries int
	// Error says which message it is, and why it failed.
	Error string
}

// Keep stores a trigger's dead letter. Its error is a refusal, such as 429 if the triggers have filled their share of
// the tenant's limits.
func (s *Store) Keep(ctx context.Context, t tenant.Tenant, letter DeadLetter) error {
	id := idOf(fmt.Appendf(nil, "%q %q %x", letter.Trigger, letter.Key, sha256.Sum256(letter.Body)))
	if kept, err := s.load(ctx, t.UID, id); kept != nil || err != nil {
		return err
	}
	req := &request{
		URI: "/", Host: "router.fission", Header: headerListOf(letter.Header), Added: headerListFrom(letter.Added),
	}
	now := time.Now().UTC()
	call := &Call{record: record{
		ID: id, Tenant: t.UID, Function: letter.Function, State: Dead, Source: fromTrigger,
		Alias: letter.Alias, Version: letter.Version,
		Method: http.MethodPost, Path: "/", Accepted: now, Ended: now, Request: req,
		Tries: letter.Tries, Failures: letter.Tries, Error: truncate(letter.Error, maxError),
	}}
	if req.Header.size() > maxKeptHeaders {
		req.Header = nil
		call.Detail = fmt.Sprintf("Its headers had over %d KiB, and were not kept.", maxKeptHeaders>>10)
	}
	err := s.saveNew(ctx, t, call, bytes.NewReader(letter.Body), int64(len(letter.Body)), nil)
	if errors.Is(err, errChanged) { // another leader has just stored it
		return nil
	}
	return err
}
