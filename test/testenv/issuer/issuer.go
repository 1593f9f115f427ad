// Package issuer runs identity providers for tests: an OIDC server, and beside it a URL that validates its tokens.
package issuer

import (
	"encoding/json"
	"maps"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/oauth2-proxy/mockoidc"
)

// Audience is the audience of the tokens, unless their claims name another.
const Audience = "tenon"

// ClientSecret is the secret of the client whose ID is Audience.
const ClientSecret = "client-secret"

// Claims are a token's claims.
type Claims = map[string]any

// Issuer is a running server.
type Issuer struct {
	// Down makes the issuer answer 503 to everything.
	Down atomic.Bool
	// Requests counts the requests that the issuer has received.
	Requests atomic.Int64

	mu       sync.Mutex // guards oidc
	oidc     *mockoidc.MockOIDC
	accounts *http.Server
	// ValidationURL answers a POST that has a token in X-Account-Token with {"account": its claims}.
	ValidationURL string
}

// Start listens on two free ports of an address of this machine.
func Start(ip string) (*Issuer, error) {
	oidc, err := mockoidc.NewServer(nil)
	if err != nil {
		return nil, err
	}
	oidc.ClientID, oidc.ClientSecret = Audience, ClientSecret
	i := &Issuer{oidc: oidc}
	var listeners [2]net.Listener
	for n := range listeners {
		if listeners[n], err = net.Listen("tcp", net.JoinHostPort(ip, "0")); err != nil {
			return nil, err
		}
	}
	if err := oidc.AddMiddleware(i.gate); err != nil {
		return nil, err
	}
	i.ValidationURL = "http://" + listeners[1].Addr().String() + "/whoami"
	i.accounts = &http.Server{Handler: i.gate(http.HandlerFunc(i.validate)), ReadHeaderTimeout: time.Minute}
	go func() { _ = i.accounts.Serve(listeners[1]) }()
	return i, oidc.Start(listeners[0], nil)
}

// Close stops both servers.
func (i *Issuer) Close() {
	_ = i.accounts.Close()
	_ = i.oidc.Server.Close()
}

// URL is the issuer's name.
func (i *Issuer) URL() string { return i.oidc.Issuer() }

func (i *Issuer) gate(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		i.mu.Lock() // even reading needs the lock, because a key computes its ID on first use
		defer i.mu.Unlock()
		i.Requests.Add(1)
		if i.Down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (i *Issuer) validate(w http.ResponseWriter, r *http.Request) {
	token, err := i.oidc.Keypair.VerifyJWT(r.Header.Get("X-Account-Token"), time.Now)
	if err != nil || r.Method != http.MethodPost {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	_ = json.NewEncoder(w).Encode(map[string]any{"account": token.Claims})
}

// Token signs a token that is valid for an hour. claims adds to or replaces the default claims.
func (i *Issuer) Token(subject string, claims Claims) string {
	all := jwt.MapClaims{
		"iss": i.URL(), "aud": Audience, "sub": subject,
		"email": strings.ToLower(subject) + "@example.com", "exp": time.Now().Add(time.Hour).Unix(),
		"email_verified": true,
	}
	maps.Copy(all, claims)
	i.mu.Lock()
	defer i.mu.Unlock()
	token, err := i.oidc.Keypair.SignJWT(all)
	if err != nil {
		panic(err)
	}
	return token
}

// Expect makes the next browser that signs in this person, with access tokens that are valid for lasting.
func (i *Issuer) Expect(subject string, lasting time.Duration, groups ...string) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.oidc.AccessTTL = lasting
	i.oidc.QueueUser(&mockoidc.MockUser{
		Subject: subject, Email: subject + "@example.com", EmailVerified: true, Groups: groups,
	})
}

// Rotate withdraws the key, and publishes a new one.
func (i *Issuer) Rotate() error {
	pair, err := mockoidc.RandomKeypair(2048)
	i.mu.Lock()
	defer i.mu.Unlock()
	i.oidc.Keypair = pair
	return err
}
