package apiserver

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
)

func serviceKind() kind[*corev1.Service] {
	return kind[*corev1.Service]{
		name: "Service", singular: "service", shortNames: []string{"svc"},
		empty: &corev1.Service{}, emptyList: &corev1.ServiceList{},
		columns: []column[*corev1.Service]{
			nameColumn[*corev1.Service](),
			{"Type", func(s *corev1.Service) any { return string(s.Spec.Type) }},
			{"Cluster-IP", func(s *corev1.Service) any { return s.Spec.ClusterIP }},
			ageColumn[*corev1.Service](),
		},
	}
}

// storageService is what Fission's CLI takes the host of an uploaded archive's URL from. Nothing connects to it.
func storageService() *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "fission", Name: "storagesvc", UID: uuid.NewUUID(), CreationTimestamp: metav1.Now(),
			Labels: map[string]string{"application": "fission-storage"},
		},
		Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeClusterIP, ClusterIP: corev1.ClusterIPNone},
	}
}
