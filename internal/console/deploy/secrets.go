package deploy

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

const (
	// SecretName is the one Secret whose keys are a tenant's secrets. The console can read no other.
	SecretName = rbac.ConsoleSecret

	maxSecrets, maxSecretsSize = 200, 768 << 10
)

// SecretNames returns the names of a tenant's secrets, sorted.
func (w *Writer) SecretNames(ctx context.Context, t tenant.Tenant) ([]string, error) {
	secret, err := find[corev1.Secret](ctx, w.Client, t, SecretName)
	if secret == nil {
		return nil, err
	}
	return slices.Sorted(maps.Keys(secret.Data)), nil
}

// SecretUsers returns the functions that get each secret, in production or in a stage.
func (w *Writer) SecretUsers(ctx context.Context, t tenant.Tenant) (map[string][]string, error) {
	functions, err := w.allVersioned(ctx, t)
	users := map[string][]string{}
	for _, f := range functions {
		secrets := secretsIn(f.Production().Settings.Variables)
		objects := f.Objects()
		for _, alias := range f.Aliases {
			for _, name := range []string{alias.Primary(), alias.Spec.SecondaryVersion} {
				if objects.Alias(alias.Name) != nil && objects.Version(name) != nil {
					settings := objects.SettingsOf(objects.KeyOf(name, alias.Name))
					secrets = append(secrets, secretsIn(settings.Variables)...)
				}
			}
		}
		slices.Sort(secrets)
		for _, secret := range slices.Compact(secrets) {
			users[secret] = append(users[secret], f.Name)
		}
	}
	return users, err
}

// SetSecret sets a secret, and reports whether it is new. Functions that have it get the value within seconds.
func (w *Writer) SetSecret(ctx context.Context, t tenant.Tenant, name, value string) (created bool, err error) {
	if err := checkVariableName(name); err != nil {
		return false, err
	}
	if len(value) > tenonv1.MaxVariableSize || strings.ContainsRune(value, 0) {
		return false, apierror.Invalid("value must have at most %d KiB, and no NUL; encode binary data as base64",
			tenonv1.MaxVariableSize>>10)
	}
	err = w.editSecrets(ctx, t, func(_ context.Context, data map[string][]byte) error {
		_, exists := data[name]
		created = !exists
		data[name] = []byte(value)
		size := 0
		for _, value := range data {
			size += len(value)
		}
		if len(data) > maxSecrets || size > maxSecretsSize {
			return apierror.Forbidden(
				"the quota of secrets is used up: this would make %d of %d, with %d of %d KiB; delete some",
				len(data), maxSecrets, size>>10, maxSecretsSize>>10)
		}
		return nil
	})
	return created, err
}

// DeleteSecret deletes a secret. It refuses while a function gets the secret, since that function could not start
// without it.
func (w *Writer) DeleteSecret(ctx context.Context, t tenant.Tenant, name string) error {
	return w.editSecrets(ctx, t, func(ctx context.Context, data map[string][]byte) error {
		if _, exists := data[name]; !exists {
			return apierror.NotFound("secret", name)
		}
		users, err := w.SecretUsers(ctx, t)
		delete(data, name)
		if len(users[name]) > 0 {
			return apierror.Conflict("the secret %s is in use; first take it from the secrets of: %s",
				name, strings.Join(users[name], ", "))
		}
		return err
	})
}

// editSecrets reads the tenant's Secret, lets edit change its data, and writes it back or creates it.
func (w *Writer) editSecrets(
	ctx context.Context, t tenant.Tenant, edit func(context.Context, map[string][]byte) error,
) error {
	return w.withTenantLock(ctx, t, func(ctx context.Context) error {
		secret, err := find[corev1.Secret](ctx, w.Client, t, SecretName)
		if err != nil {
			return err
		}
		if secret == nil {
			secret = &corev1.Secret{ObjectMeta: objectMeta(t, SecretName), Type: corev1.SecretTypeOpaque}
		}
		if secret.Data == nil {
			secret.Data = map[string][]byte{}
		}
		if err := edit(ctx, secret.Data); err != nil {
			return err
		}
		if secret.UID != "" {
			return w.Client.Update(ctx, secret)
		}
		if err = quota.Create(ctx, w.Client, secret); apierrors.IsAlreadyExists(err) {
			return conflict(SecretName)
		}
		return err
	})
}
