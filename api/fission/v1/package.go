package v1

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The build states of a Package.
const (
	BuildPending   = "pending"
	BuildRunning   = "running"
	BuildSucceeded = "succeeded"
	BuildFailed    = "failed"
	BuildNone      = "none"
)

// MaxLiteralSize is the most bytes that an archive may hold inline.
const MaxLiteralSize = 256 << 10

// Package is a function's code: source to build, or a deployment ready to run.
// Its status is no subresource, because Fission's CLI writes it in plain updates.
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=pkg
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')",message="metadata.name must be at most 63 lower-case letters, digits and hyphens"
// +kubebuilder:printcolumn:name=Environment,type=string,JSONPath=`.spec.environment.name`
// +kubebuilder:printcolumn:name=Build,type=string,JSONPath=`.status.buildstatus`
// +kubebuilder:printcolumn:name=Updated,type=date,JSONPath=`.status.lastUpdateTimestamp`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type Package struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Decoding          `json:"-"`
	// +required
	Spec   PackageSpec   `json:"spec"`
	Status PackageStatus `json:"status,omitzero"`
}

// PackageSpec holds the archives.
type PackageSpec struct {
	// +required
	Environment  Reference `json:"environment"`
	Source       Archive   `json:"source,omitzero"`
	Deployment   Archive   `json:"deployment,omitzero"`
	BuildCommand string    `json:"buildcmd,omitempty"`
}

// Archive is one file or a zip, inline or at a URL.
type Archive struct {
	// +kubebuilder:validation:Enum="";literal;url
	Type string `json:"type,omitempty"`
	// Literal holds up to 256 KiB, and wins over URL whatever Type says.
	// +nullable
	// +kubebuilder:validation:MaxLength=349528
	Literal []byte `json:"literal,omitempty"`
	// +kubebuilder:validation:MaxLength=8192
	URL      string   `json:"url,omitempty"`
	Checksum Checksum `json:"checksum,omitzero"`

	// These stand in for Literal after Strip.
	literalDigest string `json:"-"`
	literalSize   int    `json:"-"`
}

// Checksum is the digest that a downloaded archive must have.
type Checksum struct {
	// +kubebuilder:validation:Enum="";sha256
	Type string `json:"type,omitempty"`
	// +kubebuilder:validation:Pattern=`^([0-9a-fA-F]{64})?$`
	Sum string `json:"sum,omitempty"`
}

// PackageStatus is the state of a package's build.
type PackageStatus struct {
	// +kubebuilder:validation:Enum="";pending;running;succeeded;failed;none
	BuildStatus string `json:"buildstatus,omitempty"`
	BuildLog    string `json:"buildlog,omitempty"`
	// +nullable
	LastUpdateTimestamp metav1.Time `json:"lastUpdateTimestamp,omitzero"`
	// SourceDigest identifies what the last build was given, so that a source
	// that failed is built again once it has been edited.
	SourceDigest string `json:"sourceDigest,omitempty"`
}

// Digest identifies the archive's content. It is empty for an empty archive.
func (a *Archive) Digest() string {
	switch {
	case len(a.Literal) > 0:
		return digest(a.Literal)
	case a.literalDigest != "":
		return a.literalDigest
	case a.URL != "":
		return digest(fmt.Appendf(nil, "url %q %s", a.URL, strings.ToLower(a.Checksum.Sum)))
	}
	return ""
}

func (a *Archive) inline() bool { return len(a.Literal) > 0 || a.literalDigest != "" }

// Strip drops the literal and keeps its digest and size, so that caches stay small.
func (a *Archive) Strip() {
	if len(a.Literal) > 0 {
		a.literalDigest = digest(a.Literal)
		a.literalSize = len(a.Literal)
		a.Literal = nil
	}
}

// LiteralSize returns the length of the literal, also after Strip.
func (a *Archive) LiteralSize() int { return max(len(a.Literal), a.literalSize) }

// SourceDigest identifies everything that a build of p depends on.
func (p *Package) SourceDigest() string {
	return digest(fmt.Appendf(nil, "%s %q %q", p.Spec.Source.Digest(), p.Spec.Environment.Name, p.Spec.BuildCommand))
}

// sourceMark is appended to the URL of a deployment that Tenon built, followed by the
// SourceDigest. The digest is kept there because clients overwrite the status.
const sourceMark = "#source="

// BuiltURL marks url as the result of building p's source as it is now.
func (p *Package) BuiltURL(url string) string { return url + sourceMark + p.SourceDigest() }

// BuiltFrom returns the SourceDigest from which Tenon built the deployment, or "" if Tenon did not build it.
func (p *Package) BuiltFrom() string {
	if p.Spec.Deployment.inline() {
		return ""
	}
	_, digest, _ := strings.Cut(p.Spec.Deployment.URL, sourceMark)
	return digest
}

// BuildState returns the state that the spec and status imply together. It
// differs from status.buildstatus when that is absent or out of date.
func (p *Package) BuildState() string {
	deployed := p.Spec.Deployment.Digest() != ""
	written := p.Status.BuildStatus
	switch {
	case p.Spec.Source.Digest() == "":
		if !deployed {
			return BuildFailed
		}
		if written == BuildSucceeded {
			return BuildSucceeded
		}
		return BuildNone
	case p.BuiltFrom() == p.SourceDigest():
		return BuildSucceeded
	case p.Status.SourceDigest != "" && p.Status.SourceDigest != p.SourceDigest():
		return BuildPending
	case written == BuildRunning, written == BuildFailed:
		return written
	case !deployed, written == BuildPending, p.BuiltFrom() != "":
		return BuildPending
	case written == "":
		return BuildNone
	}
	return written
}

func digest(b []byte) string {
	sum := sha256.Sum256(b)
	return hex.EncodeToString(sum[:])
}

// PackageList is a list of Packages.
// +kubebuilder:object:root=true
type PackageList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	// +required
	Items []Package `json:"items"`
}
