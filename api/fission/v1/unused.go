package v1

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
)

// The Unused methods name the fields that are set but have no effect on any backend, each
// with the reason. They ignore the values that Fission's CLI writes by default.

// These are the values that Fission's CLI writes by default.
const (
	usualConcurrency = 500
	usualPoolsize    = 3
	// UsualGracePeriod is in seconds.
	UsualGracePeriod = 360
)

// Unused gathers fields that have no effect.
// +kubebuilder:object:generate=false
type Unused []string

// Add records those fields of isSet that are true, with the reason why they have no effect.
func (u *Unused) Add(why string, isSet map[string]bool) {
	u.AddAll(why, slices.DeleteFunc(slices.Sorted(maps.Keys(isSet)), func(field string) bool { return !isSet[field] }))
}

// AddAll records the fields, if there are any, with the reason why they have no effect.
func (u *Unused) AddAll(why string, fields []string) {
	if len(fields) > 0 {
		*u = append(*u, fmt.Sprintf("%s (%s)", strings.Join(fields, ", "), why))
	}
}

// Unused returns the fields of f that have no effect. f must be valid.
func (f *Function) Unused() (u Unused) {
	s := &f.Spec
	strategy := &f.Spec.InvokeStrategy.ExecutionStrategy
	autoscaling := map[string]bool{
		"TargetCPUPercent": strategy.TargetCPUPercent > 0,
		"hpaMetrics":       len(strategy.HPAMetrics) > 0,
		"hpaBehavior":      isSet(strategy.HPABehavior),
	}
	sharing := map[string]bool{
		"spec.concurrency":    s.Concurrency != 0 && s.Concurrency != usualConcurrency,
		"spec.requestsPerPod": s.RequestsPerPod > 1, "spec.retainPods": s.RetainPods > 0,
	}
	if s.Executor() == ExecutorPool {
		autoscaling["MinScale"], autoscaling["MaxScale"] = strategy.MinScale > 0, strategy.MaxScale > 0
		u.Add("poolmgr does not scale by them; use newdeploy", autoscaling)
		u.AddAll("under poolmgr the environment's apply", Amounts("spec.resources", s.Resources))
		if s.OnceOnly {
			u.Add("onceOnly gives each call an instance", sharing)
		}
	} else {
		if strategy.MinScale < strategy.MaxScale {
			u.Add("instances follow the calls in flight", autoscaling)
		}
		sharing["spec.onceOnly"] = s.OnceOnly
		u.Add("only for poolmgr", sharing)
	}
	if s.Executor() == ExecutorContainer {
		u.Add("a container brings its own code", map[string]bool{
			"spec.environment": s.Environment.Name != "",
			"spec.package":     s.Package.PackageRef.Name != "" || s.Package.FunctionName != "",
		})
	} else {
		u.Add("only for the container executor; use the environment's",
			map[string]bool{"spec.podspec": isSet(s.PodSpec)})
	}
	return u
}

// Unused returns the fields of e that have no effect. e must be valid.
func (e *Environment) Unused() (u Unused) {
	s := &e.Spec
	u.Add("an instance runs one function; the pool has 1", map[string]bool{
		"spec.allowedFunctionsPerContainer": s.AllowedFunctionsPerContainer == "infinite",
	})
	u.Add("below version 3 the pool has 3", map[string]bool{
		"spec.poolsize": s.Version < 3 && s.Poolsize != 0 && s.Poolsize != usualPoolsize,
	})
	u.Add("the tenant's plan decides what functions reach", map[string]bool{
		"spec.allowAccessToExternalNetwork": s.AllowAccessToExternalNetwork,
	})
	return u
}

// Unused returns the fields of p that have no effect. p must be valid.
func (p *Package) Unused() (u Unused) {
	u.Add("there is no source to build", map[string]bool{
		"spec.buildcmd": p.Spec.BuildCommand != "" && p.Spec.Source.Digest() == "",
	})
	for _, a := range []struct {
		path string
		*Archive
	}{{"spec.source", &p.Spec.Source}, {"spec.deployment", &p.Spec.Deployment}} {
		if a.inline() {
			u.Add("the literal is used as it is", map[string]bool{
				a.path + ".url":      a.URL != "",
				a.path + ".checksum": a.Checksum.Sum != "" && !strings.EqualFold(a.Checksum.Sum, a.Digest()),
			})
		}
	}
	return u
}

// isSet reports whether an object has a field that is not empty.
func isSet(raw *runtime.RawExtension) (set bool) {
	if raw != nil {
		// This cannot fail, because the schema admits only an object or null.
		_ = eachField("", raw.Raw, func(string, []byte) error {
			set = true
			return nil
		})
	}
	return set
}

// Amounts returns the path of each amount that is set in core resource requirements. An amount of 0 counts as unset.
func Amounts(path string, resources *runtime.RawExtension) (paths []string) {
	if resources == nil {
		return nil
	}
	_ = eachField(path, resources.Raw, func(group string, value []byte) error {
		var amounts rawFields
		if json.Unmarshal(value, &amounts) != nil {
			paths = append(paths, path+"."+group)
		}
		for _, name := range slices.Sorted(maps.Keys(amounts)) {
			if q, ok := ParseQuantity(amounts[name]); !ok || !q.IsZero() {
				paths = append(paths, path+"."+group+"."+name)
			}
		}
		return nil
	})
	return paths
}

// AmountsButMemory is Amounts without limits.memory.
func AmountsButMemory(path string, resources *runtime.RawExtension) []string {
	return slices.DeleteFunc(Amounts(path, resources), func(amount string) bool {
		return amount == path+".limits.memory"
	})
}
