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
	// An API server that cannot be reached is tried again after one to two times redialPause.
	redialPause = time.Second
	// redialTime is how long that goes on before the informer gets the error, and logs it.
	redialTime = time.Minute
)

// untilReachable keeps an outage from the informer, whose own waits double with each failure. It would
// come back up to a minute late, find that it has to list, and wait as long again before it did.
//
// An API server that answers is left to those waits, since it may be refusing for its load.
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
		if err == nil || errors.As(err, &answer) || time.Since(since) > redialTime || !lifecycle.Sleep(ctx, wait.Jitter(redialPause, 1)) {
			return result, err
		}
	}
}
