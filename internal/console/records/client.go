package records

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/internal/base/apierror"
)

// ErrUnsupported is returned by a Tenon from before exports had records.
var ErrUnsupported = errors.New("that Tenon is too old to carry usage, the audit trail and stored calls; upgrade it")

// Client reaches a Server.
type Client struct {
	// URL is storage's. It has no path, and may hold a password.
	URL string
}

// Export gives the text of each record to take. Without an error, it has given them all.
func (c Client) Export(ctx context.Context, selection Selection, take func(text []byte) error) (Source, error) {
	request, _ := json.Marshal(selection) // plain data
	body, err := c.do(ctx, http.MethodPost, "export", bytes.NewReader(request))
	if err != nil {
		return Source{}, err
	}
	defer body.Close()
	var source Source
	err = EachLine(body, func(line Line, text []byte) error {
		switch line.Kind {
		case end:
			return json.Unmarshal(line.Data, &source)
		case failure:
			return fmt.Errorf("the streams cannot be read: %s", line.Data)
		}
		return take(text)
	})
	if err == nil && source.Streams == "" {
		err = errors.New("storage broke off")
	}
	return source, err
}

// Import stores the records that write sends, one on each line.
func (c Client) Import(ctx context.Context, plan Plan, write func(to io.Writer) error) (Added, error) {
	from, to := io.Pipe()
	written := make(chan struct{})
	go func() {
		defer close(written)
		err := json.NewEncoder(to).Encode(plan)
		if err == nil {
			err = write(to)
		}
		_ = to.CloseWithError(err) // which never fails
	}()
	var added Added
	err := c.decode(ctx, http.MethodPost, "import", from, &added)
	_ = from.Close()
	<-written
	return added, err
}

// Owner returns what the installation remembers of a tenant's name.
func (c Client) Owner(ctx context.Context, name string) (account.Record, error) {
	var record account.Record
	err := c.decode(ctx, http.MethodGet, "owners/"+name, nil, &record)
	return record, err
}

func (c Client) decode(ctx context.Context, method, path string, content io.Reader, into any) error {
	body, err := c.do(ctx, method, path, content)
	if err != nil {
		return err
	}
	defer body.Close()
	return json.NewDecoder(body).Decode(into)
}

func (c Client) do(ctx context.Context, method, path string, content io.Reader) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(c.URL, "/")+Path+path, content)
	if err != nil {
		return nil, errors.New("storage's address is no URL") // and may hold a password
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, fmt.Errorf("storage does not answer: %w", errors.Unwrap(err))
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNotFound {
		return nil, ErrUnsupported
	}
	said := apierror.Error{Message: response.Status}
	_ = json.NewDecoder(io.LimitReader(response.Body, 4<<10)).Decode(&said) // or the status says it
	return nil, errors.New(said.Message)
}
