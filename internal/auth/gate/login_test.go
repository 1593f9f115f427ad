package gate

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/tenon-faas/tenon/test/testenv"
)

const (
	rightPassword = `{"username":"admin","password":"secret"}`
	wrongPassword = `{"username":"admin","password":"guess"}`
)

func newLogin() *Login {
	return NewLogin(LoginSettings{
		Enabled: true, Issuer: "fission", Username: "admin", Password: "secret", SigningKey: "signing", Expiry: time.Minute,
	})
}

// logIn calls the handler directly. from is only the address that it counts guesses against.
func logIn(t *testing.T, l *Login, from, method, body string, want int) *httptest.ResponseRecorder {
	t.Helper()
	response := httptest.NewRecorder()
	l.Serve(response, httptest.NewRequest(method, "/auth/login", strings.NewReader(body)), netip.MustParseAddr(from))
	if response.Code != want {
		t.Errorf("%s %.60q from %s: got %d %s, want %d", method, body, from, response.Code, response.Body, want)
	}
	return response
}

func TestALoginThatIsNotEnabledIsNil(t *testing.T) {
	if l := NewLogin(LoginSettings{Username: "admin", Password: "secret"}); l != nil {
		t.Errorf("got %+v", l)
	}
}

func TestWhatALoginRequestGets(t *testing.T) {
	for _, tt := range []struct {
		method, body string
		want         int
	}{
		{"POST", rightPassword, http.StatusCreated},
		{"POST", "\uFEFF" + rightPassword, http.StatusCreated},
		{"GET", rightPassword, http.StatusMethodNotAllowed},
		{"POST", "{", http.StatusBadRequest},
		{"POST", strings.Repeat(" ", maxLoginBody) + rightPassword, http.StatusBadRequest},
		{"POST", wrongPassword, http.StatusUnauthorized},
		{"POST", `{"username":"root","password":"secret"}`, http.StatusUnauthorized},
		{"POST", `{}`, http.StatusUnauthorized},
	} {
		response := logIn(t, newLogin(), "192.0.2.1", tt.method, tt.body, tt.want)
		if hasToken := strings.Contains(response.Body.String(), "accesstoken"); hasToken != (tt.want == http.StatusCreated) {
			t.Errorf("%s %.60q gave %s", tt.method, tt.body, response.Body)
		}
	}
}

func TestALoginsTokenIsValidOnEveryRouterUntilItExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		response := logIn(t, newLogin(), "192.0.2.1", "POST", rightPassword, http.StatusCreated)
		var given struct{ Accesstoken, Tokentype string }
		testenv.Must(t, json.Unmarshal(response.Body.Bytes(), &given))
		if given.Tokentype != "Bearer" || response.Header().Get("Cache-Control") != "no-store" {
			t.Errorf("got the type %q and the headers %v", given.Tokentype, response.Header())
		}
		time.Sleep(59 * time.Second)
		if !newLogin().Valid(given.Accesstoken) {
			t.Error("the token is refused before its expiry")
		}
		time.Sleep(time.Second)
		if newLogin().Valid(given.Accesstoken) {
			t.Error("the token outlasts its expiry")
		}
	})
}

func TestWhichLoginTokensAreValid(t *testing.T) {
	later := time.Now().Add(time.Hour).Unix()
	good, key := jwt.MapClaims{"iss": "fission", "exp": later}, []byte("signing")
	for _, tt := range []struct {
		name   string
		method jwt.SigningMethod
		claims jwt.MapClaims
		key    any
		want   bool
	}{
		{"one from Fission with the same key", jwt.SigningMethodHS256, good, key, true},
		{"another key", jwt.SigningMethodHS256, good, []byte("other"), false},
		{"another algorithm", jwt.SigningMethodHS512, good, key, false},
		{"no signature", jwt.SigningMethodNone, good, jwt.UnsafeAllowNoneSignatureType, false},
		{"another issuer", jwt.SigningMethodHS256, jwt.MapClaims{"iss": "other", "exp": later}, key, false},
		{"no expiry", jwt.SigningMethodHS256, jwt.MapClaims{"iss": "fission"}, key, false},
	} {
		token, err := jwt.NewWithClaims(tt.method, tt.claims).SignedString(tt.key)
		testenv.Must(t, err)
		if got := newLogin().Valid(token); got != tt.want {
			t.Errorf("%s: Valid = %t, want %t", tt.name, got, tt.want)
		}
	}
}

func TestGuessesAreLimitedForEachNetwork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, tt := range []struct{ guesser, sameNetwork, neighbour string }{
			{"192.0.2.1", "192.0.2.1", "192.0.2.2"},
			{"2001:db8::1", "2001:db8::2", "2001:db8:0:1::1"},
		} {
			l := newLogin()
			for range guessBurst {
				logIn(t, l, tt.guesser, "POST", rightPassword, http.StatusCreated) // which is no guess
				logIn(t, l, tt.guesser, "POST", wrongPassword, http.StatusUnauthorized)
			}
			refusal := logIn(t, l, tt.sameNetwork, "POST", rightPassword, http.StatusTooManyRequests)
			if got := refusal.Header().Get("Retry-After"); got != "1" {
				t.Errorf("Retry-After = %q, want 1", got)
			}
			logIn(t, l, tt.neighbour, "POST", rightPassword, http.StatusCreated)

			time.Sleep(time.Second)
			logIn(t, l, tt.guesser, "POST", wrongPassword, http.StatusUnauthorized)
			logIn(t, l, tt.guesser, "POST", wrongPassword, http.StatusTooManyRequests)
		}
	})
}
