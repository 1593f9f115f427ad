package invoke_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/call/invoke"
)

type routerFunc func(http.ResponseWriter)

func (f routerFunc) ServeCall(w http.ResponseWriter, _ *http.Request, _ invoke.Target) { f(w) }

func TestOnlyACallThatIsSentAgainEndsWithItsContext(t *testing.T) {
	for _, repeatable := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			finish, result := make(chan struct{}), make(chan error, 1)
			go func() {
				request := httptest.NewRequestWithContext(ctx, http.MethodPost, "/", nil)
				_, err := invoke.Call(routerFunc(func(http.ResponseWriter) { <-finish }), request, invoke.Target{Repeatable: repeatable}, 0)
				result <- err
			}()
			cancel()
			synctest.Wait()
			if (len(result) == 1) != repeatable {
				t.Errorf("with Repeatable %t, %d calls have returned before their function", repeatable, len(result))
			}
			close(finish)
			if err := <-result; errors.Is(err, context.Canceled) != repeatable {
				t.Errorf("with Repeatable %t, the call ends with %v", repeatable, err)
			}
		})
	}
}

func TestTheLimitCutsAnAnswerAndNoRefusal(t *testing.T) {
	request, text := httptest.NewRequest(http.MethodPost, "/", nil), strings.Repeat("x", 10_000)
	answer, err := invoke.Call(routerFunc(func(w http.ResponseWriter) { _, _ = io.WriteString(w, text) }), request, invoke.Target{}, 0)
	if err != nil || answer.Status != http.StatusOK || len(answer.Body) > 0 || !answer.Truncated {
		t.Errorf("an answer gives %+v, %v", answer, err)
	}
	refuse := routerFunc(func(w http.ResponseWriter) { invoke.Refuse(w, apierror.New(http.StatusBadGateway, "%s", text)) })
	_, err = invoke.Call(refuse, request, invoke.Target{}, 0)
	if !apierror.HasStatus(err, http.StatusBadGateway) || err.Error() != text {
		t.Errorf("a refusal gives %.40v", err)
	}
}
