package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Environment is a language runtime, and a pool of its instances.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')",message="metadata.name must be at most 63 lower-case letters, digits and hyphens"
// +kubebuilder:printcolumn:name=Image,type=string,JSONPath=`.spec.runtime.image`
// +kubebuilder:printcolumn:name=Version,type=integer,JSONPath=`.spec.version`
// +kubebuilder:printcolumn:name=Poolsize,type=integer,JSONPath=`.spec.poolsize`
// +kubebuilder:printcolumn:name=Builder,type=string,JSONPath=`.spec.builder.image`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type Environment struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Decoding          `json:"-"`
	// +required
	Spec   EnvironmentSpec   `json:"spec"`
	Status EnvironmentStatus `json:"status,omitzero"`
}

// EnvironmentStatus is empty. Fission's CLI v1.27 sends one, and would be warned of an unknown field.
type EnvironmentStatus struct{}

// EnvironmentSpec describes a runtime and its builder.
type EnvironmentSpec struct {
	// Version 3 honours poolsize; versions 1 and 2 keep a pool of 3.
	// +required
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=3
	Version int `json:"version"`
	// +required
	Runtime Runtime `json:"runtime"`
	Builder Builder `json:"builder,omitzero"`
	// Poolsize is how many instances wait, started but with no code.
	// +kubebuilder:validation:Minimum=0
	Poolsize int `json:"poolsize,omitempty"`
	// +kubebuilder:validation:Minimum=0
	TerminationGracePeriod int64 `json:"terminationGracePeriod,omitempty"`
	// Resources are those of each instance.
	// +kubebuilder:pruning:PreserveUnknownFields
	// +nullable
	Resources       *runtime.RawExtension `json:"resources,omitempty"`
	ImagePullSecret string                `json:"imagepullsecret,omitempty"`
	// +kubebuilder:validation:Enum="";single;infinite
	AllowedFunctionsPerContainer string `json:"allowedFunctionsPerContainer,omitempty"`
	// KeepArchive hands the deployment archive to the runtime without unzipping it.
	KeepArchive                  bool `json:"keeparchive,omitempty"`
	AllowAccessToExternalNetwork bool `json:"allowAccessToExternalNetwork,omitempty"`
}

// Runtime is what runs an environment's functions.
type Runtime struct {
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=1024
	Image string `json:"image"`
	// +kubebuilder:pruning:PreserveUnknownFields
	// +nullable
	Container *runtime.RawExtension `json:"container,omitempty"`
	// +kubebuilder:pruning:PreserveUnknownFields
	// +nullable
	PodSpec *runtime.RawExtension `json:"podspec,omitempty"`
}

// Builder is what builds an environment's source packages.
type Builder struct {
	Image   string `json:"image,omitempty"`
	Command string `json:"command,omitempty"`
	// +kubebuilder:pruning:PreserveUnknownFields
	// +nullable
	Container *runtime.RawExtension `json:"container,omitempty"`
	// +kubebuilder:pruning:PreserveUnknownFields
	// +nullable
	PodSpec *runtime.RawExtension `json:"podspec,omitempty"`
}

// PoolSize returns how many generic instances to keep.
func (s *EnvironmentSpec) PoolSize() int {
	switch {
	case s.AllowedFunctionsPerContainer == "infinite":
		return 1
	case s.Version < 3:
		return 3
	}
	return s.Poolsize
}

// EnvironmentList is a list of Environments.
// +kubebuilder:object:root=true
type EnvironmentList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	// +required
	Items []Environment `json:"items"`
}
