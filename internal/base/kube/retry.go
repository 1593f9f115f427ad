package kube

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

const (
	// redialPause is the least wait before an API server that cannot be reached is tried again. Jitter adds up to as
	// much again.
	redialPause = time.Second
	// redialTime is how long that goes on before the informer gets the error, and logs it.
	redialTime = time.Minute
)

// untilReachable retries lists and watches while the API server cannot be reached, so that the informer does not see
// the outage. The informer's own backoff doubles with each failure: it would come back up to a minute late, find that
// it has to list, and wait as long again before it did.
//
// An error from an API server that does answer goes to the informer and its backoff, since the server may be
// overloaded.
func untilReachable(lw *cache.ListWatch) *cache.ListWatch {
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return redial(ctx, func() (runtime.Object, error) { return lw.ListWithContext(ctx, options) })
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return redial(ctx, func() (watch.Interface, error) { return lw.WatchWithContext(ctx, options) })
		},
	}
}

func redial[T any](ctx context.Context, ask func() (T, error)) (T, error) {
	for since := time.Now(); ; {
		result, err := ask()
		var answer apierrors.APIStatus
		reachable := err == nil || errors.As(err, &answer)
		if reachable || time.Since(since) > redialTime {
			return result, err
		}
		if !lifecycle.Sleep(ctx, wait.Jitter(redialPause, 1)) {
			return result, err
		}
	}
}
