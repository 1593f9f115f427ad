package notice

import (
	"errors"
	"fmt"
	"regexp"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
)

// mistyped checks the fields that the schemas leave untyped. Tenon may have no use for a wrong value there, but a
// client that has Fission's types fails on every list that holds the object.
func mistyped(obj object) kube.Verdict {
	var errs []error
	switch o := obj.(type) {
	case *fissionv1.Function:
		strategy := &o.Spec.InvokeStrategy.ExecutionStrategy
		errs = []error{
			decodesAs[corev1.ResourceRequirements]("spec.resources", o.Spec.Resources),
			decodesAs[corev1.PodSpec]("spec.podspec", o.Spec.PodSpec),
			decodesAs[autoscalingv2.HorizontalPodAutoscalerBehavior]("hpaBehavior", strategy.HPABehavior),
		}
		for i := range strategy.HPAMetrics {
			errs = append(errs, decodesAs[autoscalingv2.MetricSpec]("hpaMetrics", &strategy.HPAMetrics[i]))
		}
	case *fissionv1.Environment:
		errs = []error{
			decodesAs[corev1.ResourceRequirements]("spec.resources", o.Spec.Resources),
			decodesAs[corev1.Container]("spec.runtime.container", o.Spec.Runtime.Container),
			decodesAs[corev1.PodSpec]("spec.runtime.podspec", o.Spec.Runtime.PodSpec),
			decodesAs[corev1.Container]("spec.builder.container", o.Spec.Builder.Container),
			decodesAs[corev1.PodSpec]("spec.builder.podspec", o.Spec.Builder.PodSpec),
		}
	case *fissionv1.MessageQueueTrigger:
		errs = []error{decodesAs[corev1.PodSpec]("spec.podspec", o.Spec.PodSpec)}
	}
	if err := errors.Join(errs...); err != nil {
		const why = "Fission's CLI cannot list the objects of this kind until this is corrected: "
		return kube.Problem("FieldMistyped", why+err.Error())
	}
	return kube.Verdict{}
}

// Parsing a quantity such as 1e-999999999 takes minutes. Only the types count here, so such numbers are cut short
// first.
var (
	longExponent = regexp.MustCompile(`([eE][-+]?)[0-9]{3,}`)
	longNumber   = regexp.MustCompile(`([0-9]{40})[0-9]+`)
)

func decodesAs[T any](path string, field *runtime.RawExtension) error {
	if field == nil || len(field.Raw) == 0 {
		return nil
	}
	data := longNumber.ReplaceAll(longExponent.ReplaceAll(field.Raw, []byte("${1}000")), []byte("$1"))
	if err := json.Unmarshal(data, new(T)); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}
