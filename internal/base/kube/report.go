package kube

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
)

// SettleTime is how long a controller delays two kinds of write to a status. One is the report of a problem, since
// objects that are applied together arrive one by one, and the problem may be gone with the next. The other is any
// report on a tenant that has just been added, whose first call should not compete with those writes.
const SettleTime = 300 * time.Millisecond

// maxMessage is the length that Kubernetes allows an Event's message.
const maxMessage = 1024

// Verdict is a controller's conclusion about an object, which becomes its Ready condition.
type Verdict struct {
	Ready           bool
	Reason, Message string
	// Warn asks for a warning Event when the verdict is new.
	Warn bool
}

// Problem returns the verdict on an object that someone must fix.
func Problem(reason, message string) Verdict {
	return Verdict{Reason: reason, Message: message, Warn: true}
}

// Apply returns a copy of conditions with v as the Ready condition, and whether that differs from the one before.
func (v Verdict) Apply(conditions []metav1.Condition, generation int64) ([]metav1.Condition, bool) {
	ready := metav1.Condition{
		Type: fissionv1.ConditionReady, Status: metav1.ConditionFalse,
		Reason: v.Reason, Message: Excerpt(v.Message), ObservedGeneration: generation,
	}
	if v.Ready {
		ready.Status = metav1.ConditionTrue
	}
	conditions = slices.Clone(conditions)
	changed := meta.SetStatusCondition(&conditions, ready)
	return conditions, changed
}

// Report writes the given status fields of obj, and the Event that v asks for.
func (c *Conn) Report(ctx context.Context, obj client.Object, status any, v Verdict) error {
	return c.report(ctx, obj, "", status, v)
}

// ReportIfUnchanged is Report, but fails with a conflict if obj is not the latest version. It is for a write that
// would be wrong if the stored status had changed meanwhile.
func (c *Conn) ReportIfUnchanged(ctx context.Context, obj client.Object, status any, v Verdict) error {
	return c.report(ctx, obj, obj.GetResourceVersion(), status, v)
}

func (c *Conn) report(ctx context.Context, obj client.Object, version string, status any, v Verdict) error {
	if err := c.patchStatus(ctx, obj, version, types.MergePatchType, status); err != nil {
		return err
	}
	if v.Warn {
		c.Warn(obj, v.Reason, v.Message)
	}
	return nil
}

// SetNamespaceCondition writes one condition, and leaves the others as they are.
func (c *Conn) SetNamespaceCondition(
	ctx context.Context, ns *corev1.Namespace, condition corev1.NamespaceCondition,
) error {
	status := corev1.NamespaceStatus{Conditions: []corev1.NamespaceCondition{condition}}
	return c.patchStatus(ctx, ns, "", types.StrategicMergePatchType, status)
}

// patchStatus names the UID, so that it never writes to a later object of the same name.
// Unless version is blank, the object must have that resource version too.
func (c *Conn) patchStatus(
	ctx context.Context, obj client.Object, version string, patchType types.PatchType, status any,
) error {
	metadata := map[string]any{"uid": obj.GetUID()}
	if version != "" {
		metadata["resourceVersion"] = version
	}
	patch, err := json.Marshal(map[string]any{"metadata": metadata, "status": status})
	if err != nil {
		return err
	}
	err = c.Client.Status().Patch(ctx, obj.DeepCopyObject().(client.Object), client.RawPatch(patchType, patch))
	return client.IgnoreNotFound(err)
}

// Note leaves an ordinary Event on obj.
func (c *Conn) Note(obj runtime.Object, reason, message string) {
	c.recorder.Event(subject(obj), corev1.EventTypeNormal, reason, Excerpt(message))
}

// Warn leaves a warning Event on obj.
func (c *Conn) Warn(obj runtime.Object, reason, message string) {
	c.recorder.Event(subject(obj), corev1.EventTypeWarning, reason, Excerpt(message))
}

// subject returns what an Event about obj refers to. It puts a Namespace's Events in that namespace, where its tenant
// can read them, and not in default.
func subject(obj runtime.Object) runtime.Object {
	if ns, ok := obj.(*corev1.Namespace); ok {
		return &corev1.ObjectReference{
			APIVersion: "v1", Kind: "Namespace", Namespace: ns.Name, Name: ns.Name, UID: ns.UID,
		}
	}
	return obj
}

// Excerpt shortens a text to fit an Event. It keeps both ends, since languages
// differ in which end of a trace holds the error.
func Excerpt(text string) string {
	if len(text) > maxMessage {
		const gap = "\n[…]\n"
		half := (maxMessage - len(gap)) / 2
		text = text[:half] + gap + text[len(text)-half:]
	}
	return strings.ToValidUTF8(text, "")
}
