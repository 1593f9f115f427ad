package lint

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/tenon-faas/tenon/internal/store/unzip"
)

// Path is where a controller takes archives to check.
const Path = "/v1/lint"

// maxRefusal bounds what a Client reads of an answer that is no report.
const maxRefusal = 8 << 10

// Client is a [Checker] that asks a controller.
type Client struct {
	HTTP *http.Client
	// URL is the controller's, with no path.
	URL string
}

// Check implements [Checker].
func (c Client) Check(ctx context.Context, request Request, zip *io.SectionReader) (Report, error) {
	query := url.Values{"namespace": {request.Namespace}, "language": {request.Language}, "entrypoint": {request.Entrypoint}}
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL+Path+"?"+query.Encode(), io.NewSectionReader(zip, 0, zip.Size()))
	if err != nil {
		return Report{}, err
	}
	response, err := c.HTTP.Do(post)
	if err != nil {
		return Report{}, fmt.Errorf("reach the linter: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		var report Report
		err := json.NewDecoder(response.Body).Decode(&report)
		return report, err
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxRefusal))
	said := strings.TrimSpace(string(body))
	switch response.StatusCode {
	case http.StatusBadRequest:
		return Report{}, fmt.Errorf("%w%s", ErrBadArchive, strings.TrimPrefix(said, ErrBadArchive.Error()))
	case http.StatusTooManyRequests:
		return Report{}, ErrBusy
	}
	return Report{}, fmt.Errorf("the linter answered %s: %s", response.Status, said)
}

// Handler answers a [Client]. It keeps each archive in the directory scratch meanwhile.
func Handler(checker Checker, scratch string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		report, err := checkUpload(r, checker, scratch)
		switch {
		case errors.Is(err, ErrBadArchive):
			http.Error(w, err.Error(), http.StatusBadRequest)
		case errors.Is(err, ErrBusy):
			http.Error(w, err.Error(), http.StatusTooManyRequests)
		case err != nil:
			http.Error(w, err.Error(), http.StatusInternalServerError)
		default:
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(report)
		}
	})
}

func checkUpload(r *http.Request, checker Checker, scratch string) (Report, error) {
	file, err := os.CreateTemp(scratch, "lint")
	if err != nil {
		return Report{}, err
	}
	defer file.Close()
	if err := os.Remove(file.Name()); err != nil {
		return Report{}, err
	}
	size, err := io.Copy(file, io.LimitReader(r.Body, unzip.MaxPacked+1))
	if err != nil {
		return Report{}, err
	}
	query := r.URL.Query()
	request := Request{Namespace: query.Get("namespace"), Language: query.Get("language"), Entrypoint: query.Get("entrypoint")}
	return checker.Check(r.Context(), request, io.NewSectionReader(file, 0, size))
}
