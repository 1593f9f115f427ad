package workload

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/test/faults/history"
)

const (
	// kubeTimeout bounds a request to the Kubernetes API or to storage.
	kubeTimeout = 10 * time.Second
	// consoleTimeout is longer than the console keeps working on a change, so that a tenant's changes never overlap.
	consoleTimeout = 2 * time.Minute
	retryPause     = 100 * time.Millisecond
)

// answer is an HTTP response. If the request failed, status is 0 and body holds the error.
type answer struct {
	status int
	body   []byte
}

func (a answer) want(status int) error {
	if a.status != status {
		return fmt.Errorf("%d %.300s", a.status, a.body)
	}
	return nil
}

// send makes an HTTP request. headers alternates names and values.
func (w *Workload) send(ctx context.Context, method, url string, body []byte, headers ...string) answer {
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return answer{body: []byte(err.Error())}
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := w.http.Do(request)
	if err == nil {
		defer response.Body.Close()
		body, err = io.ReadAll(response.Body)
	}
	if err != nil {
		return answer{body: []byte(err.Error())}
	}
	return answer{response.StatusCode, body}
}

// request runs do with a timeout, and records it in the history as one write.
func (w *Workload) request(
	ctx context.Context, timeout time.Duration, what string, do func(context.Context) error,
) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	began := w.Now()
	err := do(ctx)
	r := history.Request{Span: w.Since(began), What: what, Answer: history.Done}
	if err != nil {
		r.Answer = err.Error()
	}
	w.Write(func(h *history.History) { h.Requests = append(h.Requests, r) })
	return err
}

// retryUntilDone repeats try until it succeeds. It returns false if ctx ends first.
func retryUntilDone(ctx context.Context, try func() error) bool {
	for try() != nil {
		if !lifecycle.Sleep(ctx, retryPause) {
			return false
		}
	}
	return true
}

// form returns a multipart form with one file. fields alternates names and values.
func form(fileField string, file []byte, fields ...string) (body []byte, contentType string) {
	var out bytes.Buffer
	parts := multipart.NewWriter(&out)
	for i := 0; i < len(fields); i += 2 {
		_ = parts.WriteField(fields[i], fields[i+1]) // writes to a buffer cannot fail
	}
	part, _ := parts.CreateFormFile(fileField, "code.zip")
	_, _ = part.Write(file)
	_ = parts.Close()
	return out.Bytes(), parts.FormDataContentType()
}

// upload stores an archive, as Fission's CLI does.
func (w *Workload) upload(ctx context.Context, content []byte) (fissionv1.Archive, error) {
	var stored struct{ ID string }
	body, contentType := form("uploadfile", content)
	err := w.request(ctx, kubeTimeout, history.Upload, func(ctx context.Context) error {
		size := fmt.Sprint(len(content))
		a := w.send(ctx, http.MethodPost, w.target.Storage, body, "Content-Type", contentType, "X-File-Size", size)
		if err := a.want(http.StatusOK); err != nil {
			return err
		}
		return json.Unmarshal(a.body, &stored)
	})
	checksum := fissionv1.Checksum{Type: "sha256", Sum: fmt.Sprintf("%x", sha256.Sum256(content))}
	return fissionv1.Archive{Type: "url", URL: blobs.URL(stored.ID), Checksum: checksum}, err
}

// TryStorage tests whether storage accepts writes, by uploading 32 KiB that no Package refers to.
func (w *Workload) TryStorage(ctx context.Context) error {
	content := make([]byte, 32<<10)
	_, _ = rand.Read(content)
	_, err := w.upload(ctx, content)
	return err
}
