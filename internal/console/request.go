package console

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/tenon-faas/tenon/internal/console/api"

	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/internal/auth/identity"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/fair"
	"github.com/tenon-faas/tenon/internal/base/httpserve"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	// maxJSON has room for 1 MiB of code with every byte escaped.
	maxJSON, maxSmallJSON = 7 << 20, 64 << 10
	// maxValues is about how many a body can have. Decoded, each takes many times its bytes.
	maxValues = 2000
	// readTime bounds the reading of a JSON body, and workTime the answer to any request that is no call or stream.
	readTime, workTime = time.Minute, 2 * time.Minute
	retryPause         = time.Second
)

// need is what a route asks of its caller: one of these, or a scope of an API key.
type need string

const (
	needNothing need = ""
	// needToken does not ask for the tenant to be served.
	needToken  need = "token"
	needPerson need = "person"
	needRead   need = tenonv1.ScopeRead
	needInvoke need = tenonv1.ScopeInvoke
	needDeploy need = tenonv1.ScopeDeploy
	// needInvokeOrRead lets a key follow a call that it has made.
	needInvokeOrRead = needInvoke + " or " + needRead
)

// grantedBy reports whether one of an API key's scopes will do.
func (n need) grantedBy(scopes []string) bool {
	if n == needInvokeOrRead {
		return needInvoke.grantedBy(scopes) || needRead.grantedBy(scopes)
	}
	return slices.Contains(scopes, string(n)) || n == needRead && needDeploy.grantedBy(scopes)
}

// request is one that is being answered.
type request struct {
	*http.Request
	w   http.ResponseWriter
	ctx context.Context
	// cancel ends the request. Its cause is the refusal that the caller gets, if that is still possible.
	cancel context.CancelCauseFunc
	server *Server
	op     operation

	// session is nil until the caller has proved whose it is.
	session *account.Session
	tenant  tenant.Tenant
	status  int
	// consumed is set once the body has been read to its end.
	consumed bool
	cleanUps []func()
	// memory is nil until the request needs some.
	memory *fair.Reservation

	// These are for the audit trail.
	object   string
	changes  []string
	recorded bool
}

func (r *request) name() string { return r.PathValue("name") }

func (r *request) cleanUp() {
	for _, undo := range slices.Backward(r.cleanUps) {
		undo()
	}
}

// limitWork starts the time that the rest of the request may take.
func (r *request) limitWork() {
	var cancel context.CancelFunc
	r.ctx, cancel = context.WithTimeout(r.Context(), workTime)
	r.cleanUps = append(r.cleanUps, cancel)
}

func (r *request) token() string {
	token := strings.TrimSpace(r.Header.Get(api.TokenHeader))
	if header := r.Header.Get("Authorization"); token == "" && auth.Bearer(header) != header {
		return auth.Bearer(header)
	}
	return token
}

func (r *request) authorize() error {
	needs := r.op.needs
	if needs == needNothing {
		return nil
	}
	c, ok := account.CredentialFrom(r.ctx)
	if !ok {
		c = account.Credential{Token: r.token()}
	}
	if c.Token == "" && c.Who == nil {
		return apierror.New(http.StatusUnauthorized, "send a token, in the header %s or as Authorization: Bearer", api.TokenHeader)
	}
	if err := r.signIn(c); err != nil || needs == needToken {
		return err
	}
	switch scopes := r.session.Scopes; {
	case scopes == nil, needs.grantedBy(scopes):
		return r.awaitTenant()
	case needs == needPerson:
		return apierror.Forbidden("an API key cannot manage keys; sign in as a person")
	}
	return apierror.Forbidden("the API key lacks the scope %s; make one that has it", needs)
}

// admit holds a request to its tenant's rate and share of memory, and to its credential for as long as it lasts.
func (r *request) admit() error {
	r.watchCredential()
	err := r.awaitRate()
	if err == nil {
		err = r.reserve(r.op.workingMemory() + r.bodyMemory())
	}
	if err != nil {
		r.recorded = true // or a flood would push all else out of the tenant's audit trail
	}
	return err
}

func (r *request) jsonLimit() int64 {
	if r.op.needs == needNothing || r.op.needs == needPerson {
		return maxSmallJSON
	}
	return maxJSON
}

// bodyMemory returns the length that a JSON body claims. One over the limit is refused unread.
func (r *request) bodyMemory() int64 {
	if !r.op.readsJSON || r.isForm() || r.ContentLength > r.jsonLimit() {
		return 0
	}
	return max(r.ContentLength, 0)
}

func (r *request) signIn(c account.Credential) error {
	c.Env, c.Team, c.NoDemo = cmp.Or(c.Env, r.Header.Get(api.EnvHeader)), cmp.Or(c.Team, r.Header.Get(api.TeamHeader)), r.demoRefusal()
	open := r.server.Accounts.Authenticate
	if r.op.id == signInID {
		open = r.server.Accounts.SignIn
	}
	session, err := open(r.ctx, c)
	if err == nil {
		r.session = session
		r.recordArrival()
	}
	return err
}

func (r *request) awaitTenant() (err error) {
	r.tenant, err = r.server.Accounts.Served(r.ctx, r.session)
	if r.op.whileSuspended && errors.Is(err, account.ErrSuspended) {
		return nil
	}
	return err
}

// demoRefusal keeps a page of another site from signing in, by itself or by pointing its name at loopback.
func (r *request) demoRefusal() error {
	host, hosts := (&url.URL{Host: r.Host}).Hostname(), r.server.Config.DemoHosts
	switch {
	case isLoopback(r.server.Address) && !identity.IsLoopback(host) && !slices.Contains(hosts, strings.ToLower(host)):
		return apierror.New(http.StatusUnauthorized, "demo logins are not taken under the host %.80q; use localhost, or have the operator add it to --demo-logins-hosts", host)
	case new(http.CrossOriginProtection).Check(r.Request) != nil:
		return apierror.New(http.StatusUnauthorized, "demo logins are not taken from pages of other sites")
	}
	return nil
}

// refuse reads on, for a caller that is still sending.
func (r *request) refuse(e *apierror.Error) {
	unread := !r.consumed && r.ContentLength != 0
	if unread {
		r.w.Header().Set("Connection", "close")
	}
	if e.Write(r.w); unread {
		httpserve.Linger(r.w, r.Request)
	}
}

func (r *request) setReadTime(within time.Duration) (reset func()) {
	control := http.NewResponseController(r.w)
	_ = control.SetReadDeadline(time.Now().Add(within))
	return func() {
		if r.consumed {
			_ = control.SetReadDeadline(time.Time{})
		}
	}
}

// readBody reads the whole body. One of unknown length that turns out not to be small reserves the limit.
func (r *request) readBody() ([]byte, error) {
	limit := r.jsonLimit()
	tooLarge := apierror.New(http.StatusRequestEntityTooLarge,
		"the body is over the limit of %d KiB; code can have 1 MiB, and more goes in an archive", limit>>10)
	if r.ContentLength > limit {
		return nil, tooLarge
	}
	defer r.setReadTime(readTime)()
	var body bytes.Buffer
	readUpTo := func(size int64) error {
		_, err := body.ReadFrom(io.LimitReader(r.Body, size+1-int64(body.Len())))
		return err
	}
	expected := r.bodyMemory()
	if expected == 0 {
		expected = freeMemory
	} else {
		body.Grow(int(expected) + bytes.MinRead)
	}
	err := readUpTo(expected)
	if err == nil && int64(body.Len()) > expected {
		if err := r.reserveAfresh(r.op.workingMemory() + limit); err != nil {
			return nil, err
		}
		body.Grow(int(limit) + bytes.MinRead - body.Len())
		err = readUpTo(limit)
	}
	if int64(body.Len()) > limit {
		return nil, tooLarge
	}
	if err != nil {
		return nil, apierror.Invalid("the body could not be read: %v", err)
	}
	r.consumed = true
	return body.Bytes(), nil
}

// countValues returns about how many values JSON has: its commas outside strings.
func countValues(data []byte) (count int) {
	inString := false
	for i := 0; i < len(data); i++ {
		switch {
		case data[i] == '"':
			inString = !inString
		case data[i] == '\\' && inString:
			i++
		case data[i] == ',' && !inString:
			count++
		}
	}
	return count
}

// decode reads JSON, whatever the Content-Type says. No body counts as {}.
func (r *request) decode(into any) error {
	data, err := r.readBody()
	if err != nil {
		return err
	}
	if countValues(data) > maxValues {
		return apierror.Invalid("the body has more than %d fields and items; send fewer", maxValues)
	}
	if data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\uFEFF"))); len(data) == 0 {
		return nil
	}
	err = json.Unmarshal(data, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		field := wrong.Field[strings.LastIndexByte(wrong.Field, '.')+1:]
		return apierror.Invalid("%.80s must be %s, and is a JSON %.40s", cmp.Or(field, "the body"), describeType(wrong.Type), wrong.Value)
	}
	if err != nil {
		return apierror.Invalid("the body is not JSON: %v", err)
	}
	r.note(into)
	return nil
}

func describeType(t reflect.Type) string {
	return cmp.Or(map[reflect.Kind]string{
		reflect.String: "a string", reflect.Int: "a whole number", reflect.Bool: "true or false", reflect.Slice: "an array",
	}[t.Kind()], "an object")
}

// answer sends JSON. Until the caller has read it, the request keeps as much memory as the answer holds.
func (r *request) answer(body any) error {
	if large := streamedForm(body); large != nil {
		if err := r.reserveWithin(large.size(), 0); err != nil {
			return err
		}
		r.begin(jsonType)
		w := newJSONWriter(r.w)
		large.encode(w)
		_ = w.end() // only the caller can be at fault
		return nil
	}
	data, err := json.Marshal(body)
	if err != nil {
		return err
	}
	if err := r.reserveWithin(int64(len(data)), 0); err != nil && !r.op.audited() { // a change has been made by now
		return err
	}
	r.begin(jsonType)
	_, _ = r.w.Write(data)
	_, _ = io.WriteString(r.w, "\n")
	return nil
}

// begin starts the answer of success.
func (r *request) begin(contentType string) {
	r.record("")
	header := r.w.Header()
	header.Set("Content-Type", contentType)
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	r.w.WriteHeader(r.status)
}
