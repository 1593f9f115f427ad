package records

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/console/admin"
)

// ErrUnsupported is returned for an installation whose release is older than this package.
var ErrUnsupported = errors.New("that Tenon is too old to carry usage, the audit trail and stored calls; upgrade it")

// Client makes requests to a [Server].
type Client struct {
	// URL is the address of storage. It has no path, and may hold a password.
	URL string
}

// Export calls take with the text of each selected record. If it returns no error, take has received them all.
func (c Client) Export(ctx context.Context, selection Selection, take func(text []byte) error) (Source, error) {
	request, _ := json.Marshal(selection) // plain data
	body, err := c.endpoint().Open(ctx, http.MethodPost, Path+"export", bytes.NewReader(request))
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
	err := c.endpoint().Decode(ctx, http.MethodPost, Path+"import", from, &added)
	_ = from.Close()
	<-written
	return added, err
}

// Owner returns what the installation remembers of a tenant's name.
func (c Client) Owner(ctx context.Context, name string) (account.Record, error) {
	var record account.Record
	err := c.endpoint().Decode(ctx, http.MethodGet, Path+"owners/"+name, nil, &record)
	return record, err
}

// endpoint keeps the URL out of all errors, because it may hold a password.
func (c Client) endpoint() admin.Endpoint {
	return admin.Endpoint{
		URL:         c.URL,
		BadURL:      func(error) error { return errors.New("storage's address is no URL") },
		Unreachable: func(err error) error { return fmt.Errorf("storage does not answer: %w", err) },
		Refused: func(response *http.Response) error {
			if response.StatusCode == http.StatusNotFound {
				return ErrUnsupported
			}
			refusal := apierror.Error{Message: response.Status} // which stays if the body is not JSON
			_ = json.NewDecoder(io.LimitReader(response.Body, 4<<10)).Decode(&refusal)
			return errors.New(refusal.Message)
		},
	}
}
