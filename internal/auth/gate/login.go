package gate

import (
	"bytes"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"io"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/time/rate"
	"k8s.io/utils/lru"

	"github.com/tenon-faas/tenon/internal/base/apierror"
)

const (
	maxLoginBody = 8 << 10
	// One address may guess wrong guessBurst times, and then once a second. The last maxGuessers are remembered.
	guessBurst, maxGuessers = 10, 10_000
	// clockSkew is how far the clock of the router that signed a token may be ahead.
	clockSkew = 5 * time.Second
)

// LoginSettings are those of Fission's authentication.
type LoginSettings struct {
	Enabled                        bool
	Path, Issuer                   string
	Username, Password, SigningKey string
	Expiry                         time.Duration
}

// Login is Fission's authentication: one user of the operator's, whose token opens the public routes.
type Login struct {
	LoginSettings
	parser *jwt.Parser

	mu       sync.Mutex
	guessers *lru.Cache
}

// NewLogin returns nil unless it is enabled.
func NewLogin(settings LoginSettings) *Login {
	if !settings.Enabled {
		return nil
	}
	return &Login{LoginSettings: settings, guessers: lru.New(maxGuessers), parser: jwt.NewParser(
		jwt.WithValidMethods([]string{jwt.SigningMethodHS256.Name}), jwt.WithExpirationRequired(), jwt.WithIssuer(settings.Issuer),
	)}
}

// Valid reports whether a token is one that Serve, or Fission with the same key, has given and that is still good.
func (l *Login) Valid(token string) bool {
	_, err := l.parser.ParseWithClaims(token, &jwt.RegisteredClaims{}, func(*jwt.Token) (any, error) { return []byte(l.SigningKey), nil })
	return err == nil
}

// Serve trades the name and password for a token.
func (l *Login) Serve(w http.ResponseWriter, r *http.Request, client netip.Addr) {
	token, refused := l.issue(r, client)
	if refused != nil {
		w.Header().Set("Allow", http.MethodPost)
		refused.Write(w)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(http.StatusCreated)
	_ = json.NewEncoder(w).Encode(map[string]string{"accesstoken": token, "tokentype": "Bearer"})
}

func (l *Login) issue(r *http.Request, client netip.Addr) (string, *apierror.Error) {
	if r.Method != http.MethodPost {
		return "", apierror.New(http.StatusMethodNotAllowed, "log in with POST")
	}
	var given struct{ Username, Password string }
	body, err := io.ReadAll(io.LimitReader(r.Body, maxLoginBody))
	if err != nil || json.Unmarshal(bytes.TrimPrefix(body, []byte("\uFEFF")), &given) != nil {
		return "", apierror.New(http.StatusBadRequest, `send JSON of up to 8 KiB: {"username": "…", "password": "…"}`)
	}
	if refused := l.judge(client, same(given.Username, l.Username)&same(given.Password, l.Password) == 1); refused != nil {
		return "", refused
	}
	now := time.Now()
	claims := jwt.RegisteredClaims{Issuer: l.Issuer, NotBefore: jwt.NewNumericDate(now.Add(-clockSkew)), ExpiresAt: jwt.NewNumericDate(now.Add(l.Expiry))}
	token, _ := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(l.SigningKey)) // plain data, and a key of the right type
	return token, nil
}

// judge refuses the right password too while an address is out of guesses, or they would go on.
func (l *Login) judge(client netip.Addr, right bool) *apierror.Error {
	network, _ := client.Prefix(min(client.BitLen(), 64))
	l.mu.Lock()
	defer l.mu.Unlock()
	guesses := rate.NewLimiter(1, guessBurst)
	if known, ok := l.guessers.Get(network); ok {
		guesses = known.(*rate.Limiter)
	}
	switch {
	case guesses.Tokens() < 1:
		return &apierror.Error{Status: http.StatusTooManyRequests, Message: "too many wrong passwords came from this address; wait a second", RetryAfter: time.Second}
	case right:
		return nil
	}
	guesses.Allow()
	l.guessers.Add(network, guesses)
	return apierror.New(http.StatusUnauthorized, "the username or the password is wrong")
}

func same(a, b string) int {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(x[:], y[:])
}
