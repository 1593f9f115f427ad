package workload

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/faults/history"
)

const environment = "node"

// kubernetesAPI is a tenant that applies objects, as with kubectl.
type kubernetesAPI struct {
	w          *Workload
	name, plan string
	// live has each function whose last change is known to have gone live.
	live map[history.Function]*fissionv1.Function
}

func (*kubernetesAPI) via() history.Via { return history.Kubernetes }

func (k *kubernetesAPI) namespace() string { return k.name }

func (k *kubernetesAPI) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: k.name, Name: name}
}

func (k *kubernetesAPI) signUp(ctx context.Context) error {
	k.live = map[history.Function]*fissionv1.Function{}
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: k.name}}
	return k.apply(ctx, ns, func() {
		ns.Labels = labels.Merge(ns.Labels, labels.Set{tenant.Label: "true", tenant.PlanLabel: k.plan})
	})
}

// apply creates or updates obj, after shape has edited it. An update names the version that was read, so a write that
// timed out cannot land on top of a later one.
func (k *kubernetesAPI) apply(ctx context.Context, obj client.Object, shape func()) error {
	what := fmt.Sprintf("apply %T %s", obj, client.ObjectKeyFromObject(obj))
	return k.w.request(ctx, kubeTimeout, what, func(ctx context.Context) error {
		return retry.RetryOnConflict(retry.DefaultRetry, func() error {
			err := k.w.target.Kube.Get(ctx, client.ObjectKeyFromObject(obj), obj)
			shape()
			switch {
			case apierrors.IsNotFound(err):
				return k.w.target.Kube.Create(ctx, obj)
			case err == nil:
				return k.w.target.Kube.Update(ctx, obj)
			}
			return err
		})
	})
}

func (k *kubernetesAPI) deploy(ctx context.Context, d deployment) (_ func(context.Context) bool, err error) {
	code := fissionv1.Archive{Type: "literal", Literal: k.w.source(d.Stamp)}
	if d.archive {
		if code, err = k.w.upload(ctx, zipped(code.Literal)); err != nil {
			return nil, err
		}
	}
	// Only a new revision shows that a change in place is live, so the previous revision must be known.
	fn := k.live[d.Function]
	delete(k.live, d.Function)
	if d.inPlace && d.exists && fn != nil {
		err = k.applyPackage(ctx, d.Name, fn.Spec.Package.PackageRef.Name, code)
	} else {
		fn, err = k.applyAll(ctx, d, code)
	}
	return func(ctx context.Context) bool { return k.confirm(ctx, d.Function, fn) }, err
}

func (k *kubernetesAPI) applyPackage(ctx context.Context, function, name string, code fissionv1.Archive) error {
	pkg := &fissionv1.Package{ObjectMeta: k.meta(name)}
	return k.apply(ctx, pkg, func() {
		pkg.Labels = labels.Set{"of": function, "name": name}
		pkg.Spec.Environment.Name = environment
		pkg.Spec.Deployment = code
	})
}

// applyAll gives the function a new Package, and deletes the others.
func (k *kubernetesAPI) applyAll(
	ctx context.Context, d deployment, code fissionv1.Archive,
) (*fissionv1.Function, error) {
	env := &fissionv1.Environment{ObjectMeta: k.meta(environment)}
	trigger := &fissionv1.HTTPTrigger{ObjectMeta: k.meta(d.Name)}
	fn := &fissionv1.Function{ObjectMeta: k.meta(d.Name)}
	pkg := fmt.Sprint(d.Name, "-v", d.Version)
	err := k.apply(ctx, env, func() { env.Spec.Version, env.Spec.Runtime.Image = 3, "tenon.dev/runtime/nodejs" })
	if err == nil {
		err = k.apply(ctx, trigger, func() {
			trigger.Spec.RelativeURL = "/" + d.Name
			trigger.Spec.Methods = []string{http.MethodGet, http.MethodPost}
			trigger.Spec.FunctionReference = fissionv1.FunctionReference{Type: fissionv1.ReferenceByName, Name: d.Name}
		})
	}
	if err == nil {
		err = k.applyPackage(ctx, d.Name, pkg, code)
	}
	if err == nil {
		err = k.apply(ctx, fn, func() {
			fn.Spec.Environment.Name = environment
			fn.Spec.Package.PackageRef.Name = pkg
			fn.Spec.Package.FunctionName = "main"
			fn.Spec.RequestsPerPod, fn.Spec.IdleTimeout = 50, new(3600)
		})
	}
	if err == nil {
		_ = k.deletePackages(ctx, "of="+d.Name+",name!="+pkg) // if this fails, the next change deletes them
	}
	return fn, err
}

// confirm waits for the status to show another revision, of the generation that was written.
func (k *kubernetesAPI) confirm(ctx context.Context, f history.Function, written *fissionv1.Function) bool {
	ctx, cancel := context.WithTimeout(ctx, reconcileTimeout)
	defer cancel()
	return retryUntilDone(ctx, func() error {
		var fn fissionv1.Function
		if err := k.w.target.Kube.Get(ctx, client.ObjectKeyFromObject(written), &fn); err != nil {
			return err
		}
		ready := meta.FindStatusCondition(fn.Status.Conditions, fissionv1.ConditionReady)
		deployed := ready != nil && ready.Reason == "Deployed" && ready.ObservedGeneration == written.Generation
		if !deployed || fn.Status.Revision == written.Status.Revision {
			return errors.New("not yet")
		}
		k.live[f] = &fn
		return nil
	})
}

func (k *kubernetesAPI) remove(ctx context.Context, function string) error {
	what := fmt.Sprintf("delete the function %s/%s", k.name, function)
	err := k.w.request(ctx, kubeTimeout, what, func(ctx context.Context) error {
		return client.IgnoreNotFound(k.w.target.Kube.Delete(ctx, &fissionv1.Function{ObjectMeta: k.meta(function)}))
	})
	if err != nil {
		return err
	}
	return k.deletePackages(ctx, "of="+function)
}

func (k *kubernetesAPI) deletePackages(ctx context.Context, selector string) error {
	what := fmt.Sprintf("delete the packages %s in %s", selector, k.name)
	return k.w.request(ctx, kubeTimeout, what, func(ctx context.Context) error {
		parsed, err := labels.Parse(selector)
		if err != nil {
			return err
		}
		return k.w.target.Kube.DeleteAllOf(ctx, &fissionv1.Package{},
			client.InNamespace(k.name), client.MatchingLabelsSelector{Selector: parsed})
	})
}
