package v1

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"
)

// Decoding remembers why an object could not be read in full.
//
// A schema admits some values that Go refuses, such as a timestamp with a
// lower-case "t". One such object would fail the list that every tenant's
// objects share, so it decodes to its metadata alone, and Validate reports it.
type Decoding struct {
	problem string `json:"-"`
}

// Readable reports whether the object was read in full.
func (d *Decoding) Readable() bool { return d.problem == "" }

// Problem returns why the object was not read in full, or nil.
func (d *Decoding) Problem() error {
	if d.Readable() {
		return nil
	}
	return fmt.Errorf("the object cannot be read: %s", d.problem)
}

// Decode decodes data into whole. If that fails, it resets whole, decodes only the metadata into
// meta, and records the failure in d. Both meta and d must point into whole.
func Decode[T any](data []byte, whole *T, meta *metav1.ObjectMeta, d *Decoding) error {
	*d = Decoding{}
	problem := json.Unmarshal(data, whole)
	if problem == nil {
		return nil
	}
	var head metav1.PartialObjectMetadata
	if err := json.Unmarshal(data, &head); err != nil {
		return err
	}
	*whole = *new(T)
	*meta = head.ObjectMeta
	d.problem = problem.Error()
	return nil
}

// UnmarshalJSON implements [Decoding].
func (f *Function) UnmarshalJSON(data []byte) error {
	type plain Function
	return Decode(data, (*plain)(f), &f.ObjectMeta, &f.Decoding)
}

// UnmarshalJSON implements [Decoding].
func (e *Environment) UnmarshalJSON(data []byte) error {
	type plain Environment
	return Decode(data, (*plain)(e), &e.ObjectMeta, &e.Decoding)
}

// UnmarshalJSON implements [Decoding].
func (p *Package) UnmarshalJSON(data []byte) error {
	type plain Package
	return Decode(data, (*plain)(p), &p.ObjectMeta, &p.Decoding)
}

// UnmarshalJSON implements [Decoding].
func (h *HTTPTrigger) UnmarshalJSON(data []byte) error {
	type plain HTTPTrigger
	return Decode(data, (*plain)(h), &h.ObjectMeta, &h.Decoding)
}

// UnmarshalJSON implements [Decoding].
func (t *TimeTrigger) UnmarshalJSON(data []byte) error {
	type plain TimeTrigger
	return Decode(data, (*plain)(t), &t.ObjectMeta, &t.Decoding)
}

// UnmarshalJSON implements [Decoding].
func (k *KubernetesWatchTrigger) UnmarshalJSON(data []byte) error {
	type plain KubernetesWatchTrigger
	return Decode(data, (*plain)(k), &k.ObjectMeta, &k.Decoding)
}

// UnmarshalJSON implements [Decoding].
func (m *MessageQueueTrigger) UnmarshalJSON(data []byte) error {
	type plain MessageQueueTrigger
	return Decode(data, (*plain)(m), &m.ObjectMeta, &m.Decoding)
}

// UnmarshalJSON implements [Decoding].
func (c *CanaryConfig) UnmarshalJSON(data []byte) error {
	type plain CanaryConfig
	return Decode(data, (*plain)(c), &c.ObjectMeta, &c.Decoding)
}

// UnmarshalJSON implements [Decoding].
func (v *FunctionVersion) UnmarshalJSON(data []byte) error {
	type plain FunctionVersion
	return Decode(data, (*plain)(v), &v.ObjectMeta, &v.Decoding)
}

// UnmarshalJSON implements [Decoding].
func (a *FunctionAlias) UnmarshalJSON(data []byte) error {
	type plain FunctionAlias
	return Decode(data, (*plain)(a), &a.ObjectMeta, &a.Decoding)
}
