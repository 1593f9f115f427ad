package apiserver

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver"
	crdclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"

	"github.com/tenon-faas/tenon/api/crds"
)

const (
	bootstrapTimeout = 2 * time.Minute
	bootstrapPoll    = 10 * time.Millisecond
	// crdCreateDelayAge is the age of a CRD below which the server delays each create of its kind, so that other
	// replicas can catch up. There are none here.
	crdCreateDelayAge = 2 * time.Second
)

// bootstrap waits until the server is ready, and stores the CRDs and the namespace default. It returns the sweeper,
// for the caller to run.
func bootstrap(
	ctx context.Context, api *apiserver.CustomResourceDefinitions, gate *namespaceGate, log *slog.Logger,
) (*sweeper, error) {
	ctx, cancel := context.WithTimeout(ctx, bootstrapTimeout)
	defer cancel()
	config := api.GenericAPIServer.LoopbackClientConfig
	core, err := coreclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	var notReady error
	isReady := func(ctx context.Context) (bool, error) {
		notReady = core.RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
		return notReady == nil, nil
	}
	if err := wait.PollUntilContextCancel(ctx, bootstrapPoll, true, isReady); err != nil {
		return nil, fmt.Errorf("not ready after %s: %w", bootstrapTimeout, notReady)
	}

	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceDefault}}
	_, err = core.Namespaces().Create(ctx, namespace, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return nil, err
	}

	definitions, err := crds.All()
	if err != nil {
		return nil, err
	}
	client, err := crdclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	var group errgroup.Group
	for _, crd := range definitions {
		name := crd.Spec.Versions[0].Name
		version := metav1.GroupVersionForDiscovery{GroupVersion: crd.Spec.Group + "/" + name, Version: name}
		api.GenericAPIServer.DiscoveryGroupManager.AddGroup(metav1.APIGroup{
			Name: crd.Spec.Group, Versions: []metav1.GroupVersionForDiscovery{version}, PreferredVersion: version,
		})
		group.Go(func() error {
			if err := storeCRD(ctx, client.CustomResourceDefinitions(), crd); err != nil {
				return fmt.Errorf("store the definition %s: %w", crd.Name, err)
			}
			return awaitEstablished(ctx, api, client.CustomResourceDefinitions(), crd.Name)
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return newSweeper(api, core, gate, log)
}

// storeCRD creates crd, or brings the stored one up to date.
func storeCRD(
	ctx context.Context, client crdclient.CustomResourceDefinitionInterface,
	crd *apiextensionsv1.CustomResourceDefinition,
) error {
	apiextensionsv1.SetDefaults_CustomResourceDefinitionSpec(&crd.Spec)
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		stored, err := client.Get(ctx, crd.Name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			_, err = client.Create(ctx, crd, metav1.CreateOptions{})
		case err == nil && !equality.Semantic.DeepEqual(stored.Spec, crd.Spec):
			stored.Spec = crd.Spec
			_, err = client.Update(ctx, stored, metav1.UpdateOptions{})
		}
		return err
	})
}

// awaitEstablished waits until a CRD is established, and backdates that by more than crdCreateDelayAge, so that no
// create is delayed.
func awaitEstablished(
	ctx context.Context, api *apiserver.CustomResourceDefinitions,
	client crdclient.CustomResourceDefinitionInterface, name string,
) error {
	lister := api.Informers.Apiextensions().V1().CustomResourceDefinitions().Lister()
	return wait.PollUntilContextCancel(ctx, bootstrapPoll, true, func(ctx context.Context) (bool, error) {
		crd, _ := lister.Get(name) // nil until the server has seen it
		if crd == nil || !apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established) {
			return false, nil
		}
		crd = crd.DeepCopy()
		established := apihelpers.FindCRDCondition(crd, apiextensionsv1.Established)
		if time.Since(established.LastTransitionTime.Time) > crdCreateDelayAge {
			return true, nil
		}
		established.LastTransitionTime = metav1.NewTime(time.Now().Add(-2 * crdCreateDelayAge))
		if _, err := client.UpdateStatus(ctx, crd, metav1.UpdateOptions{}); !apierrors.IsConflict(err) {
			return false, err
		}
		return false, nil
	})
}
