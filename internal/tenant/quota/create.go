package quota

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

const (
	// patience is how long a create waits for a ResourceQuota to catch up.
	patience              = 10 * time.Second
	firstPause, lastPause = 10 * time.Millisecond, 500 * time.Millisecond
	countPage             = 500
)

// exceededText takes the first of several resources, which is the same one in each list.
var exceededText = regexp.MustCompile(`exceeded quota: ([^\s,]+), requested: \S+, used: ([^\s=]+)=(\d{1,15}[kMG]?)(?:,\S+)?, limited: [^\s=]+=(\d{1,15}[kMG]?)(?:,|$)`)

// AsExceeded finds a quota's refusal in an error, the API server's or that of [Kind.Check].
func AsExceeded(err error) (Exceeded, bool) {
	if e, ok := errors.AsType[Exceeded](err); ok || !apierrors.IsForbidden(err) {
		return e, ok
	}
	match := exceededText.FindStringSubmatch(err.Error())
	if match == nil {
		return Exceeded{}, false
	}
	used, limit := resource.MustParse(match[3]), resource.MustParse(match[4])
	return Exceeded{Quota: match[1], Resource: corev1.ResourceName(match[2]), Used: used.Value(), Limit: limit.Value()}, true
}

// Unsettled reports whether a ResourceQuota has refused for a reason of its own: it has
// not counted yet, or too many are writing its count.
func Unsettled(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	switch {
	case !ok:
		return false
	case apierrors.IsConflict(err):
		return status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind == "resourcequotas"
	}
	return strings.Contains(err.Error(), "status unknown for quota") || strings.Contains(err.Error(), "resource quota evaluation timed out")
}

// Lagging is what a tenant is told while a ResourceQuota refuses it wrongly.
func Lagging(cause error) error {
	return &apierror.Error{
		Status: http.StatusServiceUnavailable, RetryAfter: time.Second, Cause: cause,
		Message: "a ResourceQuota has yet to count what the tenant has; try again in a moment",
	}
}

// Create makes an object, and outwaits a ResourceQuota that refuses it wrongly. One goes
// on counting what has been deleted, or failed to be made, until its controller looks again.
func Create(ctx context.Context, c client.Client, obj client.Object) error {
	deadline := time.Now().Add(patience)
	for pause := firstPause; ; pause = min(2*pause, lastPause) {
		err := c.Create(ctx, obj)
		if e, ok := AsExceeded(err); ok {
			if e.Used, ok = countLike(ctx, c, obj); !ok {
				return err
			}
			if e.Used >= e.Limit {
				return e
			}
		} else if !Unsettled(err) {
			return err
		}
		if time.Now().After(deadline) {
			return Lagging(err)
		}
		if !lifecycle.Sleep(ctx, pause) {
			return Lagging(err)
		}
	}
}

func countLike(ctx context.Context, c client.Client, obj client.Object) (count int64, known bool) {
	kind, err := c.GroupVersionKindFor(obj)
	if err == nil {
		count, err = Count(ctx, c, obj.GetNamespace(), kind)
	}
	return count, err == nil
}

// Count returns how many objects of a kind a namespace has. It reads one of them, since the API server
// says how many are left, and the rest only from one that does not.
func Count(ctx context.Context, c client.Reader, namespace string, kind schema.GroupVersionKind) (int64, error) {
	var count int64
	for next, size := "", int64(1); ; size = countPage {
		var page metav1.PartialObjectMetadataList
		page.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		err := c.List(ctx, &page, client.InNamespace(namespace), client.Limit(size), client.Continue(next))
		if err != nil {
			return 0, err
		}
		count += int64(len(page.Items))
		if page.RemainingItemCount != nil {
			return count + *page.RemainingItemCount, nil
		}
		next = page.Continue
		if next == "" {
			return count, nil
		}
	}
}
