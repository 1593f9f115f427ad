package executor

import (
	"cmp"
	"math"
	"time"

	"github.com/tenon-faas/tenon/internal/call/lease"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/call/versions"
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

// spec is what the executor works out from a function's inputs. It never changes once the function has it.
type spec struct {
	inputs
	// fn is the Function, with the spec of the version if the instances run one.
	fn     *fissionv1.Function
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
	// Key is set if the instances run a version, so that no other key adopts them.
	Key string `json:",omitempty"`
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

// resolve works out the spec of a key's function.
func (e *Executor) resolve(key versions.Key, in inputs) *spec {
	s := &spec{inputs: in, fn: in.function(), madeAt: time.Now()}
	fn := &s.fn.Spec
	s.scaling = scalingOf(fn)
	s.caps = describeCaps(fn, in.plan)
	s.longestIdle = in.plan.Instances.LongestIdle
	s.idle = plan.Cap(s.idle, s.longestIdle)
	if in.pointers.count == 0 {
		s.min, s.retain = 0, 0
	}
	if in.capped { // the routers refuse new calls, so an instance stays only for those that they have admitted
		s.min, s.retain, s.idle = 0, 0, 0
	}
	s.callTimeout = plan.Cap(fn.CallTimeout(), in.plan.Calls.LongestTimeout)
	settings := in.settingsOf(key)
	s.blocked = s.validate(key, settings)
	if s.blocked != nil {
		return s
	}
	mergedEnv, mergedFn := withSettings(in.env, s.fn, settings)
	s.Template, s.blocked = e.template(mergedEnv, mergedFn, in.plan)
	if s.blocked != nil {
		return s
	}
	if in.pkg != nil {
		state := in.pkg.BuildState()
		s.building = state == fissionv1.BuildPending || state == fissionv1.BuildRunning
	}
	if s.building {
		return s
	}
	if in.hasCode() {
		s.Container, _ = in.env.Container() // validate has checked that this succeeds
		s.Code = s.codeRef()
		s.Entrypoint = fn.Package.FunctionName
	}
	s.Container.Env = append(s.Container.Env, variablesOf(settings)...)
	s.Secrets, s.ConfigMaps = fn.Secrets, fn.ConfigMaps
	s.OnceOnly = fn.OnceOnly && fn.Executor() == fissionv1.ExecutorPool
	if in.version != nil {
		s.Key = key.String()
	}
	s.revision = digest(s.contents)[:12]
	return s
}

func (s *spec) codeRef() codecache.Ref {
	layout := func(built bool) unzip.Layout {
		return unzip.Layout{FileName: s.Template.FileName, KeepZip: s.env.Spec.KeepArchive && !built}
	}
	if code := s.versionCode(); code != nil {
		return codecache.VersionRef(s.version, layout(code.Built()))
	}
	deployment := &s.pkg.Spec.Deployment
	ref := codecache.Ref{
		Package: s.pkg.Name, UID: s.pkg.UID, Digest: deployment.Digest(), Layout: layout(s.pkg.BuiltFrom() != ""),
	}
	if deployment.URL != "" && deployment.Checksum.Sum == "" {
		ref.Nonce = s.fn.Spec.Package.PackageRef.ResourceVersion
	}
	return ref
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
