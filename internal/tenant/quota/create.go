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
	// catchUpTimeout is how long a create waits for a ResourceQuota to catch up. The pause between its attempts
	// doubles from firstPause to lastPause.
	catchUpTimeout = 10 * time.Second
	firstPause     = 10 * time.Millisecond
	lastPause      = 500 * time.Millisecond
	// countPage is how many objects Count reads in one request, where it has to read them all.
	countPage = 500
)

// exceededText matches the API server's refusal. Of several resources it takes the first, which is the same one in
// each of the three lists.
var exceededText = regexp.MustCompile(`exceeded quota: ([^\s,]+), requested: \S+, ` +
	`used: ([^\s=]+)=(\d{1,15}[kMG]?)(?:,\S+)?, limited: [^\s=]+=(\d{1,15}[kMG]?)(?:,|$)`)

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
	name := corev1.ResourceName(match[2])
	return Exceeded{Quota: match[1], Resource: name, Used: used.Value(), Limit: limit.Value()}, true
}

// IsTransient reports whether a ResourceQuota has refused a create for a reason that passes by itself: the quota has
// not counted yet, or too many requests are writing its status.
func IsTransient(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	switch {
	case !ok:
		return false
	case apierrors.IsConflict(err):
		return status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind == "resourcequotas"
	}
	text := err.Error()
	return strings.Contains(text, "status unknown for quota") ||
		strings.Contains(text, "resource quota evaluation timed out")
}

// Lagging returns the error that a tenant gets while a ResourceQuota refuses it wrongly.
func Lagging(cause error) error {
	return &apierror.Error{
		Status: http.StatusServiceUnavailable, RetryAfter: time.Second, Cause: cause,
		Message: "a ResourceQuota has yet to count what the tenant has; try again in a moment",
	}
}

// Create makes an object, and retries while a ResourceQuota refuses it wrongly. A quota goes on counting objects that
// were deleted, or whose create failed, until its controller recounts.
func Create(ctx context.Context, c client.Client, obj client.Object) error {
	deadline := time.Now().Add(catchUpTimeout)
	for pause := firstPause; ; pause = min(2*pause, lastPause) {
		err := c.Create(ctx, obj)
		if e, ok := AsExceeded(err); ok {
			e.Used, ok = countLike(ctx, c, obj)
			if !ok {
				return err
			}
			if e.Used >= e.Limit {
				return e
			}
		} else if !IsTransient(err) {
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

// Count returns how many objects of a kind a namespace has. It reads only one of them, since the API server says how
// many remain. It reads the rest only from a server that does not say.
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
