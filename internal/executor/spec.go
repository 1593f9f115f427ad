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
	// Under newdeploy an instance is added for each deployTarget calls in flight,
	// and one instance takes at most deployLimit.
	deployTarget = 20
	deployLimit  = 400
)

// inputs are the cached objects that a function is made of. Any but fn and plan may be nil.
type inputs struct {
	fn  *fissionv1.Function
	env *fissionv1.Environment
	pkg *fissionv1.Package
	// buildEnv is the package's environment.
	buildEnv *fissionv1.Environment
	settings *tenonv1.FunctionSettings
	plan     *plan.Plan
	// standby is whether the tenant may use standby instances.
	standby bool
}

// spec is what the inputs add up to. It never changes once made.
type spec struct {
	inputs
	madeAt time.Time
	// blocked is why the function cannot run until its owner acts.
	blocked *lease.Error
	// building makes calls wait.
	building bool
	// settling does too, while an object that is missing may be on its way.
	settling bool
	// revision names the contents. Instances of one revision are alike.
	revision string
	// caps says what the plan overrules.
	caps        string
	callTimeout time.Duration
	contents
	scaling
}

type contents struct {
	Template            Template
	Code                codecache.Ref
	Entrypoint          string
	Secrets, ConfigMaps []fissionv1.Reference
	Container           fissionv1.Container
	OnceOnly            bool
}

type scaling struct {
	// limit is the most calls in one instance; target is how many make another start.
	limit, target int
	// min instances are started unasked; retain are spared once idle.
	min, max, retain int
	idle             time.Duration
	// longestIdle ends min and retain, unless it is 0.
	longestIdle time.Duration
}

func (e *Executor) resolve(in inputs) *spec {
	s := &spec{inputs: in, madeAt: time.Now(), scaling: scalingOf(&in.fn.Spec), caps: capsOn(&in.fn.Spec, in.plan)}
	s.longestIdle = in.plan.Instances.LongestIdle
	s.idle, s.callTimeout = plan.Cap(s.idle, s.longestIdle), plan.Cap(in.fn.Spec.CallTimeout(), in.plan.Calls.LongestTimeout)
	in.settings = in.settings.For(in.pkg) // s keeps the cached object, by which a change is noticed
	if s.blocked = check(in); s.blocked != nil {
		return s
	}
	env, settled := withSettings(in)
	if s.Template, s.blocked = e.template(env, settled, in.plan); s.blocked != nil {
		return s
	}
	fn := &in.fn.Spec
	if in.pkg != nil {
		if state := in.pkg.BuildState(); state == fissionv1.BuildPending || state == fissionv1.BuildRunning {
			s.building = true
			return s
		}
		s.Container, _ = in.env.Container() // check has validated it
		s.Code, s.Entrypoint = codeOf(in, s.Template.FileName), fn.Package.FunctionName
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

func check(in inputs) *lease.Error {
	problem := func(reason, format string, args ...any) *lease.Error {
		return &lease.Error{Reason: reason, Detail: fmt.Sprintf(format, args...)}
	}
	const noEnvironment = "there is no Environment %q in this namespace; create it"
	if err := in.fn.Validate(); err != nil {
		return problem("Invalid", "%v", err)
	}
	if in.settings.Awaited(in.fn) {
		return problem("SettingsNotFound", "the FunctionSettings that were made for it are missing; restore them, or remove its annotation %s", tenonv1.PairAnnotation)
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
		return problem("EnvironmentNotFound", noEnvironment, in.fn.Spec.Environment.Name)
	case in.pkg == nil:
		return problem("PackageNotFound", "there is no Package %q in this namespace; create it", in.fn.Spec.Package.PackageRef.Name)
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
		return problem("EnvironmentNotFound", noEnvironment, in.pkg.Spec.Environment.Name)
	}
	return nil
}

func scalingOf(fn *fissionv1.FunctionSpec) scaling {
	idle := fn.IdleTime()
	if fn.Executor() != fissionv1.ExecutorPool {
		strategy := fn.InvokeStrategy.ExecutionStrategy
		return scaling{limit: deployLimit, target: deployTarget, min: strategy.MinScale, max: strategy.MaxScale, retain: strategy.MinScale, idle: idle}
	}
	if fn.OnceOnly {
		return scaling{limit: 1, target: 1, max: math.MaxInt, idle: idle}
	}
	perInstance := min(cmp.Or(fn.RequestsPerPod, 1), math.MaxInt32)
	return scaling{limit: perInstance, target: perInstance, max: cmp.Or(fn.Concurrency, defaultConcurrency), retain: fn.RetainPods, idle: idle}
}
