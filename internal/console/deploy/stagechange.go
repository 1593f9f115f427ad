package deploy

import (
	"cmp"
	"context"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// StageChanges are changes to the settings of a stage. A field that is nil leaves its setting as it is.
type StageChanges struct {
	Public *bool
	// Env sets variables to values, and SecretEnv to those of secrets. Both remove the variables that are nil.
	Env, SecretEnv map[string]*string
	// NoCheck switches without loading first.
	NoCheck bool
}

// SetStage makes or changes a stage. With revision 0 a stage keeps its revision, and a new one gets production's.
func (w *Writer) SetStage(
	ctx context.Context, t tenant.Tenant, name, stage string, revision int, changes StageChanges,
) (*Function, error) {
	f, err := w.current(ctx, t, name)
	if err != nil {
		return nil, err
	}
	if err := checkStage(f, stage); err != nil {
		return nil, err
	}
	if f.StageAlias(stage) == nil || revision != 0 {
		if f, err = w.latestAdopted(ctx, t, name); err != nil {
			return nil, err
		}
	}
	var v *fissionv1.FunctionVersion
	if revision != 0 {
		if v, err = f.runnable(revision); err != nil {
			return nil, err
		}
	}
	return w.pointStage(ctx, t, f, stage, v, changes)
}

// pointStage gives a stage a version and the changes, and makes the stage if need be. With a nil v a stage keeps its
// version, and a new one gets production's. It takes the tenant's lock, but not while it loads or awaits.
//
// Nothing that calls see changes before the version has loaded with the variables that the stage is to have. Then the
// entry is written, and the alias moves. A stage becomes private before it gets new code, and public after.
func (w *Writer) pointStage(
	ctx context.Context, t tenant.Tenant, f *Function, stage string, v *fissionv1.FunctionVersion, changes StageChanges,
) (*Function, error) {
	if err := checkStage(f, stage); err != nil {
		return nil, err
	}
	unlock, err := w.stageLocks.Take(ctx, t.Name+"/"+f.aliasName(stage))
	if err != nil {
		return nil, err
	}
	defer unlock()
	c := &stageChange{Writer: w, t: t, f: f, stage: stage, version: v, changes: changes}
	if err := c.locked(ctx, c.plan); err != nil {
		return nil, err
	}
	if err := c.run(ctx); err != nil {
		if c.wrote {
			w.bestEffort(ctx, t, "remove a stage's trial", func(ctx context.Context) error {
				return w.dropUnusedEntries(ctx, t, f, c.wanted.Alias)
			})
		}
		return nil, err
	}
	return c.f, nil
}

// stageChange is one run of pointStage.
type stageChange struct {
	*Writer
	t tenant.Tenant
	// f is the function as it was last read or written.
	f       *Function
	stage   string
	version *fissionv1.FunctionVersion
	changes StageChanges

	// plan sets these: the stage's entry before and after, and whether the alias is to be written.
	had, wanted tenonv1.Stage
	moves       bool
	// wrote is set once an entry may have been written, and onTrial while the trial entry is this change's.
	wrote, onTrial bool
}

// locked runs a step under the tenant's lock, with the function as it is by then.
func (c *stageChange) locked(ctx context.Context, step func(context.Context) error) error {
	return c.withTenantLock(ctx, c.t, func(ctx context.Context) error {
		now, err := c.reread(ctx, c.t, c.f)
		if err != nil {
			return err
		}
		c.f = now
		if err := checkStage(now, c.stage); err != nil {
			return err
		}
		return step(ctx)
	})
}

// plan checks the changes, and works out what is to be written.
func (c *stageChange) plan(ctx context.Context) (err error) {
	objects, alias := c.f.Objects(), c.f.StageAlias(c.stage)
	switch {
	case alias == nil:
		c.moves = true
		c.version = cmp.Or(c.version, objects.Published())
		if c.version == nil || Unbuilt(c.version) {
			return apierror.Conflict("production has no revision that a new stage could start with; name a revision")
		}
		if err := c.freeAliasName(ctx, c.t, c.f, c.f.aliasName(c.stage)); err != nil {
			return err
		}
	case c.version == nil:
		c.version = objects.Version(alias.Primary())
	default:
		c.moves = alias.Spec.Version != c.version.Name || alias.Spec.SecondaryVersion != ""
	}
	c.had = entryOf(c.f, c.stage)
	c.wanted = c.had
	c.wanted.Public = *cmp.Or(c.changes.Public, &c.had.Public)
	variables := Changes{Env: c.changes.Env, SecretEnv: c.changes.SecretEnv}
	if c.wanted.Variables, err = variables.mergeVariables(c.had.Variables); err != nil {
		return err
	}
	return c.checkSecrets(ctx, c.t, c.wanted.Variables, c.had.Variables)
}

func (c *stageChange) run(ctx context.Context) error {
	outcome, err := c.prove(ctx)
	if err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	first := c.wanted
	if c.moves && c.f.StageAlias(c.stage) != nil {
		first.Public = c.had.Public && c.wanted.Public
	}
	alias := c.f.StageAlias(c.stage)
	if alias == nil || c.f.Settings.Lacks(c.f.Function, alias) || !sameEntry(c.had, first) {
		if err := c.saveEntry(ctx, c.had, first); err != nil {
			return err
		}
		if alias != nil && c.moves && !c.await(ctx) {
			return unconfirmed("the stage's settings are saved", "the stage keeps its revision")
		}
	}
	if c.moves {
		if err := c.locked(ctx, c.moveAlias); err != nil {
			return err
		}
	}
	if c.wanted.Public && !first.Public {
		if !c.await(ctx) {
			return unconfirmed("the stage has its new revision", "it is still private")
		}
		if err := c.saveEntry(ctx, first, c.wanted); err != nil {
			return err
		}
	}
	outcome.Live = c.await(ctx)
	outcome.Deployed = c.version
	outcome.Unchanged = !c.wrote && !c.moves
	c.f.Outcome = outcome
	return nil
}

func sameEntry(a, b tenonv1.Stage) bool {
	return a.Public == b.Public && sameVariables(a.Variables, b.Variables)
}

// prove loads the version with the variables that the stage is to have, if either is new to the stage.
func (c *stageChange) prove(ctx context.Context) (Outcome, error) {
	same := sameVariables(c.had.Variables, c.wanted.Variables)
	if c.version == nil || same && !c.moves {
		return Outcome{}, nil
	}
	if err := c.store().Hold(ctx, c.f.Objects(), c.version); err != nil {
		return Outcome{}, err
	}
	key := versions.Key{Function: c.f.Name, Version: c.version.Name}
	switch {
	case len(c.wanted.Variables) == 0, c.changes.NoCheck:
	case same:
		key.Alias = c.wanted.Alias
	default:
		key.Alias = c.wanted.Alias + trialSuffix
		c.wrote, c.onTrial = true, true
		err := c.locked(ctx, func(ctx context.Context) error {
			return c.saveEntries(ctx, c.t, c.f, tenonv1.Stage{Alias: key.Alias, Variables: c.wanted.Variables})
		})
		if err != nil {
			return Outcome{}, err
		}
		if !c.await(ctx) {
			return Outcome{}, apierror.Unavailable("a router or the controller", nil)
		}
	}
	err := c.check(ctx, c.t, c.f, key, c.changes.NoCheck)
	return c.f.Outcome, err
}

// saveEntry replaces the stage's entry, and removes its trial. It refuses if another console has changed the entry.
func (c *stageChange) saveEntry(ctx context.Context, from, to tenonv1.Stage) error {
	c.wrote = true
	defer func() { c.onTrial = false }()
	return c.locked(ctx, func(ctx context.Context) error {
		trial := c.f.Settings.StageOf(c.f.Function, to.Alias+trialSuffix)
		if c.onTrial && !sameVariables(trial.Variables, to.Variables) || !sameEntry(entryOf(c.f, c.stage), from) {
			return c.overtaken()
		}
		if err := c.checkSecrets(ctx, c.t, to.Variables, from.Variables); err != nil {
			return err
		}
		return c.saveEntries(ctx, c.t, c.f, to, to.Alias+trialSuffix)
	})
}

func (c *stageChange) overtaken() error {
	return apierror.Conflict("the stage %s has been changed meanwhile; look at it, and try again", c.stage)
}

// moveAlias points the stage's alias at the version, or creates it.
func (c *stageChange) moveAlias(ctx context.Context) error {
	if _, err := c.f.Revision(int(c.version.Spec.Sequence)); err != nil { // it may have been pruned during the load
		return err
	}
	spec := fissionv1.FunctionAliasSpec{FunctionName: c.f.Name, Version: c.version.Name}
	if alias := c.f.StageAlias(c.stage); alias != nil {
		before := alias.DeepCopy()
		alias.Spec = spec
		return c.Client.Patch(ctx, alias, mergeIfUnchanged(before))
	}
	if c.f.Settings.StageOf(c.f.Function, c.wanted.Alias).Alias == "" {
		return c.overtaken()
	}
	alias := &fissionv1.FunctionAlias{ObjectMeta: ownedMeta(c.t, c.f, c.wanted.Alias), Spec: spec}
	alias.Annotations = map[string]string{tenonv1.StageAnnotation: c.stage}
	return c.createAlias(ctx, c.t, c.f, alias)
}

// await reports whether calls see the stage as it is in c.f.
func (c *stageChange) await(ctx context.Context) bool {
	var written live.Version
	if alias := c.f.StageAlias(c.stage); alias != nil {
		written = live.Written(alias)
	}
	return c.Observers.Await(ctx, aliasChange(c.f, written, c.version))
}
