package versions

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/tenon-faas/tenon/internal/call/lease"
)

type loaderFunc func(ctx context.Context, namespace string, key Key) error

func (f loaderFunc) Load(ctx context.Context, namespace string, key Key) error {
	return f(ctx, namespace, key)
}

func remoteLoader(t *testing.T, handler http.Handler) RemoteLoader {
	leader := httptest.NewServer(handler)
	t.Cleanup(leader.Close)
	return RemoteLoader{HTTP: leader.Client(), URL: leader.URL}
}

func TestARemoteLoadEndsAsTheLeadersDoes(t *testing.T) {
	asked := Key{Function: "hi", Version: "hi-v7", Alias: "hi-staging"}
	for _, want := range []error{
		nil, lease.ErrNotFound, lease.ErrTimeout, errors.New("storage is down"),
		fmt.Errorf("%w: pods has the limit 1", lease.ErrQuota), fmt.Errorf("%w: it is suspended", lease.ErrTenant),
		&lease.Error{Reason: "LoadFailed", Detail: "syntax error", File: "app.py", Line: 3},
	} {
		loader := remoteLoader(t, LoadHandler(loaderFunc(func(_ context.Context, namespace string, key Key) error {
			if namespace != "shop" || key != asked {
				t.Errorf("the leader was asked for %s in %s", key, namespace)
			}
			return want
		})))
		got := loader.Load(t.Context(), "shop", asked)
		if fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("got %v, want %v", got, want)
		}
		for _, sentinel := range errorKinds() {
			if errors.Is(got, sentinel) != errors.Is(want, sentinel) {
				t.Errorf("%v differs from the leader's error in being %q", got, sentinel)
			}
		}
		gotFault, _ := errors.AsType[*lease.Error](got)
		wantFault, _ := errors.AsType[*lease.Error](want)
		if fmt.Sprintf("%#v", gotFault) != fmt.Sprintf("%#v", wantFault) {
			t.Errorf("got the fault %#v, want %#v", gotFault, wantFault)
		}
	}
}

func TestARemoteLoadAsksAgainIfTheLeaderGoes(t *testing.T) {
	var asked atomic.Int64
	loader := remoteLoader(t, LoadHandler(loaderFunc(func(context.Context, string, Key) error {
		if asked.Add(1) == 1 {
			panic(http.ErrAbortHandler)
		}
		return nil
	})))
	if err := loader.Load(t.Context(), "shop", Key{Function: "hi"}); err != nil || asked.Load() != 2 {
		t.Errorf("got %v after %d requests, want success after 2", err, asked.Load())
	}
}

func TestALeaderThatCannotLoadProvesAndBlamesNothing(t *testing.T) {
	err := remoteLoader(t, http.NotFoundHandler()).Load(t.Context(), "shop", Key{Function: "hi"})
	if _, blamed := errors.AsType[*lease.Error](err); err == nil || blamed {
		t.Errorf("got %#v, want an error that is no lease.Error", err)
	}
}

func TestTheLeaderStopsWaitingWithTheConsole(t *testing.T) {
	ctx, hangUp := context.WithCancel(t.Context())
	ended := make(chan struct{})
	loader := remoteLoader(t, LoadHandler(loaderFunc(func(ctx context.Context, _ string, _ Key) error {
		defer close(ended)
		hangUp()
		<-ctx.Done()
		return ctx.Err()
	})))
	if err := loader.Load(ctx, "shop", Key{Function: "hi"}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
	<-ended
}
