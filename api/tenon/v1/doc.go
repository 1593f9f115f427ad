// Package v1 holds Tenon's own kinds, which carry what Fission's kinds have no field for.
// +kubebuilder:object:generate=true
// +kubebuilder:validation:Optional
// +groupName=tenon.dev
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
)

// GroupVersion names this API.
var GroupVersion = schema.GroupVersion{Group: "tenon.dev", Version: "v1"}

// AddToScheme registers every kind of this API.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion, &FunctionSettings{}, &FunctionSettingsList{}, &APIKey{}, &APIKeyList{})
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}

// UnmarshalJSON implements [fissionv1.Decoding].
func (s *FunctionSettings) UnmarshalJSON(data []byte) error {
	type plain FunctionSettings
	return fissionv1.Decode(data, (*plain)(s), &s.ObjectMeta, &s.Decoding)
}

// UnmarshalJSON implements [fissionv1.Decoding].
func (k *APIKey) UnmarshalJSON(data []byte) error {
	type plain APIKey
	return fissionv1.Decode(data, (*plain)(k), &k.ObjectMeta, &k.Decoding)
}
