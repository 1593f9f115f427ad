package doctor

import (
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// oldestKubernetes is the first version that serves ValidatingAdmissionPolicy as v1.
const oldestKubernetes = "1.30"

func (d *doctor) checkServer(context.Context) ([]finding, error) {
	info, err := d.discovery.ServerVersion()
	if err != nil {
		return nil, err
	}
	served, err := d.discovery.ServerResourcesForGroupVersion(admissionv1.SchemeGroupVersion.String())
	if client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	policies := err == nil && slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool {
		return r.Kind == "ValidatingAdmissionPolicy"
	})
	return []finding{judgeServer(info.GitVersion, policies)}, nil
}

func judgeServer(gitVersion string, servesPolicies bool) finding {
	v, err := version.ParseGeneric(gitVersion)
	switch {
	case err != nil:
		return undetermined(fmt.Errorf("reading the server's version: %w", err))
	case v.LessThan(version.MustParseGeneric(oldestKubernetes)):
		return failed.finding("Kubernetes %s is too old.", gitVersion).
			fix("Upgrade the cluster to " + oldestKubernetes + " or later.")
	case !servesPolicies:
		return failed.finding("Kubernetes %s does not serve ValidatingAdmissionPolicy.", gitVersion).
			fix("Switch it on in the API server's --runtime-config, for " +
				admissionv1.SchemeGroupVersion.String() + ".")
	}
	return passed.finding("Kubernetes %s, with ValidatingAdmissionPolicy.", gitVersion)
}
