package v1

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// The executor types.
const (
	ExecutorPool      = "poolmgr"
	ExecutorNewDeploy = "newdeploy"
	ExecutorContainer = "container"
)

// Function is code from a Package, run in an Environment.
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=fn
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')",message="metadata.name must be at most 63 lower-case letters, digits and hyphens"
// +kubebuilder:printcolumn:name=Environment,type=string,JSONPath=`.spec.environment.name`
// +kubebuilder:printcolumn:name=Package,type=string,JSONPath=`.spec.package.packageref.name`
// +kubebuilder:printcolumn:name=Executor,type=string,JSONPath=`.spec.InvokeStrategy.ExecutionStrategy.ExecutorType`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type Function struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Decoding          `json:"-"`
	// +required
	Spec   FunctionSpec   `json:"spec"`
	Status FunctionStatus `json:"status,omitzero"`
}

// FunctionSpec says what a function runs and how it scales. Times are seconds.
type FunctionSpec struct {
	// +required
	Environment Reference `json:"environment"`
	// +required
	Package FunctionPackage `json:"package"`
	// Secrets appear as files, at /secrets/<namespace>/<name>/<key>.
	// +nullable
	// +kubebuilder:validation:MaxItems=64
	Secrets []Reference `json:"secrets,omitempty"`
	// ConfigMaps appear as files, at /configs/<namespace>/<name>/<key>.
	// +nullable
	// +kubebuilder:validation:MaxItems=64
	ConfigMaps []Reference `json:"configmaps,omitempty"`
	// Resources override the environment's, except under poolmgr.
	// +kubebuilder:pruning:PreserveUnknownFields
	// +nullable
	Resources *runtime.RawExtension `json:"resources,omitempty"`
	// +required
	InvokeStrategy InvokeStrategy `json:"InvokeStrategy"`
	// FunctionTimeout bounds one call. 0 means 60.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
	FunctionTimeout int `json:"functionTimeout,omitempty"`
	// IdleTimeout is how long an unused instance is kept. Absent means 120.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2147483647
	IdleTimeout *int `json:"idletimeout,omitempty"`
	// Concurrency is the most instances under poolmgr. 0 means 500.
	// +kubebuilder:validation:Minimum=0
	Concurrency int `json:"concurrency,omitempty"`
	// RequestsPerPod is the most calls at once in one poolmgr instance. 0 means 1.
	// +kubebuilder:validation:Minimum=0
	RequestsPerPod int `json:"requestsPerPod,omitempty"`
	// RetainPods is how many poolmgr instances outlive the idle timeout.
	// +kubebuilder:validation:Minimum=0
	RetainPods int `json:"retainPods,omitempty"`
	// OnceOnly gives each call a fresh poolmgr instance.
	OnceOnly bool `json:"onceOnly,omitempty"`
	// PodSpec is used only by the container executor.
	// +kubebuilder:pruning:PreserveUnknownFields
	// +nullable
	PodSpec *runtime.RawExtension `json:"podspec,omitempty"`
	// Versioning has Tenon keep FunctionVersions of the function.
	Versioning *Versioning `json:"versioning,omitempty"`
}

// FunctionPackage names a function's code.
type FunctionPackage struct {
	PackageRef PackageReference `json:"packageref,omitzero"`
	// FunctionName is the entry point.
	// +kubebuilder:validation:MaxLength=1024
	FunctionName string `json:"functionName,omitempty"`
}

// PackageReference names a Package.
type PackageReference struct {
	Reference `json:",inline"`
	// ResourceVersion only signals a change.
	ResourceVersion string `json:"resourceversion,omitempty"`
}

// PinPatience is how long Tenon refrains from writing a Function that still pins the previous version of a Package
// that has changed. Fission's CLI reads the Function, writes the Package and then writes the Function, and fails if
// anyone else has written the Function meanwhile. `spec apply` writes five objects a second.
const PinPatience = 30 * time.Second

// InvokeStrategy wraps the execution strategy.
type InvokeStrategy struct {
	// +kubebuilder:validation:Enum="";execution
	StrategyType      string            `json:"StrategyType,omitempty"`
	ExecutionStrategy ExecutionStrategy `json:"ExecutionStrategy,omitzero"`
}

// ExecutionStrategy picks the executor and its scale.
// +kubebuilder:validation:XValidation:rule="!has(self.ExecutorType) || !(self.ExecutorType in ['newdeploy', 'container']) || (has(self.MaxScale) && self.MaxScale >= 1 && (!has(self.MinScale) || self.MinScale <= self.MaxScale))",message="MaxScale must be at least 1, and no less than MinScale"
type ExecutionStrategy struct {
	// +kubebuilder:validation:Enum="";poolmgr;newdeploy;container
	ExecutorType string `json:"ExecutorType,omitempty"`
	// +kubebuilder:validation:Minimum=0
	MinScale int `json:"MinScale,omitempty"`
	// +kubebuilder:validation:Minimum=0
	MaxScale int `json:"MaxScale,omitempty"`
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	TargetCPUPercent int `json:"TargetCPUPercent,omitempty"`
	// SpecializationTimeout bounds a call's wait for an instance. It is at least 120.
	// +kubebuilder:validation:Maximum=2147483647
	SpecializationTimeout int `json:"SpecializationTimeout,omitempty"`
	// +nullable
	// +kubebuilder:validation:items:XPreserveUnknownFields
	HPAMetrics []runtime.RawExtension `json:"hpaMetrics,omitempty"`
	// +kubebuilder:pruning:PreserveUnknownFields
	// +nullable
	HPABehavior *runtime.RawExtension `json:"hpaBehavior,omitempty"`
}

// FunctionStatus says whether a function can be called.
type FunctionStatus struct {
	// Revision changes with the code, entry point or environment. Once it is
	// written, no new call reaches an earlier revision.
	Revision string `json:"revision,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Executor returns the executor type.
func (s *FunctionSpec) Executor() string {
	return cmp.Or(s.InvokeStrategy.ExecutionStrategy.ExecutorType, ExecutorPool)
}

// CallTimeout returns how long one call may run.
func (s *FunctionSpec) CallTimeout() time.Duration {
	return time.Duration(cmp.Or(s.FunctionTimeout, 60)) * time.Second
}

// WaitTimeout returns how long a call may wait for an instance.
func (s *FunctionSpec) WaitTimeout() time.Duration {
	return time.Duration(max(s.InvokeStrategy.ExecutionStrategy.SpecializationTimeout, 120)) * time.Second
}

// IdleTime returns how long an unused instance is kept.
func (s *FunctionSpec) IdleTime() time.Duration {
	if s.IdleTimeout == nil {
		return 120 * time.Second
	}
	return time.Duration(*s.IdleTimeout) * time.Second
}

// FunctionList is a list of Functions.
// +kubebuilder:object:root=true
type FunctionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	// +required
	Items []Function `json:"items"`
}
