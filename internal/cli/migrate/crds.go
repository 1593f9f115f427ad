package migrate

import (
	"context"
	"fmt"
	"strings"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/api/crds"
	"github.com/tenon-faas/tenon/internal/cli"
)

type definition = apiextensionsv1.CustomResourceDefinition

// eachCRD visits each of Tenon's CRDs, together with the cluster's CRD of that name, which is nil if there is none.
func (m *migration) eachCRD(ctx context.Context, visit func(want, have *definition) error) error {
	all, err := crds.All()
	if err != nil {
		return err
	}
	for _, want := range all {
		have := &definition{}
		if err = m.cluster.Get(ctx, client.ObjectKeyFromObject(want), have); apierrors.IsNotFound(err) {
			have, err = nil, nil
		}
		if err == nil {
			err = visit(want, have)
		}
		if err != nil {
			return fmt.Errorf("the CRD %s: %w", want.Name, err)
		}
	}
	return nil
}

// checkCRDs warns if another tool manages the CRDs, and returns how many CRDs --apply would write.
func (m *migration) checkCRDs(ctx context.Context) (count int, err error) {
	err = m.eachCRD(ctx, func(want, have *definition) error {
		if have == nil || !crds.Same(have, want) {
			count++
		}
		if owner := ownerOf(have); owner != "" {
			m.findings.add(warning, "crds", "",
				"Fission's CRDs are managed by "+owner+". It may put them back, "+
					"or delete them and with them every function.",
				"Have it let go of them, without deleting them, before you remove Fission there.")
		}
		return nil
	})
	return count, err
}

// ownerOf names the tool that manages a CRD, or returns "" for none and for Tenon's chart. Fission's chart has no CRDs.
func ownerOf(crd *definition) string {
	switch {
	case crd == nil:
		return ""
	case crd.Labels["app.kubernetes.io/name"] == "tenon":
		return ""
	case crd.Annotations["argocd.argoproj.io/tracking-id"]+crd.Labels["argocd.argoproj.io/instance"] != "":
		return "Argo CD"
	case crd.Labels["kustomize.toolkit.fluxcd.io/name"] != "":
		return "Flux's Kustomization " + crd.Labels["kustomize.toolkit.fluxcd.io/name"]
	case crd.Annotations["meta.helm.sh/release-name"] != "":
		return "the Helm release " + crd.Annotations["meta.helm.sh/release-name"]
	case crd.Labels["app.kubernetes.io/instance"] != "":
		return "the application " + crd.Labels["app.kubernetes.io/instance"]
	}
	return ""
}

// updateCRDs creates the missing CRDs and replaces the others' specs in place, which touches none of their objects.
func (m *migration) updateCRDs(ctx context.Context, printf cli.Printf) error {
	var written []string
	err := m.eachCRD(ctx, func(want, have *definition) (err error) {
		switch {
		case have == nil:
			err = m.cluster.Create(ctx, want)
		case crds.Same(have, want):
			return m.awaitServed(ctx, have)
		default:
			have.Spec = want.Spec
			err = m.cluster.Update(ctx, have)
		}
		if err != nil {
			return err
		}
		written = append(written, want.Spec.Names.Plural)
		return m.awaitServed(ctx, want)
	})
	if len(written) > 0 {
		printf("wrote the CRDs of %s", strings.Join(written, ", "))
	}
	return err
}

// awaitServed waits until a CRD is established, and its kind is in the discovery data that clients use.
func (m *migration) awaitServed(ctx context.Context, crd *definition) error {
	served := func(ctx context.Context) (bool, error) {
		var have definition
		if err := m.cluster.Get(ctx, client.ObjectKeyFromObject(crd), &have); err != nil {
			return false, err
		}
		kind := schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Spec.Names.Kind}
		_, err := m.cluster.RESTMapper().RESTMapping(kind, crd.Spec.Versions[0].Name)
		return err == nil && apihelpers.IsCRDConditionTrue(&have, apiextensionsv1.Established), nil
	}
	return wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true, served)
}
