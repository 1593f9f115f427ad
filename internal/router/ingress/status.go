package ingress

import (
	"context"
	"fmt"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
)

// writeStatus writes the verdict to the trigger's status.ingress and leaves an Event, if the text has changed. The zero
// verdict clears the field.
func writeStatus(ctx context.Context, cluster *kube.Cluster, trigger *fissionv1.HTTPTrigger, v kube.Verdict) error {
	text := kube.Excerpt(v.Message)
	if trigger.Status.Ingress == text {
		return nil
	}
	status := map[string]any{"ingress": text}
	if text == "" {
		status["ingress"] = nil
	}
	if err := cluster.Report(ctx, trigger, status, v); err != nil {
		return err
	}
	if text != "" && !v.Warn {
		cluster.Note(trigger, v.Reason, v.Message)
	}
	return nil
}

func notMade(why error) kube.Verdict {
	return kube.Problem("IngressNotMade", fmt.Sprintf("There is no Ingress: %v.", why))
}
