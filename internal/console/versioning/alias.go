package versioning

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/call/versions"
)

// The conditions of an alias, under Fission's names.
const (
	conditionResolved = "Resolved"
	conditionEnvDrift = "EnvDrift"
)

// maxAliasHistory is how many earlier versions an alias's status lists.
const maxAliasHistory = 10

// reportAliases writes the status of each of the function's aliases, if that has changed.
func (p *pass) reportAliases(ctx context.Context) error {
	environment := func(name string) *fissionv1.Environment { return p.cluster.Environments.Get(p.key.Namespace, name) }
	var errs []error
	for _, alias := range p.cached.Aliases {
		status := aliasStatus(p.cached, alias, environment)
		if equality.Semantic.DeepEqual(status, alias.Status) {
			continue
		}
		// The version may be on its way: it may have been applied with the alias, or the watch may be behind.
		unresolved := !meta.IsStatusConditionTrue(status.Conditions, conditionResolved)
		if unresolved && !p.hasWaited("alias "+alias.Name, fmt.Sprint(alias.Generation), kube.SettleTime) {
			continue
		}
		fields := map[string]any{"resolvedVersion": nil, "history": status.History, "conditions": status.Conditions}
		if status.ResolvedVersion != "" {
			fields["resolvedVersion"] = status.ResolvedVersion
		}
		errs = append(errs, p.cluster.ReportIfUnchanged(ctx, alias, fields, kube.Verdict{}))
	}
	return errors.Join(errs...)
}

// aliasStatus returns the status that an alias should have. The Function of o may be nil, and so may the result of
// environment.
//
// An alias whose spec matches no version keeps the one that it has resolved, for as long as that exists. So an alias
// by digest goes on serving while the version with its next digest is still being built.
func aliasStatus(
	o versions.Objects, alias *fissionv1.FunctionAlias, environment func(name string) *fissionv1.Environment,
) fissionv1.FunctionAliasStatus {
	status := *alias.Status.DeepCopy()
	set := func(kind string, is metav1.ConditionStatus, reason, format string, args ...any) {
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{
			Type: kind, Status: is, Reason: reason, Message: fmt.Sprintf(format, args...),
			ObservedGeneration: alias.Generation,
		})
	}
	var v, left *fissionv1.FunctionVersion
	if o.Function != nil && alias.Of(o.Function) {
		v, left = resolve(o, alias), o.Version(status.ResolvedVersion)
	}
	if v == nil {
		if left == nil {
			status.ResolvedVersion = ""
		}
		reason, what := versions.VersionNotFound, alias.Spec.Version
		if digest := alias.Spec.PackageDigest; digest != "" {
			reason, what = "DigestUnmatched", "with the digest "+digest
		}
		set(conditionResolved, metav1.ConditionFalse, reason,
			"The function %q has no version %s; publish it, or name another.", alias.Spec.FunctionName, what)
		meta.RemoveStatusCondition(&status.Conditions, conditionEnvDrift)
		return status
	}

	if status.ResolvedVersion != "" && status.ResolvedVersion != v.Name {
		target := fissionv1.AliasTarget{Version: status.ResolvedVersion, SwitchedAt: metav1.Now()}
		if left != nil {
			target.PackageDigest = left.Spec.PackageDigest
		}
		status.History = append(status.History, target)
		status.History = status.History[max(0, len(status.History)-maxAliasHistory):]
	}
	status.ResolvedVersion = v.Name
	message := "It has the version " + v.Name + "."
	if second := alias.Spec.SecondaryVersion; second != "" && o.Version(second) == nil {
		message += " That gets all calls, since there is no version " + second + "."
	}
	set(conditionResolved, metav1.ConditionTrue, "Resolved", "%s", message)

	switch env, then := environment(v.Spec.Snapshot.Environment.Name), v.Spec.EnvObservedGeneration; {
	case env == nil || then == 0:
		meta.RemoveStatusCondition(&status.Conditions, conditionEnvDrift)
	case env.Generation == then:
		set(conditionEnvDrift, metav1.ConditionFalse, "EnvCurrent",
			"The Environment %q is as it was when the version was made.", env.Name)
	default:
		set(conditionEnvDrift, metav1.ConditionTrue, "EnvGenerationDrift",
			"The Environment %q has changed since the version was made, from generation %d to %d. "+
				"The version runs in it as it is now.", env.Name, then, env.Generation)
	}
	return status
}
