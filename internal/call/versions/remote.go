package versions

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/tenon-faas/tenon/internal/call/lease"
)

// LoadPath is where the leading controller serves its [Loader] to the consoles.
const LoadPath = "/v1/load"

// maxMessage bounds the JSON of a loadRequest and of a loadResult.
const maxMessage = 1 << 20

// loadRequest and loadResult pass between releases, so they can only gain fields.
type loadRequest struct{ Namespace, Key string }

// loadResult is blank for a load that has succeeded.
type loadResult struct {
	// Fault is set if the function is at fault.
	Fault *lease.Error `json:",omitempty"`
	// Error is the text of any other failure. Kind names the error of errorKinds that it wraps, if any.
	Error, Kind string `json:",omitempty"`
}

// errorKinds are the errors that the caller of a remote Load can still tell with errors.Is.
func errorKinds() map[string]error {
	return map[string]error{
		"NotFound": lease.ErrNotFound, "Timeout": lease.ErrTimeout, "Tenant": lease.ErrTenant, "Quota": lease.ErrQuota,
	}
}

func resultOf(err error) (result loadResult) {
	result.Fault, _ = errors.AsType[*lease.Error](err)
	if err == nil || result.Fault != nil {
		return result
	}
	result.Error = err.Error()
	for kind, sentinel := range errorKinds() {
		if errors.Is(err, sentinel) {
			result.Kind = kind
		}
	}
	return result
}

func (r loadResult) err() error {
	switch sentinel := errorKinds()[r.Kind]; {
	case r.Fault != nil:
		return r.Fault
	case sentinel != nil:
		return lease.DecodeError(sentinel, r.Error)
	case r.Error != "":
		return errors.New(r.Error)
	}
	return nil
}

// LoadHandler serves the requests of a [RemoteLoader]. It answers when the load is over, however long that takes.
func LoadHandler(loader Loader) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request loadRequest
		body, err := io.ReadAll(io.LimitReader(r.Body, maxMessage)) // to its end, so that a hang-up is noticed
		if err == nil {
			err = json.Unmarshal(body, &request)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		result := resultOf(loader.Load(r.Context(), request.Namespace, ParseKey(request.Key)))
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(result)
	})
}

// RemoteLoader is a [Loader] that asks the leading controller.
type RemoteLoader struct {
	// HTTP must have no timeout, since a load can take minutes.
	HTTP *http.Client
	// URL is the controller's URL, with no path.
	URL string
}

// Load implements [Loader]. If the connection breaks it asks once more, because another controller may lead by then.
func (l RemoteLoader) Load(ctx context.Context, namespace string, key Key) error {
	body, _ := json.Marshal(loadRequest{Namespace: namespace, Key: key.String()}) // plain data
	response, err := l.post(ctx, body)
	if err != nil && ctx.Err() == nil {
		response, err = l.post(ctx, body)
	}
	if err != nil {
		return fmt.Errorf("reach the leading controller: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the leading controller answered %s", response.Status)
	}
	var result loadResult
	if err := json.NewDecoder(io.LimitReader(response.Body, maxMessage)).Decode(&result); err != nil {
		return fmt.Errorf("read the leading controller's answer: %w", err)
	}
	return result.err()
}

func (l RemoteLoader) post(ctx context.Context, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, l.URL+LoadPath, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	return l.HTTP.Do(request)
}
