package workload

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/test/faults/history"
)

const jsonType = "application/json"

// consoleAPI is a tenant that has a demo login and nothing else.
type consoleAPI struct {
	w     *Workload
	token string
	// revisions has the console's number for each version whose deploy was acknowledged.
	revisions map[history.Stamp]int
}

func (*consoleAPI) via() history.Via { return history.Console }

func (c *consoleAPI) namespace() string { return account.NamespaceOf(c.token) }

// prefix returns the first path segment of the tenant's routes at a router.
func (c *consoleAPI) prefix() string { return "/" + c.namespace()[len("fission-"):][:12] }

func (c *consoleAPI) signUp(ctx context.Context) error {
	_, err := c.write(ctx, http.MethodPost, "/auth", fmt.Appendf(nil, `{"token":%q}`, c.token), jsonType, http.StatusOK)
	return err
}

func (c *consoleAPI) deploy(ctx context.Context, d deployment) (func(context.Context) bool, error) {
	method, path := http.MethodPut, "/functions/"+d.Name+"/code"
	body, contentType := c.bodyOf(d)
	switch {
	case d.rollback:
		method, path = http.MethodPost, "/functions/"+d.Name+"/rollback"
	case !d.exists:
		method, path = http.MethodPost, "/functions"
	case d.archive:
		path = "/functions/" + d.Name + "/archive"
	}
	body, err := c.write(ctx, method, path, body, contentType, http.StatusOK, http.StatusCreated)
	var done struct {
		Live     bool
		Revision int
	}
	if err == nil {
		err = json.Unmarshal(body, &done)
		c.revisions[d.Stamp] = done.Revision
	}
	return func(context.Context) bool { return done.Live }, err
}

// bodyOf returns the request for a deployment. Its code comes with a variable that holds the same version.
func (c *consoleAPI) bodyOf(d deployment) (body []byte, contentType string) {
	if d.rollback {
		return fmt.Appendf(nil, `{"revision":%d,"no_check":%t}`, c.revisions[d.Stamp], d.unchecked), jsonType
	}
	source := c.w.source(d.Stamp)
	if d.broken {
		source = append(source, "\n}"...)
	}
	env := fmt.Sprintf(`{"VERSION":"%d"}`, d.Version)
	if d.archive {
		return form("archive", zipped(source), "name", d.Name, "language", "nodejs", "public", "true",
			"methods", "GET,POST", "env", env, "no_check", strconv.FormatBool(d.unchecked))
	}
	body, _ = json.Marshal(map[string]any{
		"name":     d.Name,
		"language": "nodejs",
		"code":     string(source),
		"public":   true,
		"methods":  []string{"GET", "POST"},
		"env":      json.RawMessage(env),
		"no_check": d.unchecked,
	})
	return body, jsonType
}

func (c *consoleAPI) remove(ctx context.Context, function string) error {
	_, err := c.write(ctx, http.MethodDelete, "/functions/"+function, nil, jsonType, http.StatusOK, http.StatusNotFound)
	return err
}

// write makes one write through the console, and records it. The error wraps errCutShort if the write may be half done.
func (c *consoleAPI) write(
	ctx context.Context, method, path string, body []byte, contentType string, wanted ...int,
) (_ []byte, err error) {
	select {
	case c.w.consoleChanges <- struct{}{}:
	default:
	}
	var a answer
	what := fmt.Sprint(c.token, " ", method, " ", path)
	err = c.w.request(ctx, consoleTimeout, what, func(ctx context.Context) error {
		url := c.w.target.Console + "/console/api" + path
		a = c.w.send(ctx, method, url, body, "Content-Type", contentType, "X-Auth-Token", c.token)
		brokeOff := a.status == 0 && !bytes.Contains(a.body, []byte("dial tcp"))
		switch {
		case slices.Contains(wanted, a.status):
			return nil
		case brokeOff, bytes.Contains(a.body, []byte("Kubernetes API")):
			return fmt.Errorf("%w: %w", errCutShort, a.want(wanted[0]))
		}
		return a.want(wanted[0])
	})
	return a.body, err
}
