package versions

import (
	"cmp"
	"slices"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
)

// Objects are one function's objects, from a cache or from the API server.
type Objects struct {
	Function *fissionv1.Function
	// Settings may be nil.
	Settings *tenonv1.FunctionSettings
	// Versions and Aliases are those that name the function, in any order.
	Versions []*fissionv1.FunctionVersion
	Aliases  []*fissionv1.FunctionAlias
}

// Version returns the function's version of that name, or nil.
func (o Objects) Version(name string) *fissionv1.FunctionVersion {
	for _, v := range o.Versions {
		if v.Name == name && v.Of(o.Function) {
			return v
		}
	}
	return nil
}

// Alias returns the function's alias of that name, or nil.
func (o Objects) Alias(name string) *fissionv1.FunctionAlias {
	for _, alias := range o.Aliases {
		if alias.Name == name && alias.Of(o.Function) {
			return alias
		}
	}
	return nil
}

// LastPublished returns the version that the Function's annotation names, or nil.
func (o Objects) LastPublished() *fissionv1.FunctionVersion {
	return o.Version(o.Function.Annotations[tenonv1.VersionAnnotation])
}

// Published returns the version that production runs. It returns nil if the Function runs as it is written: either it
// has never been published, or its spec or its FunctionSettings have been edited since.
func (o Objects) Published() *fissionv1.FunctionVersion {
	v := o.LastPublished()
	if v == nil || !v.Spec.Snapshot.SameVersion(&o.Function.Spec) {
		return nil
	}
	if s := o.Settings; s != nil && (len(s.Spec.Variables) > 0 || s.Spec.Memory != "") {
		return nil
	}
	return v
}

// Rollout returns the alias that decides production's calls during a roll-out, or nil.
func (o Objects) Rollout() *fissionv1.FunctionAlias {
	alias := o.Alias(tenonv1.AliasName(o.Function.Name, tenonv1.Production))
	published := o.Published()
	if alias == nil || published == nil || alias.Annotations[tenonv1.ReplacesAnnotation] != published.Name {
		return nil
	}
	return alias
}

// Has reports whether the key's Function and version exist.
func (o Objects) Has(key Key) bool {
	return o.Function != nil && (key.Version == "" || o.Version(key.Version) != nil)
}

// KeyOf returns the key of a version's instances in a stage. alias is blank for production and for a preview.
func (o Objects) KeyOf(version, alias string) Key {
	key := Key{Function: o.Function.Name, Version: version}
	if len(o.Settings.StageOf(o.Function, alias).Variables) > 0 {
		key.Alias = alias
	}
	return key
}

// SettingsOf returns the variables and the memory of a key's instances. The result shares memory with the objects.
//
// A Function as it is written has those of its last published version, and over them those of its FunctionSettings.
func (o Objects) SettingsOf(key Key) fissionv1.VersionSettings {
	settings := o.settingsAsWritten()
	if v := o.Version(key.Version); v != nil && v.Spec.Settings != nil {
		settings = *v.Spec.Settings
	}
	settings.Variables = overlay(settings.Variables, o.Settings.StageOf(o.Function, key.Alias).Variables)
	return settings
}

func (o Objects) settingsAsWritten() (settings fissionv1.VersionSettings) {
	if v := o.LastPublished(); v != nil && v.Spec.Settings != nil {
		settings = *v.Spec.Settings
	}
	if o.Settings != nil {
		settings.Variables = overlay(settings.Variables, o.Settings.Spec.Variables)
		settings.Memory = cmp.Or(o.Settings.Spec.Memory, settings.Memory)
	}
	return settings
}

// overlay returns the variables of base that top does not name, and then those of top.
func overlay(base, top []fissionv1.Variable) []fissionv1.Variable {
	if len(top) == 0 {
		return base
	}
	kept := slices.DeleteFunc(slices.Clone(base), func(v fissionv1.Variable) bool {
		return slices.ContainsFunc(top, func(over fissionv1.Variable) bool { return over.Name == v.Name })
	})
	return append(kept, top...)
}

// FunctionOf returns the Function with the spec of one of its versions. The result shares memory with both.
func FunctionOf(fn *fissionv1.Function, v *fissionv1.FunctionVersion) *fissionv1.Function {
	as := *fn
	as.Spec = v.Spec.Snapshot.WithUnversionedOf(&fn.Spec)
	return &as
}
