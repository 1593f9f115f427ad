package blobs

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/tenon-faas/tenon/internal/store/unzip"
)

// Remote is a client of the operator's storage API, Tenon's or Fission's, for use from outside the installation.
type Remote struct {
	// URL has no path, and may hold a password.
	URL string
}

// Stat is what storage reports about an archive without sending it.
type Stat struct {
	// SHA256 is set by Tenon, and Bucket by a Fission that uses S3.
	SHA256, Bucket string
}

// Stat describes an archive. It returns ErrNotFound if there is none with the id.
func (r Remote) Stat(ctx context.Context, id string) (Stat, error) {
	response, err := r.do(ctx, http.MethodHead, id, nil, nil)
	if err != nil {
		return Stat{}, err
	}
	stat := Stat{SHA256: response.Header.Get(sumHeader), Bucket: response.Header.Get("X-Fission-Bucket")}
	return stat, response.Body.Close()
}

// Sum returns the SHA-256 of an archive of Tenon's.
func (r Remote) Sum(ctx context.Context, id string) (string, error) {
	stat, err := r.Stat(ctx, id)
	if err == nil && stat.SHA256 == "" {
		err = errors.New("that storage tells no checksums; it is Fission's, or an older Tenon's that needs an upgrade")
	}
	return stat.SHA256, err
}

// Open returns an archive's content.
func (r Remote) Open(ctx context.Context, id string) (io.ReadCloser, error) {
	response, err := r.do(ctx, http.MethodGet, id, nil, nil)
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

// Restore stores an archive in Tenon under a given id. See [Store.Restore].
func (r Remote) Restore(ctx context.Context, id, sum string, content io.Reader) error {
	response, err := r.do(ctx, http.MethodPut, id, io.NopCloser(content), http.Header{sumHeader: {sum}})
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// Upload stores an archive under a new id.
func (r Remote) Upload(ctx context.Context, content *io.SectionReader) (id string, err error) {
	var frame bytes.Buffer
	form := multipart.NewWriter(&frame)
	_, _ = form.CreateFormFile("uploadfile", "archive") // a write to a buffer cannot fail
	head := frame.Len()
	_ = form.Close()
	body := io.MultiReader(bytes.NewReader(frame.Bytes()[:head]), content, bytes.NewReader(frame.Bytes()[head:]))
	response, err := r.do(ctx, http.MethodPost, "", body, http.Header{
		"Content-Type": {form.FormDataContentType()}, "X-File-Size": {strconv.FormatInt(content.Size(), 10)},
	})
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	err = json.NewDecoder(response.Body).Decode(&struct{ ID *string }{&id})
	if err == nil && id == "" {
		err = errors.New("storage answered with no id")
	}
	return id, err
}

func (r Remote) do(ctx context.Context, method, id string, body io.Reader, header http.Header) (*http.Response, error) {
	target := strings.TrimSuffix(r.URL, "/") + Path
	if id != "" {
		target += "?id=" + url.QueryEscape(id)
	}
	request, err := http.NewRequestWithContext(ctx, method, target, body)
	if err != nil {
		return nil, errors.New("storage's address is no URL") // err would quote it, with any password
	}
	client := http.Client{Timeout: uploadTimeout(unzip.MaxPacked)}
	if header != nil {
		request.Header = header
	} else if method == http.MethodHead {
		client.Timeout = replyTimeout
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, errors.Unwrap(err))
	}
	return response, refusalIn(response)
}
