package executor

import (
	"context"
	"errors"

	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
)

// inWorkers reports whether a worker may run the template's instances.
func (t Template) inWorkers() bool { return t.Sandbox.Language != "" }

// workerSource has a worker start a new instance.
type workerSource struct{}

func (workerSource) name() string { return "worker" }

func (workerSource) afterLoad() {}

// take also declines if the worker fails, since a generic instance has none of the function's code, and a pod may do
// better.
func (workerSource) take(ctx context.Context, c *coldStart) (*instance, error) {
	f := c.function
	t := f.tenant
	if c.settingsSize > wire.MaxSettings {
		return nil, nil
	}
	reservation, err := c.reserve(ctx)
	if err != nil {
		return nil, err
	}
	started, err := t.opts.Workers.Start(ctx, t.policy.Load().tenant, c.spec.Template)
	if started == nil || err != nil {
		reservation.Release()
		switch {
		case ctx.Err() != nil:
			return nil, errAbandoned
		case errors.Is(err, ErrInterrupted):
			return nil, err
		case err != nil:
			t.workerWarnings.Do(func() {
				t.opts.Log.Warn("a worker could not start an instance, so the function runs in a pod",
					"namespace", t.name, "function", f.key.Function, "error", err)
			})
		}
		return nil, nil
	}
	i := t.track(reservation, started)
	f.mu.Lock()
	defer f.mu.Unlock()
	i.driver.reconcilePauseLocked(f)
	return i, nil
}

// sandboxedDriver is the driver of an instance in a worker.
type sandboxedDriver struct {
	remoteDriver
	sandboxed Sandboxed
	// policy is the one that the instance was last given. The function's lock guards it.
	policy *IdlePolicy
}

// reconcilePauseLocked passes the policy on, because only the worker sees the instance's calls.
func (d *sandboxedDriver) reconcilePauseLocked(f *function) {
	s := f.spec
	policy := IdlePolicy{
		PauseAfter: s.plan.Instances.PauseAfter, CallTimeout: s.callTimeout,
		Capped: s.capped, Denial: f.denialLocked(d.instance),
	}
	if d.policy == nil || *d.policy != policy {
		d.policy = &policy
		d.sandboxed.SetIdlePolicy(policy)
	}
}

// closeLocked first tells the worker whether the instance still gets time for its waitUntil work.
func (d *sandboxedDriver) closeLocked(f *function) {
	d.reconcilePauseLocked(f)
	d.remoteDriver.closeLocked(f)
}

// terminate tells the worker again, because the function may have been deleted during the instance's last calls.
func (d *sandboxedDriver) terminate() {
	if f := d.instance.owner.Load(); f != nil {
		f.mu.Lock()
		d.reconcilePauseLocked(f)
		f.mu.Unlock()
	}
	d.remoteDriver.terminate()
}

// workerUse is a function's part in the count of [Workers.Use]. Its zero value counts for no language.
type workerUse struct {
	language runtimes.Language
	release  func()
}

// set counts the function for a language, or for none with "".
func (u *workerUse) set(workers Workers, language runtimes.Language) {
	if language == u.language {
		return
	}
	if u.release != nil {
		u.release()
	}
	*u = workerUse{language: language}
	if language != "" {
		u.release = workers.Use(language)
	}
}

// expectWorkerLocked has a worker kept ready for the function, if it could run in one. It does so during the
// function's build too, because the first call will follow the build.
func (f *function) expectWorkerLocked() {
	language := f.spec.Template.Sandbox.Language
	if f.closed || f.freed || f.spec.blocked != nil || f.tenant.suspended.Load() {
		language = ""
	}
	f.workerUse.set(f.tenant.opts.Workers, language)
}
