package doctor

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
)

// probeImage returns Tenon's image, or "" if doctor does not know it.
func (d *doctor) probeImage() string {
	return cmp.Or(d.options.image, d.install.image(rbac.Controller))
}

// inProbeNamespace calls run with a temporary namespace, which has the given Pod Security level and probeAccount.
func (d *doctor) inProbeNamespace(
	ctx context.Context, level string, run func(namespace string) ([]finding, error),
) (findings []finding, err error) {
	// An interrupt must not cancel the namespace's creation, whose result would then be unknown, nor its deletion.
	uninterrupted := context.WithoutCancel(ctx)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		GenerateName: "tenon-doctor-",
		Labels:       map[string]string{probeLabel: "namespace", "pod-security.kubernetes.io/enforce": level},
	}}
	if err := d.client.Create(uninterrupted, namespace); err != nil {
		return nil, err
	}
	defer func() {
		if err := d.client.Delete(uninterrupted, namespace); client.IgnoreNotFound(err) != nil {
			findings = append(findings, warning.finding("The probe's namespace is left over: %v", err).
				fix("Delete it:", d.kubectl("delete", "namespace", namespace.Name)))
		}
	}()
	// The account named default appears only some time after its namespace.
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: probeAccount}}
	if err := d.client.Create(ctx, account); err != nil {
		return nil, err
	}
	return run(namespace.Name)
}
