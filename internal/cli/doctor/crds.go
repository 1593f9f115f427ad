package doctor

import (
	"context"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/api/crds"
	"github.com/tenon-faas/tenon/internal/base/version"
)

type definition = apiextensionsv1.CustomResourceDefinition

// crdSurvey groups the names of Tenon's CRDs by what is wrong with the cluster's CRD of the same name.
type crdSurvey struct {
	absent, different, unestablished []string
	// foreign are the CRDs that Helm would refuse to adopt into this release.
	foreign []string
}

func (d *doctor) checkCRDs(ctx context.Context) ([]finding, error) {
	wanted, err := crds.All()
	if err != nil {
		return nil, err
	}
	var survey crdSurvey
	for _, want := range wanted {
		var got definition
		switch err := d.client.Get(ctx, client.ObjectKeyFromObject(want), &got); {
		case apierrors.IsNotFound(err):
			survey.absent = append(survey.absent, want.Name)
		case err != nil:
			return nil, err
		default:
			survey.add(&got, want, d.install)
		}
	}
	if d.install.exists() {
		return d.judgeInstalledCRDs(survey), nil
	}
	return []finding{d.judgeEarlierCRDs(survey)}, nil
}

func (s *crdSurvey) add(got, want *definition, i install) {
	if !crds.Same(got, want) {
		s.different = append(s.different, got.Name)
	}
	if got.DeletionTimestamp != nil || !apihelpers.IsCRDConditionTrue(got, apiextensionsv1.Established) {
		s.unestablished = append(s.unestablished, got.Name)
	}
	if got.Labels[nameLabel] != chartName || got.Annotations[releaseNamespaceAnnotation] != i.namespace {
		s.foreign = append(s.foreign, got.Name)
	}
}

// judgeEarlierCRDs judges the CRDs of a cluster on which Tenon is not installed yet.
func (d *doctor) judgeEarlierCRDs(s crdSurvey) finding {
	const keep = "Do not delete them, which would delete their objects. "
	takeOver := d.applyChart("--take-ownership", "--force-conflicts")
	switch {
	case len(s.foreign) > 0 && len(s.different) > 0:
		return failed.finding("CRDs of Fission, or of another version of Tenon, are in the way:").with(s.different...).
			fix(keep+"Let the chart replace them"+helm3, takeOver)
	case len(s.foreign) > 0:
		return warning.finding("Tenon's CRDs exist already, but Helm will not adopt them by itself:").
			with(s.foreign...).
			fix(keep+"Install with --set crds.install=false, or let the chart take them over:",
				d.applyChart("--take-ownership"))
	case len(s.different) > 0:
		return warning.finding("An earlier install left CRDs of another version:").with(s.different...).
			fix(keep+"An install under the same release name replaces them:", d.applyChart())
	}
	return passed.finding("No CRD is in the way.")
}

func (d *doctor) judgeInstalledCRDs(s crdSurvey) []finding {
	var findings []finding
	apply := d.applyChart("--set", "crds.install=true", "--take-ownership", "--force-conflicts")
	if len(s.absent) > 0 {
		findings = append(findings, failed.finding("CRDs are missing:").with(s.absent...).
			fix("Apply the chart again:", d.applyChart("--set", "crds.install=true")))
	}
	if len(s.different) > 0 {
		findings = append(findings, failed.finding("CRDs differ from those of this tenon, %s:", version.Get().Version).
			with(s.different...).
			fix("Run the doctor of the installed version. If this is it, apply the chart again"+helm3, apply))
	}
	if len(s.unestablished) > 0 {
		findings = append(findings, failed.finding("CRDs are not established, or are being deleted:").
			with(s.unestablished...).
			fix("Their conditions say why:", d.kubectl(append([]string{"describe", "crd"}, s.unestablished...)...)))
	}
	if len(findings) == 0 {
		findings = append(findings, passed.finding("Every CRD is established, and the same as this tenon's."))
	}
	return findings
}
