package router

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/auth/gate"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/router/routing"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/routingtest"
	"github.com/tenon-faas/tenon/test/testenv"
)

func (w *world) makePrivate(namespace, function string) {
	w.put(&tenonv1.FunctionSettings{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: function},
		Spec:       tenonv1.FunctionSettingsSpec{Public: new(false)},
	})
}

func TestARouteTakesOnlyTheCredentialsThatItAsksFor(t *testing.T) {
	inWorld(t, Settings{}, func(t *testing.T, w *world) {
		w.addTenant(tenant.Tenant{Name: "other"})
		credentials := []string{
			"", operatorToken, w.tokenOf("shop"), keyOf("shop"), personOf("shop"), w.tokenOf("other"), keyOf("other"), personOf("other"),
		}
		statuses := func() string {
			var all []int
			for _, token := range credentials {
				all = append(all, w.get("/f", bearer(token)...).Code)
			}
			return fmt.Sprint(all)
		}
		for annotation, want := range map[string]string{
			"api-key":       "[401 200 200 200 401 401 401 401]",
			"oidc":          "[401 200 200 401 200 401 401 401]",
			"OIDC, api-key": "[401 200 200 200 200 401 401 401]",
			"apikey":        "[404 404 404 404 404 404 404 404]",
		} {
			trigger := routingtest.Trigger("shop", "f", "f", spec{Prefix: "/f"})
			trigger.Annotations = map[string]string{routing.AuthAnnotation: annotation}
			w.put(trigger)
			testenv.Equal(t, "the statuses with "+annotation, statuses(), want)
		}
		w.route("shop", "f", "f", spec{Prefix: "/f"})
		testenv.Equal(t, "the statuses with no annotation", statuses(), "[200 200 200 200 200 200 200 200]")
		w.makePrivate("shop", "f")
		testenv.Equal(t, "the statuses of a private function", statuses(), "[401 200 200 200 200 401 401 401]")
		wantHeaders(t, w.get("/f").want(401, "API key").Header(), "Www-Authenticate", "Bearer")
	})
}

func TestAFunctionNeverSeesTheCredentialThatAdmittedTheCall(t *testing.T) {
	inWorld(t, Settings{}, func(t *testing.T, w *world) {
		w.makePrivate("shop", "f")
		for _, token := range []string{operatorToken, w.tokenOf("shop"), keyOf("shop"), personOf("shop")} {
			w.get("/f", "Authorization", "Bearer "+token, "X-Auth-Token", token).want(200)
			wantHeaders(t, w.received().Header, "Authorization", "", "X-Auth-Token", "")
			w.get("/f", "Authorization", "Basic mine", "X-Auth-Token", token).want(200)
			wantHeaders(t, w.received().Header, "Authorization", "Basic mine", "X-Auth-Token", "")
		}
	})
}

func TestAGateThatFailsAdmitsNobody(t *testing.T) {
	inWorld(t, Settings{}, func(_ *testing.T, w *world) {
		w.makePrivate("shop", "f")
		w.gateErr = apierror.New(503, "the provider is away")
		w.get("/f", bearer(personOf("shop"))...).want(503, "the provider is away")
		w.gateErr = errors.New("an error with no status")
		w.get("/f", bearer(personOf("shop"))...).want(401, "private")
	})
}

func TestAWaitingCallIsRefusedIfItsFunctionBecomesPrivate(t *testing.T) {
	inWorld(t, Settings{}, func(t *testing.T, w *world) {
		started := make(chan struct{})
		w.acquire = func(context.Context, *fakeLease) error {
			<-started
			return nil
		}
		stranger, owner := w.getLater(), w.getLater(bearer(w.tokenOf("shop"))...)
		w.makePrivate("shop", "f")
		close(started)
		(<-stranger).want(401, "private")
		(<-owner).want(200)
		testenv.Equal(t, "the requests that reached the function", len(w.requests), 1)
	})
}

func TestFissionsLoginGuardsEveryPublicPath(t *testing.T) {
	login := gate.LoginSettings{
		Enabled: true, Path: "/auth/login", Issuer: "fission", Username: "admin", Password: "secret", SigningKey: "key", Expiry: time.Hour,
	}
	inWorld(t, Settings{Login: login}, func(t *testing.T, w *world) {
		w.addTenant(tenant.Tenant{Name: consoleTenant})
		w.route(consoleTenant, "c", "c", spec{RelativeURL: consolePrefix + "/c"})
		w.makePrivate(consoleTenant, "c")
		w.post("/auth/login", strings.NewReader(`{"username":"admin","password":"guess"}`)).want(401)
		var given struct{ Accesstoken string }
		a := w.post("/auth/login", strings.NewReader(`{"username":"admin","password":"secret"}`)).want(201)
		testenv.Must(t, json.Unmarshal(a.Body.Bytes(), &given))
		token := bearer(given.Accesstoken)

		paths := map[string]int{"/f": 200, "/fission-function/shop/f": 200, "/_version": 200, "/none": 404}
		for path, status := range paths {
			w.get(path).want(401)
			w.get(path, token...).want(status)
		}
		wantHeaders(t, w.received().Header, "Authorization", "")
		w.get("/router-healthz").want(200)
		w.get("/f", bearer(keyOf("shop"))...).want(200)
		w.get(consolePrefix+"/c", token...).want(401)
		w.get("/fission-function/"+consoleTenant+"/c", token...).want(404)

		time.Sleep(2 * login.Expiry)
		for path := range paths {
			w.get(path, token...).want(401)
		}
	})
}
