package executor

import (
	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// inputs are the cached objects that a function is made of. Any but written and plan may be nil. The caches replace an
// object when it changes, so equal inputs mean that nothing has changed.
type inputs struct {
	// written is the Function as it is written.
	written *fissionv1.Function
	// version is the one that the instances run, and lastPublished the one that the Function's annotation names.
	version, lastPublished *fissionv1.FunctionVersion
	env                    *fissionv1.Environment
	// pkg is nil for a version that holds its code.
	pkg *fissionv1.Package
	// buildEnv is the Package's environment.
	buildEnv *fissionv1.Environment
	settings *tenonv1.FunctionSettings
	plan     *plan.Plan
	pointers pointers
	// standby is whether the tenant may use standby instances.
	standby bool
	// capped is set while the tenant is over a monthly cap.
	capped bool
}

// inputsLocked returns the inputs of a key that the objects have, without its pointers, and its pool, which may be nil.
func (t *tenantState) inputsLocked(o versions.Objects, key versions.Key) (inputs, *pool) {
	in := inputs{
		written: o.Function, version: o.Version(key.Version), lastPublished: o.LastPublished(), settings: o.Settings,
		plan: t.plan, standby: t.standby, capped: t.policy.Load().tenant.Capped != "",
	}
	if key.Version == "" {
		// Only a router that lags, or knows no versions, asks for a published Function by its bare name. It must get
		// the version's code with the version's settings, whatever the Package holds just now.
		in.version = o.Published()
	}
	fn := &in.written.Spec
	if in.version != nil {
		fn = &in.version.Spec.Snapshot
	}
	if fn.Executor() == fissionv1.ExecutorContainer {
		return in, nil
	}
	p := t.pools[fn.Environment.Name]
	if p != nil {
		in.env = p.env // not the cache's, which may be newer, so that the function and its pool agree
	}
	if in.versionCode() == nil {
		in.pkg = t.opts.Cluster.Packages.Get(t.name, fn.Package.PackageRef.Name)
	}
	if in.pkg != nil {
		in.buildEnv = t.opts.Cluster.Environments.Get(t.name, in.pkg.Spec.Environment.Name)
	}
	return in, p
}

// function returns the Function with the spec that the instances run.
func (in *inputs) function() *fissionv1.Function {
	if in.version == nil {
		return in.written
	}
	return versions.FunctionOf(in.written, in.version)
}

// versionCode returns the code that the version holds. It is nil if the code is a Package's.
func (in *inputs) versionCode() *fissionv1.VersionCode {
	if in.version == nil {
		return nil
	}
	return in.version.Spec.Code
}

// hasCode is false for a container function, and while the Package is missing.
func (in *inputs) hasCode() bool { return in.pkg != nil || (in.versionCode() != nil && in.env != nil) }

// settingsOf returns the variables and the memory of the key's instances.
func (in *inputs) settingsOf(key versions.Key) fissionv1.VersionSettings {
	o := versions.Objects{Function: in.written, Settings: in.settings.For(in.pkg)}
	for _, v := range []*fissionv1.FunctionVersion{in.version, in.lastPublished} {
		if v != nil {
			o.Versions = append(o.Versions, v)
		}
	}
	return o.SettingsOf(key)
}

// lacksPublishedSettings reports whether the instances need the settings of a published version that is missing.
func (in *inputs) lacksPublishedSettings() bool {
	hasOwn := in.version != nil && in.version.Spec.Settings != nil
	return !hasOwn && in.lastPublished == nil && in.written.Annotations[tenonv1.VersionAnnotation] != ""
}

// lacksStage reports whether the key names a stage whose variables are missing.
func (in *inputs) lacksStage(key versions.Key) bool {
	return key.Alias != "" && len(in.settings.StageOf(in.written, key.Alias).Variables) == 0
}
