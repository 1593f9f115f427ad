package deploy

import (
	"cmp"
	"context"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// Promotion moves an existing revision to a stage.
type Promotion struct {
	// From is the stage whose revision moves. If Revision is set too, From must have that.
	From     string
	Revision int
	// To is production if it is blank.
	To string
	// Steps, if set, has production's calls move in steps.
	Steps   *Steps
	NoCheck bool
}

// Promote points a stage at a revision that has been built already. A stage's own variables stay with the stage.
func (w *Writer) Promote(ctx context.Context, t tenant.Tenant, name string, p Promotion) (*Function, error) {
	f, err := w.latestAdopted(ctx, t, name)
	if err != nil {
		return nil, err
	}
	to := cmp.Or(p.To, tenonv1.Production)
	switch {
	case p.From == "" && p.Revision == 0:
		return nil, apierror.Invalid("name what to promote: a stage in from, or a number in revision")
	case p.From == to:
		return nil, apierror.Invalid("from and to are both %.80q; name two stages", to)
	case p.Steps != nil && to != tenonv1.Production:
		return nil, apierror.Invalid("only production has roll-outs; promote to %.80q without one", to)
	}
	v, err := p.version(f)
	switch {
	case err != nil:
		return nil, err
	case to != tenonv1.Production:
		return w.pointStage(ctx, t, f, to, v, StageChanges{NoCheck: p.NoCheck})
	case p.Steps != nil:
		return w.startRollout(ctx, t, f, v, *p.Steps, p.NoCheck)
	}
	return w.Publish(ctx, t, name, int(v.Spec.Sequence), p.NoCheck)
}

// version returns the version that moves.
func (p Promotion) version(f *Function) (*fissionv1.FunctionVersion, error) {
	if p.From == "" {
		return f.runnable(p.Revision)
	}
	v := f.Published()
	if p.From != tenonv1.Production {
		alias, err := f.Stage(p.From)
		if err != nil {
			return nil, err
		}
		v = f.Objects().Version(alias.Primary())
	}
	switch {
	case v == nil:
		return nil, apierror.Conflict("the stage %s has no revision; deploy to it first", p.From)
	case p.Revision != 0 && int64(p.Revision) != v.Spec.Sequence:
		return nil, apierror.Conflict(
			"the stage %s has revision %d, and not %d; look at what has changed, and promote again",
			p.From, v.Spec.Sequence, p.Revision)
	}
	return f.runnable(int(v.Spec.Sequence))
}

// latestAdopted returns a function once what it runs as written is its published version.
func (w *Writer) latestAdopted(ctx context.Context, t tenant.Tenant, name string) (*Function, error) {
	return w.repoint(ctx, t, name, func(f *Function) (*Function, error) { return f, nil })
}
