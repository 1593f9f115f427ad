package v1

import (
	"cmp"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
)

// PendingSettings are what an earlier release kept until one Package's code served. They are only read, to be
// migrated, and never apply to the code before it.
type PendingSettings struct {
	// Package and Digest identify the code.
	Package string `json:"package,omitempty"`
	Digest  string `json:"digest,omitempty"`
	// Variables take the place of the function's, from the first instance of the code on.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=200
	Variables []fissionv1.Variable `json:"variables,omitempty"`
	// Public, PublicAsync, Route and Methods are applied, where set, once no call can reach the earlier code.
	Public      bool     `json:"public,omitempty"`
	PublicAsync bool     `json:"publicAsync,omitempty"`
	Route       string   `json:"route,omitempty"`
	Methods     []string `json:"methods,omitempty"`
	// Applying is set before the HTTPTrigger is changed. From then on the settings cannot be dropped.
	Applying bool `json:"applying,omitempty"`
}

// CodeDigest identifies the code that a Package's author wrote, regardless of what a build has made of it.
func CodeDigest(pkg *fissionv1.Package) string {
	return cmp.Or(pkg.Spec.Source.Digest(), pkg.Spec.Deployment.Digest())
}

// PendingFor returns the pending settings if they came with the code in pkg, or else nil. Both s and pkg may be nil.
func (s *FunctionSettings) PendingFor(pkg *fissionv1.Package) *PendingSettings {
	if s == nil || s.Spec.Pending == nil || pkg == nil {
		return nil
	}
	if s.Spec.Pending.Package != pkg.Name || s.Spec.Pending.Digest != CodeDigest(pkg) {
		return nil
	}
	return s.Spec.Pending
}

// For returns the settings with the variables that an instance of pkg gets. Both s and pkg may be nil.
// The result shares memory with s.
func (s *FunctionSettings) For(pkg *fissionv1.Package) *FunctionSettings {
	pending := s.PendingFor(pkg)
	if pending == nil || pkg.BuildState() == fissionv1.BuildFailed {
		return s
	}
	effective := *s
	effective.Spec.Variables = pending.Variables
	return &effective
}
