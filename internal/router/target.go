package router

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/call/versions"
)

// versionPatience is how long a call waits for a version that its alias names and that the router has not seen. Each
// kind has its own watch, so an alias can be seen before the version that was written first.
const versionPatience = time.Second

// setRef says what is called.
func (c *call) setRef(ref versions.Ref) {
	c.function = ref.Function
	c.alias = ref.Alias
	c.version = ref.Version
}

func (c *call) ref() versions.Ref {
	return versions.Ref{Function: c.function, Alias: c.alias, Version: c.version}
}

// pickTarget decides, once, which version of the function runs the call.
func (c *call) pickTarget() error {
	split, err := c.router.routes.Resolve(c.namespace, c.ref())
	if c.alias != "" && isVersionMissing(err) {
		split, err = c.awaitVersion()
	}
	missing, _ := errors.AsType[*versions.NotFoundError](err)
	switch {
	case missing != nil && c.caller.Owns(c.namespace):
		return apierror.New(http.StatusNotFound, "%s", missing.Message)
	case err != nil:
		return lease.ErrNotFound
	}
	c.target = split.Pick(rand.Int64N)
	return nil
}

func (c *call) awaitVersion() (split *versions.Split, err error) {
	ctx, cancel := context.WithTimeout(c.in.Context(), versionPatience)
	defer cancel()
	_ = lifecycle.Until(ctx, func() bool { // err says how it has ended
		split, err = c.router.routes.Resolve(c.namespace, c.ref())
		return !isVersionMissing(err)
	})
	return split, err
}

func isVersionMissing(err error) bool {
	missing, ok := errors.AsType[*versions.NotFoundError](err)
	return ok && missing.Reason == versions.VersionNotFound
}
