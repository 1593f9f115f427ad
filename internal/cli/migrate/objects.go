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
func (s *inventory) validate(kind string, obj validated) bool {
	err := obj.Validate()
	if err != nil {
		s.markBrokenByEach("objects", kind+"/"+obj.GetName(), err.Error())
	}
	return err == nil
}

// markBrokenByEach records a failure of object for each line of faults.
func (s *inventory) markBrokenByEach(check, object, faults string) {
	for fault := range strings.Lines(faults) {
		s.markBroken(check, object, fault, "")
	}
}

func (m *migration) checkObjects(s *inventory) {
	m.checkEnvironments(s)
	for _, pkg := range s.packages {
		if !s.validate("Package", pkg) {
			continue
		}
		switch state := pkg.BuildState(); {
		case state == fissionv1.BuildFailed && pkg.Spec.Deployment.Digest() == "":
			s.markBroken("objects", "Package/"+pkg.Name, "Its build has failed, so it has nothing to run.",
				"fission package rebuild -n "+s.Name+" --name "+pkg.Name)
		case state == fissionv1.BuildPending || state == fissionv1.BuildRunning:
			s.findings.add(note, "objects", "Package/"+pkg.Name, "Its build has not ended, so Tenon will build it.", "")
		}
	}
	for _, fn := range s.functions {
		if s.validate("Function", fn) {
			m.checkFunction(s, fn)
		}
	}
	for _, t := range s.timers {
		if s.validate("TimeTrigger", t) {
			s.checkTargets("TimeTrigger/"+t.Name, t.Spec.FunctionReference)
		}
	}
	for _, t := range s.watches {
		if !s.validate("KubernetesWatchTrigger", t) {
			continue
		}
		object := "KubernetesWatchTrigger/" + t.Name
		s.checkTargets(object, t.Spec.FunctionReference)
		if len(t.Spec.LabelSelector) > 0 {
			s.findings.add(warning, "objects", object,
				"Fission ignores its labelselector. Tenon honours that, so the function gets fewer events.", "")
		}
	}
	for _, c := range s.canaries {
		if _, err := c.Interval(); err != nil && !c.Finished() {
			s.markBroken("objects", "CanaryConfig/"+c.Name, err.Error(), "")
		}
	}
}

func (m *migration) checkEnvironments(s *inventory) {
	var unlimited []string
	for _, env := range s.environments {
		if !s.validate("Environment", env) {
			continue
		}
		object := "Environment/" + env.Name
		if _, problem := m.tenon.pods.Template(env, nil, s.plan.Instances); problem != nil {
			s.markBrokenByEach("podspec", object, problem.Detail)
		} else if verdict := m.tenon.pods.Assess(env); verdict.Warn {
			for fault := range strings.Lines(verdict.Message) { // what is built already goes on running
				s.findings.add(fails, "podspec", object, "It could build nothing: "+fault, "")
			}
		}
		if container, _ := env.Container(); container.Memory == 0 {
			unlimited = append(unlimited, env.Name)
		}
	}
	if limit := m.tenon.memory; len(unlimited) > 0 {
		if s.plan.Instances.LimitMemory > 0 {
			limit = fmt.Sprintf("%dMi", s.plan.Instances.LimitMemory>>20)
		}
		s.findings.add(note, "plan", "",
			fmt.Sprintf("Tenon limits an instance to %s where its environment sets no memory limit, as in: %s.",
				limit, strings.Join(unlimited, ", ")), "")
	}
}

func (m *migration) checkFunction(s *inventory, fn *fissionv1.Function) {
	object := "Function/" + fn.Name
	var env *fissionv1.Environment
	if fn.Spec.Executor() != fissionv1.ExecutorContainer {
		needs := []string{"Environment/" + fn.Spec.Environment.Name, "Package/" + fn.Spec.Package.PackageRef.Name}
		for _, needed := range needs {
			if !s.has[needed] {
				s.markBroken("objects", object, "There is no "+needed+" in its namespace.", "")
			}
		}
		if !s.works(fn) {
			return
		}
		named := func(env *fissionv1.Environment) bool { return env.Name == fn.Spec.Environment.Name }
		env = s.environments[slices.IndexFunc(s.environments, named)]
	}
	if _, problem := m.tenon.pods.Template(env, fn, s.plan.Instances); problem != nil {
		s.markBrokenByEach("podspec", object, problem.Detail)
	}
	if longest := s.plan.Calls.LongestTimeout; longest > 0 && fn.Spec.CallTimeout() > longest {
		s.findings.add(warning, "plan", object,
			fmt.Sprintf("Its plan cuts its timeout from %s to %s.", fn.Spec.CallTimeout(), longest), s.planFix("calls"))
	}
	scale := fn.Spec.InvokeStrategy.ExecutionStrategy
	if fn.Spec.Executor() != fissionv1.ExecutorPool && scale.MinScale < scale.MaxScale {
		s.findings.add(note, "objects", object,
			"It will scale on the calls in flight, and not on CPU or other metrics.", "")
	}
}

// checkTargets reports whether a trigger's functions all exist.
func (s *inventory) checkTargets(object string, ref fissionv1.FunctionReference) bool {
	for _, name := range slices.Sorted(maps.Keys(ref.Weights())) {
		if !s.has["Function/"+name] {
			s.findings.add(warning, "objects", object,
				fmt.Sprintf("There is no Function %q in its namespace, so it does nothing now either.", name), "")
			return false
		}
	}
	return true
}

func (m *migration) checkLiteral(s *inventory, pkg *fissionv1.Package, literal []byte) {
	content := io.NewSectionReader(bytes.NewReader(literal), 0, int64(len(literal)))
	if err := unzip.LimitsOf(s.plan.Archives).Check(content); err != nil {
		s.markBroken("plan", "Package/"+pkg.Name, err.Error(), s.planFix("archives"))
	}
	if !bytes.HasPrefix(literal, []byte("PK\x03\x04")) {
		m.checkAddresses(s, "Package/"+pkg.Name, "Its code", string(literal), false)
	}
}
