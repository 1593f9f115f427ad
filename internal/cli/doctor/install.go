package doctor

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
)

const (
	defaultNamespace = "tenon"
	defaultRelease   = "tenon"

	nameLabel = "app.kubernetes.io/name"
	chartName = "tenon"

	releaseAnnotation          = "meta.helm.sh/release-name"
	releaseNamespaceAnnotation = "meta.helm.sh/release-namespace"
)

// install is where Tenon is, or would be, installed.
type install struct {
	namespace, release string
	deployments        map[rbac.Role]*appsv1.Deployment
}

func (i install) exists() bool { return len(i.deployments) > 0 }

// image returns the image that role is set to run, or "".
func (i install) image(role rbac.Role) string {
	if deployment := i.deployments[role]; deployment != nil {
		for _, c := range deployment.Spec.Template.Spec.Containers {
			if c.Name == string(role) {
				return c.Image
			}
		}
	}
	return ""
}

// controllerFlag returns the last value that the controller is given for a flag, or "".
func (i install) controllerFlag(name string) (value string) {
	if deployment := i.deployments[rbac.Controller]; deployment != nil {
		for _, c := range deployment.Spec.Template.Spec.Containers {
			for _, arg := range c.Args {
				if given, ok := strings.CutPrefix(arg, "--"+name+"="); ok {
					value = given
				}
			}
		}
	}
	return value
}

// hasStandby reports whether the controller is set to keep a standby pool.
func (i install) hasStandby() bool { return cmp.Or(i.controllerFlag("standby-max"), "0") != "0" }

// hasWorkers reports whether the controller is set to use workers.
func (i install) hasWorkers() bool { return i.controllerFlag("workers") == "true" }

// needs reports whether the part of Tenon that a grant is for is turned on.
func (i install) needs(grant rbac.Grant) bool {
	switch grant.Scope {
	case rbac.Standby:
		return i.hasStandby()
	case rbac.Workers:
		return i.hasWorkers()
	}
	return true
}

func (d *doctor) findInstall(ctx context.Context) (install, error) {
	var list appsv1.DeploymentList
	ours := client.MatchingLabels{nameLabel: chartName}
	err := d.client.List(ctx, &list, ours)
	if apierrors.IsForbidden(err) {
		err = d.client.List(ctx, &list, ours, client.InNamespace(cmp.Or(d.options.namespace, defaultNamespace)))
	}
	if err != nil {
		return install{}, fmt.Errorf(
			"cannot look for Tenon at %s; check --kubeconfig, --context and --namespace: %w", d.host, err)
	}
	return pickInstall(list.Items, d.options.namespace)
}

// pickInstall finds Tenon's roles among deployments. It looks in the namespace wanted, or in all if wanted is "".
func pickInstall(deployments []appsv1.Deployment, wanted string) (install, error) {
	found := install{namespace: wanted, deployments: map[rbac.Role]*appsv1.Deployment{}}
	elsewhere := ""
	for _, role := range rbac.Roles() {
		for i := range deployments {
			switch deployment := &deployments[i]; {
			case deployment.Name != role.Account():
			case found.namespace != "" && deployment.Namespace != found.namespace:
				elsewhere = deployment.Namespace
			default:
				found.namespace = deployment.Namespace
				found.deployments[role] = deployment
				found.release = cmp.Or(found.release, deployment.Annotations[releaseAnnotation])
			}
		}
	}
	switch {
	case elsewhere != "" && wanted == "":
		return install{}, fmt.Errorf("the namespaces %s and %s both hold Tenon's Deployments; pick one with -n",
			found.namespace, elsewhere)
	case elsewhere != "" && !found.exists():
		return install{}, fmt.Errorf(
			"a cluster has one install of Tenon, and this one's is not in %s; pass -n %s", wanted, elsewhere)
	}
	found.namespace = cmp.Or(found.namespace, defaultNamespace)
	found.release = cmp.Or(found.release, defaultRelease)
	return found, nil
}
