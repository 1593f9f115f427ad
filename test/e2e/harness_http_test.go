package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

var httpClient = &http.Client{
	Transport:     &http.Transport{MaxIdleConnsPerHost: 64, DisableCompression: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// answer is an HTTP response that has been read whole. If the request failed, status is 0 and body holds the error.
type answer struct {
	status int
	body   string
	header http.Header
}

// open sends a request, and leaves the response's body for the caller to read. headers alternates names and values.
func open(ctx context.Context, method, url string, body io.Reader, headers ...string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		return nil, err
	}
	for i := 0; i < len(headers); i += 2 {
		if headers[i] == "Host" {
			request.Host = headers[i+1]
		} else {
			request.Header.Add(headers[i], headers[i+1])
		}
	}
	return httpClient.Do(request)
}

// fetch sends a request and reads the whole response.
func fetch(ctx context.Context, method, url string, body io.Reader, headers ...string) answer {
	response, err := open(ctx, method, url, body, headers...)
	if err != nil {
		return answer{body: err.Error()}
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		return answer{body: err.Error()}
	}
	return answer{response.StatusCode, string(data), response.Header}
}

// is returns an error unless a has the status, and each of the texts in its body.
func (a answer) is(status int, texts ...string) error {
	if a.status != status {
		return fmt.Errorf("got %d %.1500q, want %d %q", a.status, a.body, status, texts)
	}
	return lacks(a.body, texts...)
}

// want ends the test unless a has the status, and each of the texts in its body.
func (a answer) want(t *testing.T, status int, texts ...string) answer {
	t.Helper()
	testenv.Must(t, a.is(status, texts...))
	return a
}

func (a answer) decode(t *testing.T, into any) {
	t.Helper()
	testenv.Must(t, json.Unmarshal([]byte(a.want(t, 200).body), into))
}

func bearer(token string) []string { return []string{"Authorization", "Bearer " + token} }
