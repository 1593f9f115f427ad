package v1

import (
	"strconv"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The labels by which a function's versions are listed.
const (
	FunctionNameLabel = "fission.io/function-name"
	FunctionUIDLabel  = "fission.io/function-uid"
)

// The modes of [Versioning].
const (
	VersioningAuto   = "auto"
	VersioningManual = "manual"
)

// Versioning has Tenon keep versions of a Function.
type Versioning struct {
	// Mode auto, the default, makes a version of each change once its Package is built.
	// +kubebuilder:validation:Enum=auto;manual
	Mode string `json:"mode,omitempty"`
	// Retain is how many versions are kept, beside those that are in use. Absent means 10.
	// +kubebuilder:validation:Minimum=1
	Retain *int `json:"retain,omitempty"`
}

// FunctionVersion is a Function as it was at one moment. Its spec never changes.
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=fnver
// +kubebuilder:printcolumn:name=Function,type=string,JSONPath=`.spec.functionName`
// +kubebuilder:printcolumn:name=Sequence,type=integer,JSONPath=`.spec.sequence`
// +kubebuilder:printcolumn:name=Digest,type=string,JSONPath=`.spec.packageDigest`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type FunctionVersion struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Decoding          `json:"-"`
	// +required
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="a version cannot be changed; publish another"
	Spec FunctionVersionSpec `json:"spec"`
}

// FunctionVersionSpec holds all that a version runs with, except its Environment.
type FunctionVersionSpec struct {
	// +required
	// +kubebuilder:validation:MaxLength=63
	FunctionName string `json:"functionName"`
	// +required
	FunctionUID types.UID `json:"functionUID"`
	// +required
	FunctionGeneration int64 `json:"functionGeneration"`
	// Sequence counts a function's versions.
	// +required
	// +kubebuilder:validation:Minimum=1
	Sequence int64 `json:"sequence"`
	// Snapshot is the Function's spec, without versioning.
	// +required
	Snapshot FunctionSpec `json:"snapshot"`
	// PackageDigest is sha256: and the sum of the archive.
	// +required
	PackageDigest string `json:"packageDigest"`
	// EnvObservedGeneration and EnvRuntimeImage note what the Environment was. They do not pin it.
	EnvObservedGeneration int64  `json:"envObservedGeneration,omitempty"`
	EnvRuntimeImage       string `json:"envRuntimeImage,omitempty"`
	// +required
	PublishedAt metav1.Time `json:"publishedAt"`

	// Code is Tenon's addition. A version that has it needs no Package. Any other runs the Package of its snapshot.
	Code *VersionCode `json:"code,omitempty"`
	// Settings are Tenon's addition. A version that lacks them gets those that its function has now.
	Settings *VersionSettings `json:"settings,omitempty"`
}

// VersionCode names a version's archives in storage.
type VersionCode struct {
	// Source is set only for code that is built.
	Source *Blob `json:"source,omitempty"`
	// Deployment is absent if the build failed.
	Deployment *Blob `json:"deployment,omitempty"`
	// Filename is set for code that came as a zip.
	// +kubebuilder:validation:MaxLength=255
	Filename string `json:"filename,omitempty"`
	// Digest identifies the files that the author wrote, however they were packed. It may be blank.
	// +kubebuilder:validation:MaxLength=64
	Digest string `json:"digest,omitempty"`
}

// VersionSettings are what a version takes from its function's FunctionSettings.
type VersionSettings struct {
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=200
	Variables []Variable `json:"variables,omitempty"`
	// Memory is an instance's limit, such as 512Mi.
	// +kubebuilder:validation:Pattern=`^([1-9][0-9]{0,5}(Mi|Gi|M|G))?$`
	Memory string `json:"memory,omitempty"`
}

// MemoryLimit returns the limit in bytes, or 0 if there is none.
func (s VersionSettings) MemoryLimit() int64 {
	if s.Memory == "" {
		return 0
	}
	quantity, _ := resource.ParseQuantity(s.Memory) // the schema has checked it
	return quantity.Value()
}

// Variable is an environment variable, with a value or that of a Secret's key.
type Variable struct {
	// +required
	// +kubebuilder:validation:MaxLength=256
	Name string `json:"name"`
	// +kubebuilder:validation:MaxLength=32768
	Value        string     `json:"value,omitempty"`
	SecretKeyRef *SecretKey `json:"secretKeyRef,omitempty"`
}

// SecretKey names one value of a Secret in the same namespace.
type SecretKey struct {
	// +required
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
	// +required
	// +kubebuilder:validation:MaxLength=253
	Key string `json:"key"`
}

// Blob names an archive as a Package does.
type Blob struct {
	// +kubebuilder:validation:MaxLength=8192
	URL    string `json:"url,omitempty"`
	SHA256 string `json:"sha256,omitempty"`
}

// Archive returns the blob as a Package holds it. b may be nil.
func (b *Blob) Archive() Archive {
	if b == nil {
		return Archive{}
	}
	return Archive{Type: "url", URL: b.URL, Checksum: Checksum{Type: "sha256", Sum: b.SHA256}}
}

// Blobs returns the archives that the code keeps, the source first. c may be nil.
func (c *VersionCode) Blobs() []Blob {
	if c == nil {
		return nil
	}
	var blobs []Blob
	for _, blob := range []*Blob{c.Source, c.Deployment} {
		if blob != nil {
			blobs = append(blobs, *blob)
		}
	}
	return blobs
}

// VersionName returns the name of a function's FunctionVersion.
func VersionName(function string, sequence int64) string {
	return function + "-v" + strconv.FormatInt(sequence, 10)
}

// Of reports whether v is a version of fn, and not of an earlier function of the same name. v may be nil.
func (v *FunctionVersion) Of(fn *Function) bool {
	return v != nil && v.Spec.FunctionName == fn.Name && v.Spec.FunctionUID == fn.UID
}

// BindTo makes v a version of the Function that has the UID, with the labels and the owner that Fission gives one.
func (v *FunctionVersion) BindTo(uid types.UID) {
	v.Spec.FunctionUID = uid
	metav1.SetMetaDataLabel(&v.ObjectMeta, FunctionNameLabel, v.Spec.FunctionName)
	metav1.SetMetaDataLabel(&v.ObjectMeta, FunctionUIDLabel, string(uid))
	v.OwnerReferences = []metav1.OwnerReference{OwnerReference("Function", v.Spec.FunctionName, uid)}
}

// OwnerReference returns the reference to an owner of one of this API's kinds.
func OwnerReference(kind, name string, uid types.UID) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: GroupVersion.String(), Kind: kind, Name: name, UID: uid}
}

// SameVersion reports whether two specs differ at most in the fields whose change makes no version.
func (s *FunctionSpec) SameVersion(other *FunctionSpec) bool {
	return equality.Semantic.DeepEqual(s.WithUnversionedOf(other), *other)
}

// WithUnversionedOf returns s with other's values in the fields whose change makes no version. The result shares
// memory with both.
func (s *FunctionSpec) WithUnversionedOf(other *FunctionSpec) FunctionSpec {
	spec := *s
	spec.IdleTimeout = other.IdleTimeout
	spec.RetainPods = other.RetainPods
	spec.Versioning = other.Versioning
	return spec
}

// FunctionVersionList is a list of FunctionVersions.
// +kubebuilder:object:root=true
type FunctionVersionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	// +required
	Items []FunctionVersion `json:"items"`
}
