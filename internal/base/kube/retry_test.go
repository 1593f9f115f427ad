package kube

import (
	"context"
	"errors"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

func TestAnOutageIsKeptFromTheInformer(t *testing.T) {
	const never = time.Hour
	gone := apierrors.NewResourceExpired("too old")
	for _, tt := range []struct {
		name string
		// The API server gives err until it is back.
		err, want              error
		back, earliest, latest time.Duration
	}{
		{"it is back after half a minute", syscall.ECONNREFUSED, nil, 30 * time.Second, 30 * time.Second, 32 * time.Second},
		{"it stays away", syscall.ECONNREFUSED, syscall.ECONNREFUSED, never, time.Minute, 62 * time.Second},
		{"it answers", gone, gone, never, 0, 0},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var began time.Time
				var asked atomic.Int64
				answer := func() error {
					asked.Add(1)
					if time.Since(began) < tt.back {
						return tt.err
					}
					return nil
				}
				lw := untilReachable(&cache.ListWatch{
					ListWithContextFunc: func(context.Context, metav1.ListOptions) (runtime.Object, error) {
						return &corev1.PodList{}, answer()
					},
					WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) {
						return watch.NewEmptyWatch(), answer()
					},
				})
				for verb, ask := range map[string]func() (any, error){
					"list":  func() (any, error) { return lw.ListWithContext(t.Context(), metav1.ListOptions{}) },
					"watch": func() (any, error) { return lw.WatchWithContext(t.Context(), metav1.ListOptions{}) },
				} {
					began = time.Now()
					_, err := ask()
					took, times := time.Since(began), asked.Swap(0)
					if !errors.Is(err, tt.want) || took < tt.earliest || took > tt.latest || times > 1+int64(took/time.Second) {
						t.Errorf("a %s ended with %v, after %s and %d requests", verb, err, took, times)
					}
				}
			})
		})
	}
}
