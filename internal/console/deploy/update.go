package deploy

import (
	"context"
	"errors"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/console/versioning"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// Configure changes a function's settings. Those that a version holds make a new version.
func (w *Writer) Configure(ctx context.Context, t tenant.Tenant, name string, changes Changes) (*Function, error) {
	if !changes.changesVersion() {
		return w.configureAccess(ctx, t, name, &changes, nil)
	}
	return (&deployment{w: w, t: t, name: name, Changes: changes}).run(ctx)
}

// Replace gives a function new code. It returns once the version is built, loaded and published.
func (w *Writer) Replace(
	ctx context.Context, t tenant.Tenant, name string, code Code, changes Changes,
) (*Function, error) {
	if err := changes.checkTarget(); err != nil {
		return nil, err
	}
	return (&deployment{w: w, t: t, name: name, Changes: changes, code: &newCode{Code: code}}).run(ctx)
}

// configureAccess makes the changes that no version holds. published, unless it is nil, is the version that they came
// with, and that production must still have.
func (w *Writer) configureAccess(
	ctx context.Context, t tenant.Tenant, name string, c *Changes, published *fissionv1.FunctionVersion,
) (after *Function, err error) {
	err = w.withTenantLock(ctx, t, func(ctx context.Context) error {
		before, err := w.current(ctx, t, name)
		if err != nil {
			return err
		}
		if now := before.Objects().LastPublished(); published != nil && (now == nil || now.UID != published.UID) {
			return superseded()
		}
		if after, err = w.withAccess(ctx, t, before, c); err != nil {
			return err
		}
		after.Unchanged = !differs(before, after)
		return w.saveAccess(ctx, before, after)
	})
	if err != nil {
		return nil, err
	}
	w.awaitLive(ctx, after)
	return after, nil
}

// current is Get for a function that is about to be changed.
func (o *Objects) current(ctx context.Context, t tenant.Tenant, name string) (*Function, error) {
	ctx, cancel := context.WithTimeout(ctx, WriteTimeout)
	defer cancel()
	f, err := o.Get(ctx, t, name)
	switch {
	case err != nil:
		return nil, err
	case beingCreated(f.Function):
		return nil, conflict(name)
	case beingRemoved(f):
		return nil, apierror.NotFound("function", name)
	}
	return f, nil
}

// adopted returns f once what it runs as written is its published version. A function whose Package is being built
// stays as it is.
func (o *Objects) adopted(ctx context.Context, t tenant.Tenant, f *Function) (*Function, error) {
	ctx, cancel := detach(ctx)
	defer cancel()
	objects, err := o.store().Adopt(ctx, t, f.Objects())
	if errors.Is(err, versioning.ErrBuilding) {
		return f, nil
	}
	if err != nil {
		return nil, err
	}
	adopted := *f
	adopted.setObjects(objects)
	return &adopted, nil
}
