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
	// holdsAnnotation stores the request's claimKey, and sinceAnnotation the claim's time, for the next leader.
	holdsAnnotation, sinceAnnotation = ownPrefix + "holds", ownPrefix + "since"
	// copiedAnnotation lists the annotations that were copied from the trigger, so that they can be removed again.
	// Ingress controllers add others, which must stay.
	copiedAnnotation = ownPrefix + "copied"
	// These are Fission's labels.
	triggerLabel, namespaceLabel = "triggerName", "triggerNamespace"

	routerService, routerPort = "router", 80
)

// nameOf returns the name of a trigger's Ingress. It is unique, since neither of its parts can have a dot.
func nameOf(trigger types.NamespacedName) string { return trigger.Namespace + "." + trigger.Name }

// triggerOf returns the trigger that an Ingress was made for, and false if Tenon did not make the Ingress.
func triggerOf(ingress *networkingv1.Ingress) (types.NamespacedName, bool) {
	namespace, name, ok := strings.Cut(ingress.Name, ".")
	return types.NamespacedName{Namespace: namespace, Name: name}, ok && ingress.Labels[TenantLabel] == namespace
}

// object returns the Ingress for a request that has a draft.
func (r *request) object(namespace, class string) *networkingv1.Ingress {
	d := r.draft
	ingress := &networkingv1.Ingress{ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, Name: nameOf(r.key()),
		Labels: map[string]string{
			TenantLabel:         r.trigger.Namespace,
			kube.ManagedByLabel: kube.ManagedBy,
			triggerLabel:        r.trigger.Name,
			namespaceLabel:      r.trigger.Namespace,
		},
		Annotations: map[string]string{
			holdsAnnotation: r.claimKey(), sinceAnnotation: r.since.UTC().Format(time.RFC3339Nano),
			copiedAnnotation: strings.Join(slices.Sorted(maps.Keys(d.annotations)), ","),
		},
	}}
	maps.Copy(ingress.Annotations, d.annotations)
	if class != "" && d.annotations[classAnnotation] == "" {
		ingress.Spec.IngressClassName = &class
	}
	path := networkingv1.HTTPIngressPath{Path: d.path, PathType: new(networkingv1.PathTypeImplementationSpecific)}
	path.Backend.Service = &networkingv1.IngressServiceBackend{
		Name: routerService, Port: networkingv1.ServiceBackendPort{Number: routerPort},
	}
	rule := networkingv1.IngressRule{Host: d.host}
	rule.HTTP = &networkingv1.HTTPIngressRuleValue{Paths: []networkingv1.HTTPIngressPath{path}}
	ingress.Spec.Rules = []networkingv1.IngressRule{rule}
	if d.secret != "" {
		ingress.Spec.TLS = []networkingv1.IngressTLS{{SecretName: d.secret, Hosts: strings.Fields(d.host)}}
	}
	return ingress
}

// merged returns a copy of found in which everything that Tenon decides is as in wanted.
func merged(found, wanted *networkingv1.Ingress) *networkingv1.Ingress {
	out := found.DeepCopy()
	for name := range strings.SplitSeq(found.Annotations[copiedAnnotation], ",") {
		delete(out.Annotations, name)
	}
	for name, value := range wanted.Annotations {
		metav1.SetMetaDataAnnotation(&out.ObjectMeta, name, value)
	}
	maps.Copy(out.Labels, wanted.Labels)
	out.Spec = *wanted.Spec.DeepCopy()
	if out.Spec.IngressClassName == nil && wanted.Annotations[classAnnotation] == "" {
		out.Spec.IngressClassName = found.Spec.IngressClassName // the API server fills in the default
	}
	return out
}
