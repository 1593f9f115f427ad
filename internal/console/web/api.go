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

// onBehalf returns a request that has nothing of the browser's but where that came from. target is escaped.
func (v *visit) onBehalf(method, target string, body io.Reader) (*http.Request, error) {
	r, err := http.NewRequestWithContext(v.Context(), method, target, body)
	if err != nil {
		return nil, apierror.Invalid("that address cannot be read; go back, and follow a link")
	}
	r.Host, r.RemoteAddr, r.Body = v.Host, v.RemoteAddr, cmp.Or[io.ReadCloser](r.Body, http.NoBody)
	if hops := v.Header["X-Forwarded-For"]; hops != nil {
		r.Header["X-Forwarded-For"] = hops
	}
	return r, nil
}

// apiRequest returns one for the console's API, with the visitor's credential.
func (v *visit) apiRequest(method, target string, body io.Reader) (*http.Request, error) {
	r, err := v.onBehalf(method, api.BasePath+target, body)
	if err != nil {
		return nil, err
	}
	return r.WithContext(account.WithCredential(r.Context(), v.credential())), nil
}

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

// get asks the console's API.
func get[T any](v *visit, target string) (T, error) {
	r, err := v.apiRequest(http.MethodGet, target, nil)
	return ask[T](v.site.Console, r, err)
}

func getAsOperator[T any](v *visit, target string) (T, error) {
	r, err := v.operatorRequest(http.MethodGet, target, nil)
	return ask[T](v.site.operator, r, err)
}

// ask returns a handler's JSON, or its refusal. err is that of making r.
func ask[T any](handler http.Handler, r *http.Request, err error) (out T, _ error) {
	if err != nil {
		return out, err
	}
	answer := &recorder{header: http.Header{}, status: http.StatusOK}
	if handler.ServeHTTP(answer, r); answer.status < http.StatusMultipleChoices {
		return out, json.Unmarshal(answer.Bytes(), &out)
	}
	refused := &apierror.Error{Status: max(answer.status, http.StatusBadRequest), Message: "there is no such page"}
	_ = json.Unmarshal(answer.Bytes(), refused)
	return out, refused
}

type recorder struct {
	bytes.Buffer
	header http.Header
	status int
}

func (r *recorder) Header() http.Header { return r.header }

func (r *recorder) WriteHeader(status int) { r.status = status }

func (s *Site) bridge(v *visit) error {
	return v.pass(s.Console, scriptPath+"/api", v.apiRequest)
}

func (s *Site) operatorBridge(v *visit) error {
	return v.pass(s.operator, scriptPath+"/operator", v.operatorRequest)
}

// pass hands a script's request on. Whatever comes back is data, which a browser may not run.
func (v *visit) pass(to http.Handler, prefix string, request func(method, target string, body io.Reader) (*http.Request, error)) error {
	target, ok := strings.CutPrefix(withoutView(*v.URL), prefix)
	r, err := request(v.Method, target, v.Body)
	if !ok || err != nil {
		return apierror.Invalid("that address cannot be read")
	}
	r.ContentLength = v.ContentLength
	for _, name := range []string{"Content-Type", "Accept", "Last-Event-Id"} {
		if values := v.Header[name]; values != nil {
			r.Header[name] = values
		}
	}
	v.w.Header().Set("Content-Security-Policy", "sandbox; default-src 'none'")
	to.ServeHTTP(v.w, r)
	return nil
}

// maxScriptBody has room for 1 MiB of code with every byte escaped.
const maxScriptBody = 7 << 20

// decode reads a script's JSON, after reserving the memory for that and for the answer.
func (v *visit) decode(into any) error {
	size := v.ContentLength
	if size < 0 || size > maxScriptBody {
		size = maxScriptBody
	}
	if err := v.reserve(workingMemory + 2*size); err != nil { // the text, and its values
		return err
	}
	if json.NewDecoder(http.MaxBytesReader(v.w, v.Body, size)).Decode(into) != nil {
		return apierror.Invalid("that is too much to send from this page; code and test bodies can have 1 MiB")
	}
	return nil
}

func (v *visit) answer(value any, err error) error {
	if err != nil {
		return err
	}
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return v.send(http.StatusOK, "application/json", data)
}
