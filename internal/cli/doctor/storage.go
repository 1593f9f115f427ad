package doctor

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
)

// The PersistentVolumeClaim that the chart makes by default.
const (
	defaultClaim     = "tenon-storage"
	defaultClaimSize = "8Gi"
)

const provideVolume = "Install a storage provisioner with a default StorageClass, " +
	"or create a ReadWriteOnce PersistentVolume with no class"

// checkVolumes asks whether the chart's claim would get a volume.
func (d *doctor) checkVolumes(ctx context.Context) ([]finding, error) {
	var kept corev1.PersistentVolumeClaim
	err := d.client.Get(ctx, client.ObjectKey{Namespace: d.install.namespace, Name: defaultClaim}, &kept)
	if err == nil && kept.Status.Phase == corev1.ClaimBound {
		return []finding{passed.finding("The claim %s is still bound, from an earlier install.", defaultClaim)}, nil
	}
	var classes storagev1.StorageClassList
	if err := d.client.List(ctx, &classes); err != nil {
		return nil, err
	}
	for _, class := range classes.Items {
		if class.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" {
			return []finding{passed.finding("The default StorageClass is %s.", class.Name)}, nil
		}
	}
	var volumes corev1.PersistentVolumeList
	if err := d.client.List(ctx, &volumes); err != nil {
		return nil, err
	}
	return []finding{d.judgeVolumes(classes.Items, volumes.Items)}, nil
}

// judgeVolumes looks for a class or a free volume that the claim could use, on a cluster with no default StorageClass.
func (d *doctor) judgeVolumes(classes []storagev1.StorageClass, volumes []corev1.PersistentVolume) finding {
	verdict := failed.finding("There is no StorageClass, and no free PersistentVolume.").
		fix(provideVolume + ", of " + defaultClaimSize + ".")
	if len(classes) > 0 {
		verdict = warning.finding("No StorageClass is the default.").
			with(textsOf(classes, func(c storagev1.StorageClass) string { return c.Name })...).
			fix("Name one when you install:",
				d.applyChart("--set", "storage.persistence.storageClass="+classes[0].Name))
	}
	for _, volume := range volumes {
		switch size := volume.Spec.Capacity.Storage(); {
		case !availableToChart(&volume, d.install.namespace):
		case volume.Spec.StorageClassName == "" && size.Cmp(resource.MustParse(defaultClaimSize)) >= 0:
			return passed.finding("The PersistentVolume %s (%s) is free.", volume.Name, size)
		default:
			verdict = warning.finding("The PersistentVolume %s (%s) is free, "+
				"but the chart's default claim does not match it.", volume.Name, size).
				fix("Ask for it when you install:", d.applyChart(
					"--set", "storage.persistence.size="+size.String(),
					"--set", "storage.persistence.storageClass="+volume.Spec.StorageClassName))
		}
	}
	return verdict
}

// availableToChart reports whether the chart's claim in namespace could bind to a volume, size and class aside.
func availableToChart(volume *corev1.PersistentVolume, namespace string) bool {
	reserved := volume.Spec.ClaimRef
	return volume.Status.Phase == corev1.VolumeAvailable &&
		slices.Contains(volume.Spec.AccessModes, corev1.ReadWriteOnce) &&
		(reserved == nil || reserved.Namespace == namespace && reserved.Name == defaultClaim)
}

// checkClaim checks that the PersistentVolumeClaim which storage mounts is bound.
func (d *doctor) checkClaim(ctx context.Context) ([]finding, error) {
	key := client.ObjectKey{Namespace: d.install.namespace, Name: defaultClaim}
	if deployment := d.install.deployments[rbac.Storage]; deployment != nil {
		volumes := deployment.Spec.Template.Spec.Volumes
		at := slices.IndexFunc(volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil })
		if at < 0 {
			return []finding{passed.finding("Storage mounts no claim, and with S3 and NATS needs none.")}, nil
		}
		key.Name = volumes[at].PersistentVolumeClaim.ClaimName
	}
	var claim corev1.PersistentVolumeClaim
	switch err := d.client.Get(ctx, key, &claim); {
	case apierrors.IsNotFound(err):
		return []finding{failed.finding("The claim %s does not exist.", key.Name).
			fix("Create it, or have the chart make one:",
				d.applyChart("--set", "storage.persistence.existingClaim="))}, nil
	case err != nil:
		return nil, err
	case claim.Status.Phase != corev1.ClaimBound:
		return []finding{failed.finding("The claim %s is %s, not bound.", key.Name, claim.Status.Phase).
			fix(provideVolume+", of "+claim.Spec.Resources.Requests.Storage().String()+
				". The claim's Events say what it waits for:",
				d.kubectl("describe", "pvc", key.Name, "-n", key.Namespace))}, nil
	}
	return []finding{passed.finding("The claim %s is bound (%s).", key.Name, claim.Status.Capacity.Storage())}, nil
}
