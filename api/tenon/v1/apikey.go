package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
)

// The scopes of an API key. Deploy includes read.
const (
	ScopeRead   = "read"
	ScopeInvoke = "invoke"
	ScopeDeploy = "deploy"
)

// APIKey lets a program act for the tenant. Deleting it revokes the key.
// +kubebuilder:object:root=true
// +kubebuilder:printcolumn:name=Label,type=string,JSONPath=`.spec.label`
// +kubebuilder:printcolumn:name=Scopes,type=string,JSONPath=`.spec.scopes`
// +kubebuilder:printcolumn:name=Expires,type=string,JSONPath=`.spec.expiresAt`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type APIKey struct {
	metav1.TypeMeta    `json:",inline"`
	metav1.ObjectMeta  `json:"metadata,omitempty"`
	fissionv1.Decoding `json:"-"`
	// +required
	Spec APIKeySpec `json:"spec"`
}

// APIKeySpec holds all but the key itself.
type APIKeySpec struct {
	// Label is what its owner calls it.
	// +kubebuilder:validation:MaxLength=100
	Label string `json:"label,omitempty"`
	// SHA256 is the digest of the whole key, in hex.
	// +required
	// +kubebuilder:validation:Pattern=`^[0-9a-f]{64}$`
	SHA256 string `json:"sha256"`
	// +required
	// +kubebuilder:validation:MaxItems=8
	// +kubebuilder:validation:items:Enum=read;invoke;deploy
	Scopes    []string     `json:"scopes"`
	ExpiresAt *metav1.Time `json:"expiresAt,omitempty"`
	// CreatedBy is the e-mail address or subject of whoever made it.
	CreatedBy string `json:"createdBy,omitempty"`
}

// APIKeyList is a list of APIKeys.
// +kubebuilder:object:root=true
type APIKeyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	// +required
	Items []APIKey `json:"items"`
}
