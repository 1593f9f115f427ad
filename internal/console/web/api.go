package web

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/console/api"
	"github.com/tenon-faas/tenon/internal/record/audit"
)

// onBehalf returns a request to make on the visitor's behalf. Of the browser's request it keeps only the host and the
// caller's address. target must be escaped already.
func (v *visit) onBehalf(method, target string, body io.Reader) (*http.Request, error) {
	r, err := http.NewRequestWithContext(v.Context(), method, target, body)
	if err != nil {
		return nil, apierror.Invalid("that address cannot be read; go back, and follow a link")
	}
	r.Host = v.Host
	r.RemoteAddr = v.RemoteAddr
	r.Body = cmp.Or[io.ReadCloser](r.Body, http.NoBody) // a handler expects one that is not nil
	if hops := v.Header["X-Forwarded-For"]; hops != nil {
		r.Header["X-Forwarded-For"] = hops
	}
	return r, nil
}

// apiRequest returns a request for the console's API, with the visitor's credential.
func (v *visit) apiRequest(method, target string, body io.Reader) (*http.Request, error) {
	r, err := v.onBehalf(method, api.BasePath+target, body)
	if err != nil {
		return nil, err
	}
	return r.WithContext(account.WithCredential(r.Context(), v.credential())), nil
}

// operatorRequest returns a request for the operator's API, with a header that names the visitor for the audit trail.
func (v *visit) operatorRequest(method, target string, body io.Reader) (*http.Request, error) {
	r, err := v.onBehalf(method, target, body)
	if err == nil {
		who := url.Values{"address": {v.site.shared.Proxies.Client(v.Request).String()}}
		if !v.session.OnlyOperator {
			who.Set("name", v.session.Name)
		}
		r.Header.Set(audit.OperatorHeader, who.Encode())
	}
	return r, err
}

// get reads JSON from the console's API.
func get[T any](v *visit, target string) (T, error) {
	r, err := v.apiRequest(http.MethodGet, target, nil)
	return callHandler[T](v.site.Console, r, err)
}

// getBytes reads an answer of the console's API as it is.
func getBytes(v *visit, target string) ([]byte, error) {
	r, err := v.apiRequest(http.MethodGet, target, nil)
	if err != nil {
		return nil, err
	}
	answer, err := record(v.site.Console, r)
	return answer.Bytes(), err
}

func getAsOperator[T any](v *visit, target string) (T, error) {
	r, err := v.operatorRequest(http.MethodGet, target, nil)
	return callHandler[T](v.site.operator, r, err)
}

// callHandler calls a handler within the process, and returns its decoded JSON or its refusal. err is the error from
// making r, which saves each caller a check.
func callHandler[T any](handler http.Handler, r *http.Request, err error) (out T, _ error) {
	if err != nil {
		return out, err
	}
	answer, err := record(handler, r)
	if err != nil {
		return out, err
	}
	return out, json.Unmarshal(answer.Bytes(), &out)
}

// record calls a handler within the process. It returns the answer, and with a refusal also that as an error.
func record(handler http.Handler, r *http.Request) (*recorder, error) {
	answer := &recorder{header: http.Header{}, status: http.StatusOK}
	handler.ServeHTTP(answer, r)
	if answer.status < http.StatusMultipleChoices {
		return answer, nil
	}
	refused := &apierror.Error{Status: max(answer.status, http.StatusBadRequest), Message: "there is no such page"}
	_ = json.Unmarshal(answer.Bytes(), refused)
	return answer, refused
}

type recorder struct {
	bytes.Buffer
	header http.Header
	status int
}

func (r *recorder) Header() http.Header { return r.header }

func (r *recorder) WriteHeader(status int) { r.status = status }

// bridge forwards a script's request to the console's API, with the session's credential in place of the cookie.
func (s *Site) bridge(v *visit) error {
	return v.forward(s.Console, scriptPath+"/api", v.apiRequest)
}

func (s *Site) operatorBridge(v *visit) error {
	return v.forward(s.operator, scriptPath+"/operator", v.operatorRequest)
}

// requestFunc is apiRequest or operatorRequest.
type requestFunc func(method, target string, body io.Reader) (*http.Request, error)

// forward forwards a script's request, without the prefix of its path. The response may hold a tenant's data, so its
// content security policy forbids a browser to run it.
func (v *visit) forward(to http.Handler, prefix string, request requestFunc) error {
	target, ok := strings.CutPrefix(withoutView(*v.URL), prefix)
	r, err := request(v.Method, target, v.Body)
	if !ok || err != nil {
		return apierror.Invalid("that address cannot be read")
	}
	r.ContentLength = v.ContentLength
	for _, name := range []string{"Content-Type", "Accept", "Last-Event-Id", "Prefer"} {
		if values := v.Header[name]; values != nil {
			r.Header[name] = values
		}
	}
	v.w.Header().Set("Content-Security-Policy", "sandbox; default-src 'none'")
	to.ServeHTTP(v.w, r)
	return nil
}

// maxScriptBody bounds a script's JSON. It fits 1 MiB of code with every byte escaped.
const maxScriptBody = 7 << 20

// decode reads a script's JSON, after reserving the memory for that and for the response.
func (v *visit) decode(into any) error {
	size := v.ContentLength
	if size < 0 || size > maxScriptBody {
		size = maxScriptBody
	}
	if err := v.reserve(workingMemory + 2*size); err != nil { // once for the text, and once for its values
		return err
	}
	if json.NewDecoder(http.MaxBytesReader(v.w, v.Body, size)).Decode(into) != nil {
		return apierror.Invalid("that is too much to send from this page; code and test bodies can have 1 MiB")
	}
	return nil
}

// sendJSON sends a value as JSON, unless err is set, which it returns.
func (v *visit) sendJSON(value any, err error) error {
	if err != nil {
		return err
	}
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return v.send(http.StatusOK, "application/json", data)
}
