package scale

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/podnames"
)

// fillSecret writes the workers' credentials into their Secret, unless it has them.
func (s *Scaler) fillSecret(ctx context.Context) error {
	secret := s.secrets.Get(s.opts.Namespace, podnames.WorkerSecret)
	if secret == nil {
		return fmt.Errorf("the Secret %s/%s is missing, so no worker can start; apply the chart again",
			s.opts.Namespace, podnames.WorkerSecret)
	}
	if bytes.Equal(secret.Data[podnames.WorkerCAKey], s.opts.CA) &&
		bytes.Equal(secret.Data[podnames.WorkerSeedKey], s.opts.Seed) {
		return nil
	}
	data := map[string][]byte{podnames.WorkerCAKey: s.opts.CA, podnames.WorkerSeedKey: s.opts.Seed}
	patch, err := json.Marshal(map[string]any{"data": data})
	if err != nil {
		return err
	}
	target := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: secret.Namespace, Name: secret.Name}}
	if err := s.conn.Client.Patch(ctx, target, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return fmt.Errorf("writing the workers' credentials: %w", err)
	}
	return nil
}
