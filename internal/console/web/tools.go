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

// check gives the editor's text to the linter, which takes only zips.
func (s *Site) check(v *visit) error {
	var in struct{ Language, Code string }
	if err := v.decode(&in); err != nil {
		return err
	}
	var body bytes.Buffer // which no write fails on
	form := multipart.NewWriter(&body)
	part, _ := form.CreateFormFile("archive", "code.zip")
	archive := zip.NewWriter(part)
	file, _ := archive.Create(cmp.Or(runtimes.Language(in.Language).FileName(), "main"))
	_, _ = io.WriteString(file, in.Code)
	_, _ = archive.Close(), form.Close()
	r, err := v.apiRequest(http.MethodPost, "/ai/lint-archive", &body)
	if err == nil {
		r.Header.Set("Content-Type", form.FormDataContentType())
	}
	return v.answer(ask[lint.Report](s.Console, r, err))
}

// maxTestAnswer is how much of a function's answer the test panel gets.
const maxTestAnswer = 256 << 10

// testCall has the times by which the panel finds the call's logs, also where the function gave no answer.
type testCall struct {
	Began   time.Time    `json:"began"`
	Ended   time.Time    `json:"ended"`
	Answer  *api.Invoked `json:"answer"`
	Failure string       `json:"failure"`
}

// test makes the test panel's call, with headers that a browser would not let a script send.
func (s *Site) test(v *visit) error {
	var in struct{ Method, Path, Headers, Body string }
	if err := v.decode(&in); err != nil {
		return err
	}
	r, err := v.apiRequest(http.MethodPost, "/functions/"+url.PathEscape(v.PathValue("name"))+"/invoke", strings.NewReader(in.Body))
	if err != nil {
		return err
	}
	r.Header.Set(api.LimitHeader, strconv.Itoa(maxTestAnswer))
	r.Header.Set("X-Invoke-Method", in.Method)
	r.Header.Set("X-Invoke-Path", strings.ReplaceAll(strings.TrimSpace(in.Path), " ", "%20"))
	for line := range strings.Lines(in.Headers) {
		name, value, found := strings.Cut(line, ":")
		name, value = http.CanonicalHeaderKey(strings.TrimSpace(name)), strings.TrimSpace(value)
		switch {
		case strings.TrimSpace(line) == "":
		case !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value):
			return apierror.Invalid("%.80q is no header; write one on each line, such as Content-Type: application/json", strings.TrimSpace(line))
		case strings.HasPrefix(name, "X-Auth-"), strings.HasPrefix(name, "X-Invoke-"), name == "X-Forwarded-For", name == "Content-Length", name == "Transfer-Encoding":
			return apierror.Invalid("the console sets the header %s itself; take it out", name)
		default:
			r.Header.Add(name, value)
		}
	}
	call := testCall{Began: time.Now().UTC()}
	answer, err := ask[api.Invoked](s.Console, r, nil)
	if call.Ended = time.Now().UTC(); apierror.Has(err, http.StatusBadGateway) {
		call.Failure, err = err.Error(), nil
	} else {
		call.Answer = &answer
	}
	return v.answer(call, err)
}
