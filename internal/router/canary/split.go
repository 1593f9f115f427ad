package canary

import (
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/call/versions"
)

// specAnnotation is on the objects that `fission spec apply` keeps.
const specAnnotation = "fission-uid"

// split is the object that shares calls between a canary's old and new: a weighted trigger, or an alias.
type split interface {
	object() client.Object
	// subject names the calls that the new one is judged by.
	subject() Subject
	weights() weights
	// with returns a copy of the object that has the weights. final is set for the canary's last write.
	with(to weights, final bool) client.Object
	// needsCalls reports whether the canary may succeed only after calls to the new one have been judged.
	needsCalls() bool
}

// triggerSplit shares a trigger's calls between two functions.
type triggerSplit struct {
	trigger *fissionv1.HTTPTrigger
	spec    *fissionv1.CanaryConfigSpec
}

func (s triggerSplit) object() client.Object { return s.trigger }

func (s triggerSplit) subject() Subject {
	return Subject{Namespace: s.trigger.Namespace, Trigger: s.trigger.Name, Function: s.spec.NewFunction}
}

func (s triggerSplit) weights() weights {
	all := s.trigger.Spec.FunctionReference.FunctionWeights
	return weights{older: all[s.spec.OldFunction], newer: all[s.spec.NewFunction]}
}

func (s triggerSplit) with(to weights, _ bool) client.Object {
	trigger := s.trigger.DeepCopy()
	all := trigger.Spec.FunctionReference.FunctionWeights
	all[s.spec.OldFunction] = to.older
	all[s.spec.NewFunction] = to.newer
	return trigger
}

func (triggerSplit) needsCalls() bool { return false }

// aliasSplit shares an alias's calls between two versions. The old one stays the alias's version until the canary has
// succeeded, so the alias's history gains one entry for a success, and none for a failure.
type aliasSplit struct {
	alias *fissionv1.FunctionAlias
	spec  *fissionv1.CanaryConfigSpec
}

func (s aliasSplit) object() client.Object { return s.alias }

func (s aliasSplit) subject() Subject {
	return Subject{
		Namespace: s.alias.Namespace, Function: s.alias.Spec.FunctionName,
		Stage: tenonv1.StageName(s.alias), Version: s.spec.NewFunction,
	}
}

func (s aliasSplit) weights() weights {
	switch {
	case s.switched():
		return promoted
	case s.alias.Spec.SecondaryVersion != s.spec.NewFunction:
		return rolledBack
	}
	older := int64(s.alias.PrimaryWeight())
	return weights{older: older, newer: fissionv1.FullWeight - older}
}

func (s aliasSplit) with(to weights, final bool) client.Object {
	alias := s.alias.DeepCopy()
	alias.Spec = fissionv1.FunctionAliasSpec{FunctionName: alias.Spec.FunctionName, Version: s.spec.OldFunction}
	switch {
	case !final:
		alias.Spec.Weight = new(int(to.older))
		alias.Spec.SecondaryVersion = s.spec.NewFunction
	case to == promoted:
		alias.Spec.Version = s.spec.NewFunction
	}
	return alias
}

func (s aliasSplit) needsCalls() bool { return !s.switched() }

// switched reports whether the alias is as the last write of a successful canary leaves it.
func (s aliasSplit) switched() bool {
	return s.alias.Spec.Version == s.spec.NewFunction && s.alias.Spec.SecondaryVersion == ""
}

// refusal returns why the canary must not write to the alias, or the zero verdict.
func (s aliasSplit) refusal() kube.Verdict {
	name := s.alias.Name
	_, applied := s.alias.Annotations[specAnnotation]
	switch {
	case s.alias.Spec.PackageDigest != "":
		return problemf("AliasPinned",
			"The FunctionAlias %q follows a packageDigest. Give it a version, and start the canary again.", name)
	case applied:
		return problemf("AliasManaged",
			"The next `fission spec apply` would set the FunctionAlias %q back. Remove its annotation %s, "+
				"and start the canary again.", name, specAnnotation)
	case s.alias.Spec.Version != s.spec.OldFunction && !s.switched():
		return problemf("AliasMoved", "The FunctionAlias %q points at %.80q, and spec.oldfunction is %.80q.",
			name, s.alias.Spec.Version, s.spec.OldFunction)
	}
	return kube.Verdict{}
}

// splitOf returns the object whose weights a canary moves. If there is none, it returns nil and why.
func (c *Controller) splitOf(canary *fissionv1.CanaryConfig) (split, kube.Verdict) {
	spec := &canary.Spec
	trigger := c.opts.Cluster.HTTPTriggers.Get(canary.Namespace, spec.Trigger)
	if trigger == nil {
		return nil, problemf("TriggerNotFound",
			"There is no HTTPTrigger %.80q in this namespace; create it.", spec.Trigger)
	}
	ref := &trigger.Spec.FunctionReference
	_, hasOlder := ref.FunctionWeights[spec.OldFunction]
	_, hasNewer := ref.FunctionWeights[spec.NewFunction]
	if ref.Type == fissionv1.ReferenceByWeights && hasOlder && hasNewer {
		return triggerSplit{trigger, spec}, kube.Verdict{}
	}
	if ref.Type == fissionv1.ReferenceByName && ref.Version == "" {
		alias := aliasOf(c.functions.Get(canary.Namespace, ref.Name), ref.Alias, spec)
		if alias != nil {
			return aliasSplit{alias, spec}, kube.Verdict{}
		}
	}
	if ref.Alias != "" {
		return nil, problemf(versions.AliasNotFound,
			"There is no function %.80q with a FunctionAlias %.80q; create it.", ref.Name, ref.Alias)
	}
	return nil, problemf("TriggerNotWeighted",
		"The HTTPTrigger %q must have functionref.alias, or the type function-weights "+
			"and a weight for both %.80q and %.80q.", spec.Trigger, spec.OldFunction, spec.NewFunction)
}

// aliasOf returns the function's alias of that name. For a blank name it returns the alias of production's roll-out,
// if that is about the canary's old version. It returns nil if there is none.
func aliasOf(objects versions.Objects, name string, spec *fissionv1.CanaryConfigSpec) *fissionv1.FunctionAlias {
	switch {
	case objects.Function == nil:
		return nil
	case name != "":
		return objects.Alias(name)
	case objects.Function.Annotations[tenonv1.VersionAnnotation] != spec.OldFunction:
		return nil
	}
	return objects.Rollout()
}

// missing returns which of the canary's two functions or versions does not exist, or the zero verdict.
func (r *rollout) missing() kube.Verdict {
	namespace := r.key.Namespace
	alias, ofAlias := r.split.object().(*fissionv1.FunctionAlias)
	for _, name := range []string{r.canary.Spec.NewFunction, r.canary.Spec.OldFunction} {
		if !ofAlias {
			if r.opts.Cluster.Functions.Get(namespace, name) == nil {
				return problemf("FunctionNotFound", "There is no Function %.80q in this namespace; create it.", name)
			}
			continue
		}
		objects := r.functions.Get(namespace, alias.Spec.FunctionName)
		if objects.Function == nil || objects.Version(name) == nil {
			return problemf(versions.VersionNotFound,
				"The function %q has no FunctionVersion %.80q; publish it.", alias.Spec.FunctionName, name)
		}
	}
	return kube.Verdict{}
}
