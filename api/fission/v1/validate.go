package v1

import (
	"errors"
	"fmt"
	"net/url"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
)

// The Validate methods check what the schemas cannot, such as that a reference
// stays in its own namespace. Tenon calls them before it acts on an object.

// maxWeight keeps the sum of a trigger's weights far from overflow.
const maxWeight = 1 << 31

// Validate reports what is wrong with f.
func (f *Function) Validate() error {
	if err := f.Problem(); err != nil {
		return err
	}
	var errs []error
	if f.Spec.Executor() != ExecutorContainer {
		errs = append(errs,
			f.Spec.Environment.validate("spec.environment", f.Namespace),
			f.Spec.Package.PackageRef.validate("spec.package.packageref", f.Namespace))
	} else if f.Spec.PodSpec == nil {
		errs = append(errs, errors.New("spec.podspec is required by the container executor"))
	}
	for i, ref := range f.Spec.Secrets {
		errs = append(errs, ref.validate(fmt.Sprintf("spec.secrets[%d]", i), f.Namespace))
	}
	for i, ref := range f.Spec.ConfigMaps {
		errs = append(errs, ref.validate(fmt.Sprintf("spec.configmaps[%d]", i), f.Namespace))
	}
	if _, err := MemoryLimit(f.Spec.Resources); err != nil {
		errs = append(errs, fmt.Errorf("spec.resources: %w", err))
	}
	return errors.Join(errs...)
}

// Validate reports what is wrong with v.
func (v *FunctionVersion) Validate() error {
	if err := v.Problem(); err != nil {
		return err
	}
	var errs []error
	if want := VersionName(v.Spec.FunctionName, v.Spec.Sequence); v.Name != want {
		errs = append(errs, fmt.Errorf("its function and sequence make the name %q; create it under that name", want))
	}
	snapshot := Function{ObjectMeta: v.ObjectMeta, Spec: v.Spec.Snapshot}
	if err := snapshot.Validate(); err != nil {
		errs = append(errs, fmt.Errorf("in its snapshot: %w", err))
	}
	if code := v.Spec.Code; code != nil {
		source, deployment := code.Source.Archive(), code.Deployment.Archive()
		errs = append(errs, source.validate("spec.code.source"), deployment.validate("spec.code.deployment"))
	}
	if v.Spec.Settings != nil {
		errs = append(errs, ValidateVariables(v.Spec.Settings.Variables))
	}
	return errors.Join(errs...)
}

// Validate reports what is wrong with a.
func (a *FunctionAlias) Validate() error {
	if err := a.Problem(); err != nil {
		return err
	}
	if len(validation.IsDNS1123Label(a.Spec.FunctionName)) > 0 {
		return fmt.Errorf("spec.functionName is %q, which is no function's name", a.Spec.FunctionName)
	}
	return nil
}

// ValidateVariables reports what is wrong with the first bad variable.
func ValidateVariables(variables []Variable) error {
	for _, v := range variables {
		if len(validation.IsRelaxedEnvVarName(v.Name)) > 0 {
			return fmt.Errorf("%q cannot name a variable; use printable ASCII without =", v.Name)
		}
		if ref := v.SecretKeyRef; ref != nil && len(validation.IsDNS1123Subdomain(ref.Name)) > 0 {
			return fmt.Errorf("the variable %s names the Secret %q, which is no object's name", v.Name, ref.Name)
		}
	}
	return nil
}

// Validate reports what is wrong with e.
func (e *Environment) Validate() error {
	if err := e.Problem(); err != nil {
		return err
	}
	container, err := e.Container()
	if err != nil {
		return err
	}
	for _, v := range container.Env {
		if len(validation.IsRelaxedEnvVarName(v.Name)) > 0 {
			return fmt.Errorf("%q cannot name a variable; use printable ASCII without =", v.Name)
		}
	}
	return nil
}

// Validate reports what is wrong with p.
func (p *Package) Validate() error {
	if err := p.Problem(); err != nil {
		return err
	}
	if p.Spec.Source.Digest() == "" && p.Spec.Deployment.Digest() == "" {
		return errors.New("the package holds no code; set spec.source or spec.deployment")
	}
	return errors.Join(
		p.Spec.Environment.validate("spec.environment", p.Namespace),
		p.Spec.Source.validate("spec.source"),
		p.Spec.Deployment.validate("spec.deployment"))
}

// Validate reports what is wrong with h, apart from the syntax of its path.
func (h *HTTPTrigger) Validate() error {
	if err := h.Problem(); err != nil {
		return err
	}
	if len(h.Spec.AllMethods()) == 0 {
		return errors.New("no method is set, so nothing matches; add methods: [GET]")
	}
	if h.Spec.RelativeURL == "" && h.Spec.Prefix == "" {
		return errors.New("no path is set; add relativeurl or prefix")
	}
	var total int64
	for name, weight := range h.Spec.FunctionReference.Weights() {
		if weight < 0 || weight > maxWeight {
			return fmt.Errorf("the weight of %q is %d; use 0 to %d", name, weight, maxWeight)
		}
		total += weight
	}
	if total == 0 {
		return errors.New("every weight is 0; give at least one function a share")
	}
	return nil
}

// Validate reports what is wrong with k.
func (k *KubernetesWatchTrigger) Validate() error {
	if err := k.Problem(); err != nil {
		return err
	}
	if k.Spec.Namespace != k.Namespace {
		return fmt.Errorf("spec.namespace is %q; a trigger can watch only its own namespace, %q",
			k.Spec.Namespace, k.Namespace)
	}
	return k.Spec.FunctionReference.validateByName()
}

// Validate reports what is wrong with m.
func (m *MessageQueueTrigger) Validate() error {
	if err := m.Problem(); err != nil {
		return err
	}
	if m.Spec.Topic == "" {
		return errors.New("spec.topic is blank; name the topic to read")
	}
	return m.Spec.FunctionReference.validateByName()
}

// Validate reports what is wrong with c.
func (c *CanaryConfig) Validate() error {
	if err := c.Problem(); err != nil {
		return err
	}
	if d, err := time.ParseDuration(c.Spec.Duration); err != nil || d <= 0 {
		return fmt.Errorf("spec.duration is %q; write a time such as 2m", c.Spec.Duration)
	}
	return nil
}

func (r *Reference) validate(path, namespace string) error {
	if r.Namespace != "" && r.Namespace != namespace {
		return fmt.Errorf("%s.namespace is %q; references stay in their own namespace, so leave it blank",
			path, r.Namespace)
	}
	if len(validation.IsDNS1123Subdomain(r.Name)) > 0 {
		return fmt.Errorf("%s.name is %q, which is no object's name", path, r.Name)
	}
	return nil
}

func (r *FunctionReference) validateByName() error {
	if r.Type != ReferenceByName {
		return errors.New("spec.functionref.type must be name; only an HTTPTrigger takes weights")
	}
	return nil
}

func (a *Archive) validate(path string) error {
	if a.inline() || a.URL == "" {
		return nil
	}
	if u, err := url.Parse(a.URL); err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" {
		return fmt.Errorf("%s.url must be an http or https URL", path)
	}
	return nil
}
