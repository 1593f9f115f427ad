package pod

import (
	"cmp"
	"context"
	"fmt"
	"io"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/agent/link"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/permission"
	"github.com/tenon-faas/tenon/internal/runtimes"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// The limits of one build.
const (
	buildMemory = 2 << 30
	buildDisk   = 2 << 30
)

// Language returns the built-in runtime of an environment, or why it has none.
func (c *Config) Language(env *fissionv1.Environment) (runtimes.Language, error) {
	s, err := c.shapeOf(env, nil)
	if err != nil {
		return "", err
	}
	if s.Language != "" {
		return s.Language, nil
	}
	if language, err := runtimes.ForImage(env.Spec.Runtime.Image); err == nil && language != runtimes.Go {
		return language, nil // their source runs as it is
	}
	return "", fmt.Errorf("builder images are not run; build on your side and send the result as spec.deployment, or for Go use the image %s", c.Images[runtimes.Go])
}

// RunBuild runs a shell script in a pod of its own, on the environment's image,
// in the directory that the zip source unpacks to. The script writes its result to $1.
func (b *Backend) RunBuild(ctx context.Context, t tenant.Tenant, env *fissionv1.Environment, script string, source *io.SectionReader, result, log io.Writer) error {
	s, err := b.shapeOf(env, nil)
	if err != nil {
		return err
	}
	s.Spec.ServiceAccountName, s.Memory = permission.BuilderAccount, buildMemory
	s.Labels = map[string]string{"tenon.dev/build": "true"}
	s.Spec.Containers[0].Resources = corev1.ResourceRequirements{
		Limits: corev1.ResourceList{
			corev1.ResourceMemory:           *resource.NewQuantity(buildMemory, resource.BinarySI),
			corev1.ResourceEphemeralStorage: *resource.NewQuantity(buildDisk, resource.BinarySI),
		},
		Requests: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("256Mi"), corev1.ResourceCPU: b.CPU, corev1.ResourceEphemeralStorage: {}},
	}

	starting, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	i, err := b.start(starting, t, s.template(), func(why *executor.Error) {
		if why.Reason != reasonUnschedulable {
			giveUp(why)
		}
	})
	if err != nil {
		return fmt.Errorf("the build's pod did not start: %w", cmp.Or(context.Cause(starting), err))
	}
	defer func() { go i.Stop() }()
	reply, err := i.ask(ctx, link.Request{
		Verb: link.Build, Code: &link.Code{Size: source.Size(), Name: "source"},
		Command: []string{"/bin/sh", "-c", script, "build", link.CodeDir + "/" + link.BuildResult},
	}, source, result)
	if ending := reply.Ending; ending != nil {
		_, _ = io.WriteString(log, ending.Output)
		if ending.MemoryLimit = buildMemory; !ending.Success() {
			return fmt.Errorf("the build %s", ending.Exit)
		}
	}
	if err != nil || reply.Error != "" {
		return i.failure(ctx, reply, err, " while being built")
	}
	return nil
}
