// Package v1 holds the ten fission.io/v1 kinds, field for field as Fission
// spells them.
//
// The schemas set no defaults, because `fission spec apply` would see each one
// as a change. Defaults are applied on reading, by the methods beside each type.
//
// +kubebuilder:object:generate=true
// +kubebuilder:validation:Optional
// +groupName=fission.io
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion names this API.
var GroupVersion = schema.GroupVersion{Group: "fission.io", Version: "v1"}

// AddToScheme registers every kind of this API.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion,
		&Function{}, &FunctionList{},
		&FunctionVersion{}, &FunctionVersionList{},
		&FunctionAlias{}, &FunctionAliasList{},
		&Environment{}, &EnvironmentList{},
		&Package{}, &PackageList{},
		&HTTPTrigger{}, &HTTPTriggerList{},
		&TimeTrigger{}, &TimeTriggerList{},
		&KubernetesWatchTrigger{}, &KubernetesWatchTriggerList{},
		&MessageQueueTrigger{}, &MessageQueueTriggerList{},
		&CanaryConfig{}, &CanaryConfigList{},
	)
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}

// ConditionReady is the condition that Tenon keeps on Functions, triggers and CanaryConfigs.
const ConditionReady = "Ready"
