package web

import (
	"archive/zip"
	"bytes"
	"cmp"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/build/lint"
	"github.com/tenon-faas/tenon/internal/console/api"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
)

// lintCode lints the editor's text. It wraps the text in a zip, which is all that the API's linter takes.
func (s *Site) lintCode(v *visit) error {
	var in struct{ Language, Code string }
	if err := v.decode(&in); err != nil {
		return err
	}
	var body bytes.Buffer // a write to it cannot fail
	form := multipart.NewWriter(&body)
	part, _ := form.CreateFormFile("archive", "code.zip")
	archive := zip.NewWriter(part)
	file, _ := archive.Create(cmp.Or(runtimes.Language(in.Language).FileName(), "main"))
	_, _ = io.WriteString(file, in.Code)
	_ = archive.Close()
	_ = form.Close()
	r, err := v.apiRequest(http.MethodPost, "/ai/lint-archive", &body)
	if err == nil {
		r.Header.Set("Content-Type", form.FormDataContentType())
	}
	return v.sendJSON(callHandler[lint.Report](s.Console, r, err))
}

// maxTestAnswer is how much of a function's answer the test panel gets.
const maxTestAnswer = 256 << 10

// testCall is the result of a call from the test panel. The panel finds the call's logs by the two times, even if the
// function gave no answer.
type testCall struct {
	Began   time.Time    `json:"began"`
	Ended   time.Time    `json:"ended"`
	Answer  *api.Invoked `json:"answer"`
	Failure string       `json:"failure"`
}

// callFromTestPanel makes the test panel's call. The console makes it, because a browser would not let a script send
// every header.
func (s *Site) callFromTestPanel(v *visit) error {
	var in struct{ Method, Path, Headers, Body string }
	if err := v.decode(&in); err != nil {
		return err
	}
	target := "/functions/" + url.PathEscape(v.PathValue("name")) + "/invoke"
	r, err := v.apiRequest(http.MethodPost, target, strings.NewReader(in.Body))
	if err != nil {
		return err
	}
	r.Header.Set(api.LimitHeader, strconv.Itoa(maxTestAnswer))
	r.Header.Set("X-Invoke-Method", in.Method)
	r.Header.Set("X-Invoke-Path", strings.ReplaceAll(strings.TrimSpace(in.Path), " ", "%20"))
	for line := range strings.Lines(in.Headers) {
		name, value, found := strings.Cut(line, ":")
		name = http.CanonicalHeaderKey(strings.TrimSpace(name))
		value = strings.TrimSpace(value)
		switch {
		case strings.TrimSpace(line) == "":
		case !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value):
			return apierror.Invalid(
				"%.80q is no header; write one on each line, such as Content-Type: application/json",
				strings.TrimSpace(line))
		case strings.HasPrefix(name, "X-Auth-"), strings.HasPrefix(name, "X-Invoke-"),
			name == "X-Forwarded-For", name == "Content-Length", name == "Transfer-Encoding":
			return apierror.Invalid("the console sets the header %s itself; take it out", name)
		default:
			r.Header.Add(name, value)
		}
	}
	call := testCall{Began: time.Now().UTC()}
	answer, err := callHandler[api.Invoked](s.Console, r, nil)
	call.Ended = time.Now().UTC()
	if apierror.HasStatus(err, http.StatusBadGateway) {
		call.Failure = err.Error()
		err = nil
	} else {
		call.Answer = &answer
	}
	return v.sendJSON(call, err)
}
