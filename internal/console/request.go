package console

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/fair"
	"github.com/tenon-faas/tenon/internal/base/httpserve"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	// workTimeout bounds the work of any request that is no call and no stream.
	workTimeout = 2 * time.Minute
	// changeTimeout takes its place for a change, which may wait for loads.
	changeTimeout = 5 * time.Minute
	// retryPause is the Retry-After of a refusal for a shortage that soon passes.
	retryPause = time.Second
)

// request is the state of one request while it is being served.
type request struct {
	*http.Request
	w http.ResponseWriter
	// ctx is the request's context, which startWorkTimeout gives a deadline.
	ctx context.Context
	// cancel ends the request. Its cause is the refusal that the caller gets, unless the answer has begun.
	cancel context.CancelCauseFunc
	server *Server
	op     operation

	// session is nil until the caller has been authenticated.
	session *account.Session
	tenant  tenant.Tenant
	status  int
	// consumed is set once the body has been read to its end.
	consumed bool
	cleanUps []func()
	// upload holds what frees the upload's slot and its file.
	upload []func()
	// memory is nil until the request reserves some.
	memory *fair.Reservation

	// The audit entry gets the name of the object and the fields that changed. recorded is set once it is written.
	object   string
	changes  []string
	recorded bool
}

func (r *request) name() string { return r.PathValue("name") }

func (r *request) cleanUp() {
	r.endUpload()
	for _, undo := range slices.Backward(r.cleanUps) {
		undo()
	}
}

// startWorkTimeout starts the time that the rest of the request may take. It is called once the body has been read.
func (r *request) startWorkTimeout() {
	var cancel context.CancelFunc
	r.ctx, cancel = context.WithTimeout(r.Context(), r.op.timeout())
	r.cleanUps = append(r.cleanUps, cancel)
}

// admit holds a request to its tenant's rate and share of memory, and starts to recheck its credential.
func (r *request) admit() error {
	r.watchCredential()
	err := r.awaitRate()
	if err == nil {
		err = r.reserve(r.op.workingMemory() + r.bodyMemory())
	}
	if err != nil {
		r.recorded = true // not audited, or a flood would push all else out of the tenant's trail
	}
	return err
}

// refuse answers with e. If the caller is still sending, it reads on for a moment, so that the caller gets the answer
// and not a reset connection.
func (r *request) refuse(e *apierror.Error) {
	unread := !r.consumed && r.ContentLength != 0
	if unread {
		r.w.Header().Set("Connection", "close")
	}
	e.Write(r.w)
	if unread {
		httpserve.DrainAfterRefusal(r.w, r.Request)
	}
}

// answer sends JSON. Until the caller has read it, the request keeps as much memory as the answer holds.
func (r *request) answer(body any) error {
	if large := streamedForm(body); large != nil {
		if err := r.reserveWithin(large.size(), 0); err != nil {
			return err
		}
		r.beginAnswer(jsonType)
		w := newJSONWriter(r.w)
		large.encode(w)
		_ = w.end() // an error means that the caller has gone
		return nil
	}
	data, err := json.Marshal(body)
	if err != nil {
		return err
	}
	err = r.reserveWithin(int64(len(data)), 0)
	if err != nil && !r.op.audited() { // a change has been made by now, and must not look refused
		return err
	}
	r.beginAnswer(jsonType)
	_, _ = r.w.Write(data)
	_, _ = io.WriteString(r.w, "\n")
	return nil
}

// beginAnswer writes the audit entry, and then the status and headers of success.
func (r *request) beginAnswer(contentType string) {
	r.recordOutcome("")
	header := r.w.Header()
	header.Set("Content-Type", contentType)
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	r.w.WriteHeader(r.status)
}
