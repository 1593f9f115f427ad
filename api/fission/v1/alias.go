package v1

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// FullWeight is the weight of a version that gets all of an alias's calls.
const FullWeight = 100

// FunctionAlias points at one version of a function, or shares calls between two.
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=functionaliases,shortName=fnalias
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Function,type=string,JSONPath=`.spec.functionName`
// +kubebuilder:printcolumn:name=Version,type=string,JSONPath=`.spec.version`
// +kubebuilder:printcolumn:name=Weight,type=integer,JSONPath=`.spec.weight`
// +kubebuilder:printcolumn:name=ResolvedVersion,type=string,JSONPath=`.status.resolvedVersion`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type FunctionAlias struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Decoding          `json:"-"`
	// +required
	Spec   FunctionAliasSpec   `json:"spec"`
	Status FunctionAliasStatus `json:"status,omitzero"`
}

// FunctionAliasSpec names the versions of an alias.
// +kubebuilder:validation:XValidation:rule="(has(self.version) && size(self.version) > 0) != has(self.packageDigest)",message="set either version or packageDigest"
// +kubebuilder:validation:XValidation:rule="!has(self.weight) || (has(self.secondaryVersion) && size(self.secondaryVersion) > 0)",message="weight needs a secondaryVersion, which gets the other calls"
// +kubebuilder:validation:XValidation:rule="!has(self.secondaryVersion) || !has(self.version) || size(self.version) == 0 || self.secondaryVersion != self.version",message="secondaryVersion is the same as version; name another"
type FunctionAliasSpec struct {
	// +required
	// +kubebuilder:validation:MaxLength=63
	FunctionName string `json:"functionName"`
	// Version is the name of a FunctionVersion.
	// +kubebuilder:validation:MaxLength=253
	Version string `json:"version,omitempty"`
	// PackageDigest picks the newest version that has this digest.
	// +kubebuilder:validation:Pattern=`^sha256:[a-f0-9]{64}$`
	PackageDigest string `json:"packageDigest,omitempty"`
	// Weight is the percentage of the calls that the first version gets. Absent means all.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	Weight *int `json:"weight,omitempty"`
	// SecondaryVersion gets the other calls.
	// +kubebuilder:validation:MaxLength=253
	SecondaryVersion string `json:"secondaryVersion,omitempty"`
}

// FunctionAliasStatus says where an alias points, and where it has pointed.
type FunctionAliasStatus struct {
	ResolvedVersion string `json:"resolvedVersion,omitempty"`
	// History holds the last ten versions that the alias has left, the newest last.
	History []AliasTarget `json:"history,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// AliasTarget is a version that an alias has left.
type AliasTarget struct {
	// +required
	Version       string `json:"version"`
	PackageDigest string `json:"packageDigest,omitempty"`
	// +required
	SwitchedAt metav1.Time `json:"switchedAt"`
}

// Of reports whether a is an alias of fn. One that has the label [FunctionUIDLabel] is no alias of a later function of
// the same name. a may be nil.
func (a *FunctionAlias) Of(fn *Function) bool {
	if a == nil || a.Spec.FunctionName != fn.Name {
		return false
	}
	uid := a.Labels[FunctionUIDLabel]
	return uid == "" || uid == string(fn.UID)
}

// Primary returns the name of the alias's first version. It is blank while a digest has never matched one.
func (a *FunctionAlias) Primary() string { return cmp.Or(a.Spec.Version, a.Status.ResolvedVersion) }

// PrimaryWeight returns the percentage of the calls that the first version gets.
func (a *FunctionAlias) PrimaryWeight() int {
	if a.Spec.Weight == nil {
		return FullWeight
	}
	return *a.Spec.Weight
}

// FunctionAliasList is a list of FunctionAliases.
// +kubebuilder:object:root=true
type FunctionAliasList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	// +required
	Items []FunctionAlias `json:"items"`
}
