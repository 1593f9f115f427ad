package v1

import (
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The values of a canary's status. A blank one is pending.
const (
	CanaryPending   = "pending"
	CanarySucceeded = "succeeded"
	CanaryFailed    = "failed"
)

// CanaryRollingBack is the reason that is written to a canary's status before its weights are rolled back. Without it,
// a leader that died between writing the weights and the final status would leave a canary that looks as if it had not
// begun.
const CanaryRollingBack = "RollingBack"

// CanaryRolledBack is the reason of a canary that has failed because too many calls did.
const CanaryRolledBack = "RolledBack"

// CanaryConfig moves the calls of a weighted HTTPTrigger from one function to another.
// Its status is no subresource, because Fission's CLI writes it in plain updates.
// +kubebuilder:object:root=true
// +kubebuilder:printcolumn:name=Trigger,type=string,JSONPath=`.spec.trigger`
// +kubebuilder:printcolumn:name=Old,type=string,JSONPath=`.spec.oldfunction`
// +kubebuilder:printcolumn:name=New,type=string,JSONPath=`.spec.newfunction`
// +kubebuilder:printcolumn:name=Status,type=string,JSONPath=`.status.status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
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
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Finished reports whether the canary has succeeded or failed.
func (c *CanaryConfig) Finished() bool {
	return c.Status.Status == CanarySucceeded || c.Status.Status == CanaryFailed
}

// Condition returns the canary's Ready condition, or the zero value if it has none.
func (c *CanaryConfig) Condition() metav1.Condition {
	if ready := meta.FindStatusCondition(c.Status.Conditions, ConditionReady); ready != nil {
		return *ready
	}
	return metav1.Condition{}
}

// Interval returns the time between two steps, or the reason why the canary cannot run.
func (c *CanaryConfig) Interval() (time.Duration, error) {
	if err := c.Validate(); err != nil {
		return 0, err
	}
	switch s := &c.Spec; {
	case s.NewFunction == s.OldFunction:
		return 0, errors.New("spec.newfunction and spec.oldfunction are the same; name two functions")
	case s.WeightIncrement < 1:
		return 0, fmt.Errorf("spec.weightincrement is %d, so nothing would move; use 1 to 100", s.WeightIncrement)
	case s.FailureThreshold < 0:
		return 0, fmt.Errorf("spec.failurethreshold is %d; use a percentage from 0 to 100", s.FailureThreshold)
	case s.FailureType != "" && s.FailureType != "status-code":
		return 0, fmt.Errorf("spec.failureType is %.80q; the only one is status-code", s.FailureType)
	case c.Status.Status != "" && c.Status.Status != CanaryPending && !c.Finished():
		return 0, fmt.Errorf("status.status is %.80q; write pending to start the canary", c.Status.Status)
	}
	return time.ParseDuration(c.Spec.Duration)
}

// CanaryConfigList is a list of CanaryConfigs.
// +kubebuilder:object:root=true
type CanaryConfigList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	// +required
	Items []CanaryConfig `json:"items"`
}
