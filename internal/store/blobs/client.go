package blobs

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/datadir"
	"github.com/tenon-faas/tenon/internal/base/redial"
	"github.com/tenon-faas/tenon/internal/store/unzip"
)

const (
	// Protocol is the name in ALPN.
	Protocol = "http/1.1"
	// minTries keeps one lost packet from using up a short redial timeout.
	minTries = 3
	// replyTimeout leaves storage the time to say that its bucket does not answer.
	replyTimeout = 3 * bucketTimeout
)

// Client calls [Store.ForRoles] in the storage role, from another role.
type Client struct {
	url    string
	dialer *redial.Dialer
}

// NewClient returns a client for the mutual TLS listener at address. While that takes no connections, a request keeps
// dialling for redialTimeout, and then fails with [ErrUnavailable].
func NewClient(address string, config *tls.Config, redialTimeout time.Duration) *Client {
	return &Client{
		url:    "https://" + address + Path,
		dialer: redial.New(config, redial.Limit{Tries: minTries, Timeout: redialTimeout}),
	}
}

// Open returns an archive's content.
func (c *Client) Open(ctx context.Context, id string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.url+"?id="+url.QueryEscape(id), nil)
	if err != nil {
		return nil, err
	}
	return c.do(request, replyTimeout)
}

// Put stores an archive, and returns its id and SHA-256.
func (c *Client) Put(ctx context.Context, content io.Reader) (id, sum string, err error) {
	return c.put(ctx, c.url, -1, content)
}

// PutWithin stores an archive for a tenant. See [Store.PutWithin].
func (c *Client) PutWithin(ctx context.Context, q Quota, content *io.SectionReader) (id, sum string, err error) {
	query := url.Values{"namespace": {q.Namespace}, "limit": {strconv.FormatInt(q.Limit, 10)}}
	return c.put(ctx, c.url+"?"+query.Encode(), content.Size(), io.NewSectionReader(content, 0, content.Size()))
}

// Usage returns what a namespace has stored.
func (c *Client) Usage(ctx context.Context, query UsageQuery) (usage Usage, err error) {
	text, _ := json.Marshal(query) // plain data
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url+usagePath, bytes.NewReader(text))
	if err != nil {
		return usage, err
	}
	body, err := c.do(request, replyTimeout)
	if err != nil {
		return usage, err
	}
	defer body.Close()
	err = json.NewDecoder(body).Decode(&usage)
	return usage, err
}

// put uploads an archive as a multipart form. size is -1 if it is not known.
func (c *Client) put(ctx context.Context, target string, size int64, content io.Reader) (id, sum string, err error) {
	r, w := io.Pipe()
	form := multipart.NewWriter(w)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target, r)
	if err != nil {
		return "", "", err
	}
	request.Header.Set("Content-Type", form.FormDataContentType())
	request.Header.Set("X-File-Size", strconv.FormatInt(size, 10))
	stored := make(chan error, 1)
	go func() {
		err := c.receive(request, &id)
		stored <- err
		r.CloseWithError(err)
	}()
	part, err := form.CreateFormFile("uploadfile", "archive")
	if err == nil {
		sum, err = Copy(part, content)
	}
	if err == nil {
		err = form.Close()
	}
	w.CloseWithError(err)
	// If the request failed first, writing the form failed only because the pipe was closed, and the request's error
	// says why.
	failure := <-stored
	pipeClosed := err == io.ErrClosedPipe //nolint:errorlint // an error from content may wrap this one
	if failure != nil && (err == nil || pipeClosed) {
		err = failure
	}
	return id, sum, err
}

// Release frees the archives that nothing names any more. See [Store.Release].
func (c *Client) Release(ctx context.Context, archives []fissionv1.Blob) error {
	var own []fissionv1.Blob
	for _, blob := range archives {
		if id, ok := ID(blob.URL); ok {
			own = append(own, fissionv1.Blob{URL: URL(id), SHA256: blob.SHA256})
		}
	}
	if len(own) == 0 {
		return nil
	}
	list, err := json.Marshal(own)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url+releasePath, bytes.NewReader(list))
	if err != nil {
		return err
	}
	body, err := c.do(request, replyTimeout)
	if err != nil {
		return err
	}
	return body.Close()
}

func (c *Client) receive(request *http.Request, id *string) error {
	body, err := c.do(request, uploadTimeout(unzip.MaxPacked))
	if err != nil {
		return err
	}
	defer body.Close()
	return json.NewDecoder(body).Decode(&struct{ ID *string }{id})
}

// do sends a request, and returns the body of a 200. wait bounds the time from the request's end to the response's
// start.
func (c *Client) do(request *http.Request, wait time.Duration) (io.ReadCloser, error) {
	// Dial with the request's context. The context that a transport passes outlives the request.
	dial := func(_ context.Context, network, address string) (net.Conn, error) {
		return c.dialer.Dial(request.Context(), network, address)
	}
	// Each request has its own connection. An upload cannot be sent again, so it must not start on one that has died.
	transport := &http.Transport{DialTLSContext: dial, DisableKeepAlives: true, ResponseHeaderTimeout: wait}
	client := http.Client{Transport: transport}
	response, err := client.Do(request)
	if err != nil {
		// The URL in its error would show the archive's id.
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, errors.Unwrap(err))
	}
	if err := refusalIn(response); err != nil {
		return nil, err
	}
	return response.Body, nil
}

// refusalIn returns nil for a 200. For any other response it closes the body, and returns the error that writeError
// sent.
func refusalIn(response *http.Response) error {
	if response.StatusCode == http.StatusOK {
		return nil
	}
	defer response.Body.Close()
	said, _ := io.ReadAll(io.LimitReader(response.Body, 1024))
	text := strings.TrimSpace(string(said))
	switch response.StatusCode {
	case http.StatusNotFound:
		return ErrNotFound
	case http.StatusRequestEntityTooLarge:
		return ErrTooLarge
	case http.StatusForbidden:
		if exceeded := (&QuotaError{}); json.Unmarshal(said, exceeded) == nil && exceeded.Limit > 0 {
			return exceeded
		}
	case http.StatusTooManyRequests:
		if text == ErrErasing.Error() {
			return ErrErasing
		}
	case http.StatusInsufficientStorage:
		return fmt.Errorf("%w%s", datadir.ErrDiskFull, strings.TrimPrefix(text, datadir.ErrDiskFull.Error()))
	case http.StatusConflict:
		return ErrDiffers
	case http.StatusServiceUnavailable:
		return fmt.Errorf("%w%s", ErrUnavailable, strings.TrimPrefix(text, ErrUnavailable.Error()))
	}
	return fmt.Errorf("storage answered %s: %s", response.Status, text)
}
