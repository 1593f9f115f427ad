package migrate

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/store/unzip"
)

type validated interface {
	client.Object
	Validate() error
}

// validate runs Tenon's validator on an object, records each fault as a failure, and reports whether there was none.
func (inv *inventory) validate(kind string, obj validated) bool {
	err := obj.Validate()
	if err != nil {
		inv.markBrokenByEach("objects", kind+"/"+obj.GetName(), err.Error())
	}
	return err == nil
}

// markBrokenByEach records a failure of object for each line of faults.
func (inv *inventory) markBrokenByEach(check, object, faults string) {
	for fault := range strings.Lines(faults) {
		inv.markBroken(check, object, fault, "")
	}
}

func (m *migration) checkObjects(inv *inventory) {
	m.checkEnvironments(inv)
	for _, pkg := range inv.packages {
		if !inv.validate("Package", pkg) {
			continue
		}
		switch state := pkg.BuildState(); {
		case state == fissionv1.BuildFailed && pkg.Spec.Deployment.Digest() == "":
			inv.markBroken("objects", "Package/"+pkg.Name, "Its build has failed, so it has nothing to run.",
				"fission package rebuild -n "+inv.Name+" --name "+pkg.Name)
		case state == fissionv1.BuildPending || state == fissionv1.BuildRunning:
			inv.findings.add(note, "objects", "Package/"+pkg.Name,
				"Its build has not ended, so Tenon will build it.", "")
		}
	}
	for _, fn := range inv.functions {
		if inv.validate("Function", fn) {
			m.checkFunction(inv, fn)
		}
		for _, v := range inv.versions[fn.Name] {
			inv.validate("FunctionVersion", v)
		}
	}
	for _, t := range inv.timers {
		if inv.validate("TimeTrigger", t) {
			inv.checkTargets("TimeTrigger/"+t.Name, t.Spec.FunctionReference)
		}
	}
	for _, t := range inv.watches {
		if !inv.validate("KubernetesWatchTrigger", t) {
			continue
		}
		object := "KubernetesWatchTrigger/" + t.Name
		inv.checkTargets(object, t.Spec.FunctionReference)
		if len(t.Spec.LabelSelector) > 0 {
			inv.findings.add(warning, "objects", object,
				"Fission ignores its labelselector. Tenon honours that, so the function gets fewer events.", "")
		}
	}
	for _, c := range inv.canaries {
		if _, err := c.Interval(); err != nil && !c.Finished() {
			inv.markBroken("objects", "CanaryConfig/"+c.Name, err.Error(), "")
		}
	}
}

func (m *migration) checkEnvironments(inv *inventory) {
	var unlimited []string
	for _, env := range inv.environments {
		if !inv.validate("Environment", env) {
			continue
		}
		object := "Environment/" + env.Name
		if _, problem := m.tenon.pods.Template(env, nil, inv.plan.Instances); problem != nil {
			inv.markBrokenByEach("podspec", object, problem.Detail)
		} else if verdict := m.tenon.pods.Assess(env); verdict.Warn {
			for fault := range strings.Lines(verdict.Message) { // what is built already goes on running
				inv.findings.add(fails, "podspec", object, "It could build nothing: "+fault, "")
			}
		}
		if container, _ := env.Container(); container.Memory == 0 {
			unlimited = append(unlimited, env.Name)
		}
	}
	if limit := m.tenon.memory; len(unlimited) > 0 {
		if inv.plan.Instances.LimitMemory > 0 {
			limit = fmt.Sprintf("%dMi", inv.plan.Instances.LimitMemory>>20)
		}
		inv.findings.add(note, "plan", "",
			fmt.Sprintf("Tenon limits an instance to %s where its environment sets no memory limit, as in: %s.",
				limit, strings.Join(unlimited, ", ")), "")
	}
}

func (m *migration) checkFunction(inv *inventory, fn *fissionv1.Function) {
	object := "Function/" + fn.Name
	var env *fissionv1.Environment
	if fn.Spec.Executor() != fissionv1.ExecutorContainer {
		needs := []string{"Environment/" + fn.Spec.Environment.Name}
		if v := inv.objectsOf(fn).Published(); v == nil || v.Spec.Code == nil {
			needs = append(needs, "Package/"+fn.Spec.Package.PackageRef.Name)
		}
		for _, needed := range needs {
			if !inv.has[needed] {
				inv.markBroken("objects", object, "There is no "+needed+" in its namespace.", "")
			}
		}
		if !inv.works(fn) {
			return
		}
		named := func(env *fissionv1.Environment) bool { return env.Name == fn.Spec.Environment.Name }
		env = inv.environments[slices.IndexFunc(inv.environments, named)]
	}
	if _, problem := m.tenon.pods.Template(env, fn, inv.plan.Instances); problem != nil {
		inv.markBrokenByEach("podspec", object, problem.Detail)
	}
	if longest := inv.plan.Calls.LongestTimeout; longest > 0 && fn.Spec.CallTimeout() > longest {
		inv.findings.add(warning, "plan", object,
			fmt.Sprintf("Its plan cuts its timeout from %s to %s.", fn.Spec.CallTimeout(), longest),
			inv.planFix("calls"))
	}
	scale := fn.Spec.InvokeStrategy.ExecutionStrategy
	if fn.Spec.Executor() != fissionv1.ExecutorPool && scale.MinScale < scale.MaxScale {
		inv.findings.add(note, "objects", object,
			"It will scale on the calls in flight, and not on CPU or other metrics.", "")
	}
}

// checkTargets reports whether a trigger's functions all exist.
func (inv *inventory) checkTargets(object string, ref fissionv1.FunctionReference) bool {
	for _, name := range slices.Sorted(maps.Keys(ref.Weights())) {
		if !inv.has["Function/"+name] {
			inv.findings.add(warning, "objects", object,
				fmt.Sprintf("There is no Function %q in its namespace, so it does nothing now either.", name), "")
			return false
		}
	}
	return true
}

func (m *migration) checkLiteral(inv *inventory, pkg *fissionv1.Package, literal []byte) {
	content := io.NewSectionReader(bytes.NewReader(literal), 0, int64(len(literal)))
	if err := unzip.LimitsOf(inv.plan.Archives).Check(content); err != nil {
		inv.markBroken("plan", "Package/"+pkg.Name, err.Error(), inv.planFix("archives"))
	}
	if !bytes.HasPrefix(literal, []byte("PK\x03\x04")) {
		m.checkAddresses(inv, "Package/"+pkg.Name, "Its code", string(literal), false)
	}
}
