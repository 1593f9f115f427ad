package selfservice

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/cli"
)

// refused is the console's refusal, as a terminal shows it.
type refused struct{ refusal *apierror.Error }

func (r refused) Unwrap() error { return r.refusal }

// Error starts with the file and line at fault, as a compiler's message does, and ends with what the code has printed.
func (r refused) Error() string {
	e := r.refusal
	text, location := e.Message, e.File
	if e.Line > 0 {
		location = fmt.Sprintf("%s:%d", e.File, e.Line)
	}
	if e.File != "" && !strings.Contains(text, location) {
		text = location + ": " + text
	}
	log := strings.TrimSpace(e.Log)
	if !strings.Contains(e.Message, log) {
		text += "\n  " + strings.ReplaceAll(log, "\n", "\n  ")
	}
	return printable(text)
}

// refusalOf returns the console's refusal in an error, or nil.
func refusalOf(err error) *apierror.Error {
	refusal, _ := errors.AsType[*apierror.Error](err)
	return refusal
}

// refusalIn returns the error for an answer that is not a success.
func (c *client) refusalIn(response *http.Response) error {
	refusal := &apierror.Error{Status: response.StatusCode}
	err := json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(refusal)
	switch {
	case err == nil && refusal.Message != "":
		return cli.Exit{Code: exitCodeOf(response.StatusCode), Err: refused{refusal}}
	case c.base != "":
		return fail(exitNotFound,
			"%s answered %s; check that it is a router, and that --tenant names one of its tenants",
			c.url, response.Status)
	}
	return fail(exitUnavailable,
		"%s answered %s, and is not a console that works; check the URL that tenon login was given",
		c.url, response.Status)
}

func exitCodeOf(status int) int {
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden:
		return exitDenied
	case http.StatusNotFound:
		return exitNotFound
	case http.StatusBadGateway, http.StatusUnprocessableEntity:
		return exitFunction
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		return exitUnavailable
	}
	return exitRefused
}
