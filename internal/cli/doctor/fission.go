package doctor

import (
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// fissionProgram is the program, and the image, that all of Fission's components run.
const fissionProgram = "fission-bundle"

func (d *doctor) checkFission(ctx context.Context) ([]finding, error) {
	var list appsv1.DeploymentList
	if err := d.client.List(ctx, &list); err != nil {
		return nil, err
	}
	var names, commands []string
	for _, deployment := range list.Items {
		if !runsFission(&deployment) {
			continue
		}
		names = append(names, deployment.Namespace+"/"+deployment.Name)
		commands = append(commands,
			d.kubectl("scale", "deployment", deployment.Name, "-n", deployment.Namespace, "--replicas=0"))
	}
	if len(names) == 0 {
		return []finding{passed.finding("Fission is not running.")}, nil
	}
	return []finding{failed.finding("Fission is running, and would act on the same objects as Tenon:").with(names...).
		fix("See what tenon migrate reports, and follow docs/operator/fission.md. "+
			"Once its --apply has copied the archives, stop all of Fission:", commands...)}, nil
}

func runsFission(deployment *appsv1.Deployment) bool {
	runsBundle := func(c corev1.Container) bool {
		return strings.Contains(c.Image, fissionProgram) || slices.Contains(c.Command, "/"+fissionProgram)
	}
	return replicas(deployment) > 0 && slices.ContainsFunc(deployment.Spec.Template.Spec.Containers, runsBundle)
}
