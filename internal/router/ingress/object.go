package ingress

import (
	"maps"
	"slices"
	"strings"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/kube"
)

const (
	ownPrefix = "tenon.dev/"
	// TenantLabel marks an Ingress as Tenon's, and names its tenant.
	TenantLabel = ownPrefix + "ingress-of"
	// holdsAnnotation has its request's subject, and sinceAnnotation its time, for the next leader.
	holdsAnnotation, sinceAnnotation = ownPrefix + "holds", ownPrefix + "since"
	// copiedAnnotation lists the tenant's annotations. Ingress controllers add others, which stay.
	copiedAnnotation = ownPrefix + "copied"
	// These are Fission's labels.
	triggerLabel, namespaceLabel = "triggerName", "triggerNamespace"

	routerService, routerPort = "router", 80
)

// nameOf is another for each trigger, since neither part can have a dot.
func nameOf(trigger types.NamespacedName) string { return trigger.Namespace + "." + trigger.Name }

// triggerOf reports false for an Ingress that Tenon did not make.
func triggerOf(ingress *networkingv1.Ingress) (types.NamespacedName, bool) {
	namespace, name, ok := strings.Cut(ingress.Name, ".")
	return types.NamespacedName{Namespace: namespace, Name: name}, ok && ingress.Labels[TenantLabel] == namespace
}

func (r *request) object(namespace, class string) *networkingv1.Ingress {
	d := r.draft
	ingress := &networkingv1.Ingress{ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, Name: nameOf(r.key()),
		Labels: map[string]string{TenantLabel: r.trigger.Namespace, kube.ManagedByLabel: kube.ManagedBy, triggerLabel: r.trigger.Name, namespaceLabel: r.trigger.Namespace},
		Annotations: map[string]string{
			holdsAnnotation: r.subject(), sinceAnnotation: r.since.UTC().Format(time.RFC3339Nano),
			copiedAnnotation: strings.Join(slices.Sorted(maps.Keys(d.annotations)), ","),
		},
	}}
	maps.Copy(ingress.Annotations, d.annotations)
	if class != "" && d.annotations[classAnnotation] == "" {
		ingress.Spec.IngressClassName = &class
	}
	backend := networkingv1.IngressBackend{Service: &networkingv1.IngressServiceBackend{Name: routerService, Port: networkingv1.ServiceBackendPort{Number: routerPort}}}
	ingress.Spec.Rules = []networkingv1.IngressRule{{Host: d.host, IngressRuleValue: networkingv1.IngressRuleValue{HTTP: &networkingv1.HTTPIngressRuleValue{
		Paths: []networkingv1.HTTPIngressPath{{Path: d.path, PathType: new(networkingv1.PathTypeImplementationSpecific), Backend: backend}},
	}}}}
	if d.secret != "" {
		ingress.Spec.TLS = []networkingv1.IngressTLS{{SecretName: d.secret, Hosts: strings.Fields(d.host)}}
	}
	return ingress
}

// repaired returns found with all that Tenon decides as it is in wanted.
func repaired(found, wanted *networkingv1.Ingress) *networkingv1.Ingress {
	out := found.DeepCopy()
	for name := range strings.SplitSeq(found.Annotations[copiedAnnotation], ",") {
		delete(out.Annotations, name)
	}
	for name, value := range wanted.Annotations {
		metav1.SetMetaDataAnnotation(&out.ObjectMeta, name, value)
	}
	maps.Copy(out.Labels, wanted.Labels)
	if out.Spec = *wanted.Spec.DeepCopy(); out.Spec.IngressClassName == nil && wanted.Annotations[classAnnotation] == "" {
		out.Spec.IngressClassName = found.Spec.IngressClassName // the API server fills in the default
	}
	return out
}
