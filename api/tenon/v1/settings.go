package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
)

// PairAnnotation has the same random value on a Function and on the settings that were made for it. Such
// a Function is private, and does not run, until those settings have been seen. So no order of events can
// expose it to anonymous callers, or start it without its variables.
const PairAnnotation = "tenon.dev/settings"

// The limits of one FunctionSettings.
const (
	MaxVariables    = 200
	MaxVariableSize = 32 << 10
)

// FunctionSettings adds to the Function of the same name.
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=functionsettings,singular=functionsettings,shortName=fnset
// +kubebuilder:printcolumn:name=Public,type=boolean,JSONPath=`.spec.public`
// +kubebuilder:printcolumn:name=Memory,type=string,JSONPath=`.spec.memory`
// +kubebuilder:printcolumn:name=Expires,type=string,JSONPath=`.spec.expiresAt`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type FunctionSettings struct {
	metav1.TypeMeta    `json:",inline"`
	metav1.ObjectMeta  `json:"metadata,omitempty"`
	fissionv1.Decoding `json:"-"`
	// +required
	Spec FunctionSettingsSpec `json:"spec"`
}

// FunctionSettingsSpec is what a Function has no field for.
type FunctionSettingsSpec struct {
	// Public, if false, has the router serve the function only to its own tenant.
	Public *bool `json:"public,omitempty"`
	// PublicAsync lets callers with no credential have their calls stored.
	PublicAsync *bool `json:"publicAsync,omitempty"`
	// Variables win over the environment's.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=200
	Variables []fissionv1.Variable `json:"variables,omitempty"`
	// Memory is an instance's limit, such as 512Mi.
	// +kubebuilder:validation:Pattern=`^([1-9][0-9]{0,5}(Mi|Gi|M|G))?$`
	Memory string `json:"memory,omitempty"`
	// ExpiresAt is when the function is deleted, with its triggers, packages and archives.
	ExpiresAt *metav1.Time `json:"expiresAt,omitempty"`
	// Stages add to the function's FunctionAliases.
	// +listType=map
	// +listMapKey=alias
	// +kubebuilder:validation:MaxItems=40
	Stages []Stage `json:"stages,omitempty"`
	// Revisions were written by earlier releases. Tenon turns them into FunctionVersions, and removes them.
	// +kubebuilder:validation:MaxItems=100
	Revisions []Revision `json:"revisions,omitempty"`
	// Pending was written by earlier releases. Tenon applies or drops it, and removes it.
	Pending *PendingSettings `json:"pending,omitempty"`
}

// Revision is an earlier release's record of one version of a function's code. It is only read, to be migrated.
type Revision struct {
	Number    int         `json:"number,omitempty"`
	CreatedAt metav1.Time `json:"createdAt,omitzero"`
	// Package is the name that it has, or had, while it is the function's.
	Package    string `json:"package,omitempty"`
	Entrypoint string `json:"entrypoint,omitempty"`
	// Filename is set for code that came as an archive.
	Filename string `json:"filename,omitempty"`
	// RollbackOf is the number of the revision that it repeats.
	RollbackOf int `json:"rollbackOf,omitempty"`
	// The rest is filled in when the Package goes. Source is set only for code that is built.
	Source      *fissionv1.Blob `json:"source,omitempty"`
	Deployment  *fissionv1.Blob `json:"deployment,omitempty"`
	BuildFailed bool            `json:"buildFailed,omitempty"`
	// Access is what the revision had when it was replaced. A rollback gives it no more.
	Access *Access `json:"access,omitempty"`
}

// Access says who can call a function. That of a [Revision] also says which of the console's secrets it got.
type Access struct {
	Public      bool     `json:"public,omitempty"`
	PublicAsync bool     `json:"publicAsync,omitempty"`
	Route       string   `json:"route,omitempty"`
	Methods     []string `json:"methods,omitempty"`
	Secrets     []string `json:"secrets,omitempty"`
}

// Blobs returns the archives that the revision keeps.
func (r *Revision) Blobs() []fissionv1.Blob {
	var blobs []fissionv1.Blob
	for _, blob := range []*fissionv1.Blob{r.Source, r.Deployment} {
		if blob != nil {
			blobs = append(blobs, *blob)
		}
	}
	return blobs
}

// Validate reports what is wrong with s.
func (s *FunctionSettings) Validate() error {
	if err := s.Problem(); err != nil {
		return err
	}
	return fissionv1.ValidateVariables(s.Spec.Variables)
}

// MadeFor reports whether s belongs to fn, and is not left over from an earlier function of the
// same name. s may be nil.
func (s *FunctionSettings) MadeFor(fn *fissionv1.Function) bool {
	return s != nil && s.Annotations[PairAnnotation] == fn.Annotations[PairAnnotation]
}

// Awaited reports whether fn is still waiting for its settings, because s, which may be nil, was not made for it.
func (s *FunctionSettings) Awaited(fn *fissionv1.Function) bool {
	return fn.Annotations[PairAnnotation] != "" && !s.MadeFor(fn)
}

// Private reports whether the router serves fn only to its own tenant. s may be nil.
func (s *FunctionSettings) Private(fn *fissionv1.Function) bool {
	return s.Awaited(fn) || s != nil && (!s.Readable() || s.Spec.Public != nil && !*s.Spec.Public)
}

// StoresPublicCalls reports whether a caller with no credential may have a call of fn stored. Unless s says
// otherwise, that is allowed only for functions that the console did not create. s may be nil.
func (s *FunctionSettings) StoresPublicCalls(fn *fissionv1.Function) bool {
	if s.MadeFor(fn) && s.Spec.PublicAsync != nil {
		return *s.Spec.PublicAsync
	}
	return fn.Annotations[PairAnnotation] == ""
}

// FunctionSettingsList is a list of FunctionSettings.
// +kubebuilder:object:root=true
type FunctionSettingsList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	// +required
	Items []FunctionSettings `json:"items"`
}
