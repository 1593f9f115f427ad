package executor

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/tenon-faas/tenon/internal/call/lease"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/store/codecache"
	"github.com/tenon-faas/tenon/internal/store/unzip"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

const (
	defaultConcurrency = 500
	// Under newdeploy, an instance is added for each deployTarget calls in flight, and one instance takes at most
	// deployLimit calls.
	deployTarget = 20
	deployLimit  = 400
	// longDrainTimeout bounds the calls of a retired instance whose WebSockets are allowed to end by themselves.
	longDrainTimeout = 24 * time.Hour
)

// inputs are the cached objects that a function is made of. Any but fn and plan may be nil. The caches replace an
// object when it changes, so equal inputs mean that nothing has changed.
type inputs struct {
	fn  *fissionv1.Function
	env *fissionv1.Environment
	pkg *fissionv1.Package
	// buildEnv is the Package's environment.
	buildEnv *fissionv1.Environment
	settings *tenonv1.FunctionSettings
	plan     *plan.Plan
	// standby is whether the tenant may use standby instances.
	standby bool
	// capped is set while the tenant is over a monthly cap.
	capped bool
}

// spec is what the executor works out from a function's inputs. It never changes once the function has it.
type spec struct {
	inputs
	madeAt time.Time
	// blocked is why the function cannot run until its owner acts.
	blocked *lease.Error
	// building is set while the Package is being built, and settling while an object that is missing may still be on
	// its way. Calls wait during either.
	building, settling bool
	// revision is a digest of contents, so the instances of one revision are alike. It is blank if none can start.
	revision string
	// caps says which settings the plan overrules.
	caps        string
	callTimeout time.Duration
	contents
	scaling
}

// contents is all that an instance is started and loaded with, so a change of it needs new instances. Its JSON makes
// the revision, by which the next release adopts running pods: the encoded names and their order must not change.
type contents struct {
	Template            Template
	Code                codecache.Ref
	Entrypoint          string
	Secrets, ConfigMaps []fissionv1.Reference
	Container           fissionv1.Container
	OnceOnly            bool
}

// scaling holds the settings that can change without new instances.
type scaling struct {
	// limit is the most calls in one instance. An instance is added for each target calls.
	limit, target int
	// min instances are started without any call, and no more than max are started.
	min, max int
	// An instance is retired once it has been unused for idle, unless only retain instances are left.
	retain int
	idle   time.Duration
	// longestIdle is how long after the function's last call min and retain apply. 0 is for ever.
	longestIdle time.Duration
}

// drainTimeout is how long the calls of a retired instance may go on.
func (s *spec) drainTimeout() time.Duration {
	if s.OnceOnly {
		return longDrainTimeout // the instance's one call may be a WebSocket
	}
	return s.callTimeout + time.Second
}

// resolve works out the spec of a function.
func (e *Executor) resolve(in inputs) *spec {
	fn := &in.fn.Spec
	s := &spec{inputs: in, madeAt: time.Now(), scaling: scalingOf(fn), caps: describeCaps(fn, in.plan)}
	s.longestIdle = in.plan.Instances.LongestIdle
	s.idle = plan.Cap(s.idle, s.longestIdle)
	if in.capped { // the routers refuse new calls, so an instance stays only for those that they have admitted
		s.min, s.retain, s.idle = 0, 0, 0
	}
	s.callTimeout = plan.Cap(fn.CallTimeout(), in.plan.Calls.LongestTimeout)
	in.settings = in.settings.For(in.pkg) // s.inputs keeps the cached object, by which a change is noticed
	s.blocked = validate(in)
	if s.blocked != nil {
		return s
	}
	mergedEnv, mergedFn := withSettings(in)
	s.Template, s.blocked = e.template(mergedEnv, mergedFn, in.plan)
	if s.blocked != nil {
		return s
	}
	if in.pkg != nil {
		if state := in.pkg.BuildState(); state == fissionv1.BuildPending || state == fissionv1.BuildRunning {
			s.building = true
			return s
		}
		s.Container, _ = in.env.Container() // validate has checked that this succeeds
		s.Code = codeOf(in, s.Template.FileName)
		s.Entrypoint = fn.Package.FunctionName
	}
	s.Container.Env = append(s.Container.Env, variablesOf(in.settings)...)
	s.Secrets, s.ConfigMaps = fn.Secrets, fn.ConfigMaps
	s.OnceOnly = fn.OnceOnly && fn.Executor() == fissionv1.ExecutorPool
	s.revision = digest(s.contents)[:12]
	return s
}

func codeOf(in inputs, fileName string) codecache.Ref {
	deployment := &in.pkg.Spec.Deployment
	ref := codecache.Ref{
		Package: in.pkg.Name, UID: in.pkg.UID, Digest: deployment.Digest(),
		Layout: unzip.Layout{FileName: fileName, KeepZip: in.env.Spec.KeepArchive && in.pkg.BuiltFrom() == ""},
	}
	if deployment.URL != "" && deployment.Checksum.Sum == "" {
		ref.Nonce = in.fn.Spec.Package.PackageRef.ResourceVersion
	}
	return ref
}

func notFound(kind, name string) *lease.Error {
	detail := fmt.Sprintf("there is no %s %q in this namespace; create it", kind, name)
	return &lease.Error{Reason: kind + "NotFound", Detail: detail}
}

// validate returns what the function's owner must fix before the function can run, or nil.
func validate(in inputs) *lease.Error {
	problem := func(reason, format string, args ...any) *lease.Error {
		return &lease.Error{Reason: reason, Detail: fmt.Sprintf(format, args...)}
	}
	if err := in.fn.Validate(); err != nil {
		return problem("Invalid", "%v", err)
	}
	if in.settings.Awaited(in.fn) {
		return problem("SettingsNotFound", "the FunctionSettings that were made for it are missing; "+
			"restore them, or remove its annotation %s", tenonv1.PairAnnotation)
	}
	if in.settings != nil {
		if err := in.settings.Validate(); err != nil {
			return problem("Invalid", "its FunctionSettings are not valid: %v", err)
		}
	}
	switch {
	case in.fn.Spec.Executor() == fissionv1.ExecutorContainer:
		return nil
	case in.env == nil:
		return notFound("Environment", in.fn.Spec.Environment.Name)
	case in.pkg == nil:
		return notFound("Package", in.fn.Spec.Package.PackageRef.Name)
	}
	if err := in.env.Validate(); err != nil {
		return problem("Invalid", "the Environment %q is not valid: %v", in.env.Name, err)
	}
	if err := in.pkg.Validate(); err != nil {
		return problem("Invalid", "the Package %q is not valid: %v", in.pkg.Name, err)
	}
	switch state := in.pkg.BuildState(); {
	case state == fissionv1.BuildFailed && in.pkg.Spec.Deployment.Digest() == "":
		return problem("BuildFailed", "the Package %q did not build:\n%s", in.pkg.Name, in.pkg.Status.BuildLog)
	case state == fissionv1.BuildPending && in.buildEnv == nil:
		return notFound("Environment", in.pkg.Spec.Environment.Name)
	}
	return nil
}

func scalingOf(fn *fissionv1.FunctionSpec) scaling {
	idle := fn.IdleTime()
	if fn.Executor() != fissionv1.ExecutorPool {
		strategy := fn.InvokeStrategy.ExecutionStrategy
		return scaling{
			limit: deployLimit, target: deployTarget,
			min: strategy.MinScale, max: strategy.MaxScale, retain: strategy.MinScale, idle: idle,
		}
	}
	if fn.OnceOnly {
		return scaling{limit: 1, target: 1, max: math.MaxInt, idle: idle}
	}
	perInstance := min(cmp.Or(fn.RequestsPerPod, 1), math.MaxInt32)
	return scaling{
		limit: perInstance, target: perInstance,
		max: cmp.Or(fn.Concurrency, defaultConcurrency), retain: fn.RetainPods, idle: idle,
	}
}
