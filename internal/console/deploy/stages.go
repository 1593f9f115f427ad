package deploy

import (
	"cmp"
	"context"
	"net/http"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

// A stage is a FunctionAlias, and an entry in the function's settings with the stage's own variables. The entry is
// written before the alias and deleted after it, and routers send no call to an alias whose entry they lack.

// The limits of a function's stages, of a stage's name, and of the bytes in the variables of all its stages.
const (
	maxStages           = 20
	maxStageName        = 32
	maxStageEnvironment = 256 << 10
)

// revisionPattern matches what stands for a revision in a host's name.
var revisionPattern = regexp.MustCompile(`^v[0-9]+$`)

// Stages returns the aliases of the function's stages, by name. Production is not among them.
func (f *Function) Stages() []*fissionv1.FunctionAlias {
	stages := slices.DeleteFunc(slices.Clone(f.Aliases), func(alias *fissionv1.FunctionAlias) bool {
		return !alias.Of(f.Function) || tenonv1.StageName(alias) == tenonv1.Production
	})
	slices.SortFunc(stages, func(a, b *fissionv1.FunctionAlias) int {
		return strings.Compare(tenonv1.StageName(a), tenonv1.StageName(b))
	})
	return stages
}

// StageAlias returns the alias of a stage, or nil.
func (f *Function) StageAlias(stage string) *fissionv1.FunctionAlias {
	for _, alias := range f.Stages() {
		if tenonv1.StageName(alias) == stage {
			return alias
		}
	}
	return nil
}

// Stage is StageAlias for a stage that must exist.
func (f *Function) Stage(stage string) (*fissionv1.FunctionAlias, error) {
	if stage == tenonv1.Production {
		return nil, apierror.Invalid("production is the function itself; name another stage, or use the function")
	}
	if alias := f.StageAlias(stage); alias != nil {
		return alias, nil
	}
	return nil, apierror.NotFound("stage", stage)
}

// aliasName returns the name that the alias of a stage has, or is to get.
func (f *Function) aliasName(stage string) string {
	if alias := f.StageAlias(stage); alias != nil {
		return alias.Name
	}
	return tenonv1.AliasName(f.Name, stage)
}

// checkStage refuses a stage that the function does not have and cannot get.
func checkStage(f *Function, stage string) error {
	_, err := f.Stage(stage)
	switch {
	case !apierror.HasStatus(err, http.StatusNotFound):
		return err
	case !namePattern.MatchString(stage) || len(stage) > maxStageName:
		return apierror.Invalid(
			"stage is %.80q; use 1 to %d lower-case letters, digits and hyphens, with no hyphen at either end",
			stage, maxStageName)
	case revisionPattern.MatchString(stage):
		return apierror.Invalid("stage is %q, which stands for a revision; use a name such as staging or pr-123", stage)
	case len(f.Stages()) >= maxStages:
		return apierror.Forbidden("the function has %d stages, and can have %d; delete one", len(f.Stages()), maxStages)
	}
	return nil
}

// ownedMeta returns the metadata of an alias or a canary that belongs to f, and to no later function of its name.
func ownedMeta(t tenant.Tenant, f *Function, name string) metav1.ObjectMeta {
	meta := labelledMeta(t, f.Name, name)
	meta.Labels[fissionv1.FunctionUIDLabel] = string(f.UID)
	return meta
}

// freeAliasName makes sure that f can create an alias of that name.
func (w *Writer) freeAliasName(ctx context.Context, t tenant.Tenant, f *Function, name string) error {
	taken, err := find[fissionv1.FunctionAlias](ctx, w.Client, t, name)
	switch {
	case taken == nil:
		return err
	case taken.Spec.FunctionName != f.Name:
		return apierror.Conflict("the name %s is taken by the stage %s of the function %s; delete that stage, "+
			"or choose another name", name, tenonv1.StageName(taken), taken.Spec.FunctionName)
	case taken.Of(f.Function):
		return conflict(f.Name) // it has been created since f was read
	}
	if _, err := w.reread(ctx, t, f); err != nil { // f may be the function that is gone
		return err
	}
	_, err = w.deleteExact(ctx, taken)
	return err
}

// reread returns f as it is now, for a change. It refuses a function that has been deleted since.
func (w *Writer) reread(ctx context.Context, t tenant.Tenant, f *Function) (*Function, error) {
	now, err := w.current(ctx, t, f.Name)
	if err == nil && now.UID != f.UID {
		return nil, apierror.Conflict(
			"the function %q has been deleted and made again; look at the new one, and send it again", f.Name)
	}
	return now, err
}

// DeleteStage deletes a stage with its variables. It refuses while a schedule or a route calls the stage.
func (w *Writer) DeleteStage(ctx context.Context, t tenant.Tenant, name, stage string) error {
	var f *Function
	var alias *fissionv1.FunctionAlias
	err := w.withTenantLock(ctx, t, func(ctx context.Context) (err error) {
		if f, err = w.Get(ctx, t, name); err != nil {
			return err
		}
		if alias, err = f.Stage(stage); err != nil {
			return err
		}
		if err := w.checkUncalled(ctx, t, alias); err != nil {
			return err
		}
		_, err = w.deleteExact(ctx, alias)
		return err
	})
	if err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	w.Observers.Await(ctx, aliasChange(f, live.Deleted(alias), nil))
	return w.dropUnusedEntries(ctx, t, f, alias.Name)
}

// checkUncalled refuses an alias that a schedule or a route calls.
func (w *Writer) checkUncalled(ctx context.Context, t tenant.Tenant, alias *fissionv1.FunctionAlias) error {
	timers, timersErr := w.timersOf(ctx, t, alias.Spec.FunctionName)
	triggers, triggersErr := w.triggersOf(ctx, t, alias.Spec.FunctionName)
	var callers []string
	for _, timer := range timers {
		if timer.Spec.FunctionReference.Alias == alias.Name {
			callers = append(callers, "the schedule "+timer.Name)
		}
	}
	for _, trigger := range triggers {
		if trigger.Spec.FunctionReference.Alias == alias.Name {
			callers = append(callers, "the HTTP trigger "+trigger.Name)
		}
	}
	if len(callers) > 0 {
		return apierror.Conflict("the stage %s is in use; first delete, or point elsewhere: %s",
			tenonv1.StageName(alias), strings.Join(callers, ", "))
	}
	return cmp.Or(timersErr, triggersErr)
}

// aliasChange returns what the observers must have before calls see a change of one of f's aliases. pointedAt
// may be nil.
func aliasChange(f *Function, alias live.Version, pointedAt *fissionv1.FunctionVersion) live.Change {
	change := changeOf(f)
	change.Aliases = []live.Version{alias}
	if pointedAt != nil {
		change.Versions = append(change.Versions, live.Written(pointedAt))
	}
	return change
}

// createAlias creates an alias of f, and adds it to f.
func (w *Writer) createAlias(ctx context.Context, t tenant.Tenant, f *Function, alias *fissionv1.FunctionAlias) error {
	if err := w.freeAliasName(ctx, t, f, alias.Name); err != nil {
		return err
	}
	err := quota.Create(ctx, w.Client, alias)
	if apierrors.IsAlreadyExists(err) {
		return conflict(f.Name)
	}
	if err == nil {
		f.Aliases = append(f.Aliases, alias)
	}
	return err
}
