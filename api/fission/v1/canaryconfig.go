package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// CanaryConfig moves the calls of a weighted HTTPTrigger from one function to another.
// Its status is no subresource, because Fission's CLI writes it in plain updates.
// +kubebuilder:object:root=true
// +kubebuilder:printcolumn:name=Trigger,type=string,JSONPath=`.spec.trigger`
// +kubebuilder:printcolumn:name=Old,type=string,JSONPath=`.spec.oldfunction`
// +kubebuilder:printcolumn:name=New,type=string,JSONPath=`.spec.newfunction`
// +kubebuilder:printcolumn:name=Status,type=string,JSONPath=`.status.status`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type CanaryConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Decoding          `json:"-"`
	// +required
	Spec   CanaryConfigSpec   `json:"spec"`
	Status CanaryConfigStatus `json:"status,omitzero"`
}

// CanaryConfigSpec describes the steps of a canary.
type CanaryConfigSpec struct {
	// +required
	Trigger string `json:"trigger"`
	// +required
	NewFunction string `json:"newfunction"`
	// +required
	OldFunction     string `json:"oldfunction"`
	WeightIncrement int    `json:"weightincrement,omitempty"`
	// Duration is the time between steps, such as 2m.
	Duration string `json:"duration,omitempty"`
	// FailureThreshold is the percentage of failed calls above which the canary rolls back.
	FailureThreshold int    `json:"failurethreshold,omitempty"`
	FailureType      string `json:"failureType,omitempty"`
}

// CanaryConfigStatus is pending, succeeded or failed.
type CanaryConfigStatus struct {
	// +required
	Status string `json:"status"`
}

// CanaryConfigList is a list of CanaryConfigs.
// +kubebuilder:object:root=true
type CanaryConfigList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	// +required
	Items []CanaryConfig `json:"items"`
}
