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
	// One address may send guessBurst wrong passwords, and after that one a second.
	guessBurst = 10
	// maxGuessers is how many such addresses are remembered.
	maxGuessers = 10_000
	// clockSkew is how far the clock of the router that signed a token may be ahead.
	clockSkew = 5 * time.Second
)

// LoginSettings configure a [Login]. They mirror the settings of Fission's authentication.
type LoginSettings struct {
	Enabled                        bool
	Path, Issuer                   string
	Username, Password, SigningKey string
	Expiry                         time.Duration
}

// Login is Fission's authentication: one user, set up by the operator, whose token opens the public routes.
type Login struct {
	LoginSettings
	parser *jwt.Parser

	// mu makes the check and the use of a limiter in guessers one step.
	mu sync.Mutex
	// guessers holds a *rate.Limiter for each network that has sent a wrong password lately.
	guessers *lru.Cache
}

// NewLogin returns a login, or nil if the settings do not enable it.
func NewLogin(settings LoginSettings) *Login {
	if !settings.Enabled {
		return nil
	}
	return &Login{LoginSettings: settings, guessers: lru.New(maxGuessers), parser: jwt.NewParser(
		jwt.WithValidMethods([]string{jwt.SigningMethodHS256.Name}),
		jwt.WithExpirationRequired(),
		jwt.WithIssuer(settings.Issuer),
	)}
}

// Valid reports whether a token has not expired, and was issued by Serve or by a Fission with the same key.
func (l *Login) Valid(token string) bool {
	signingKey := func(*jwt.Token) (any, error) { return []byte(l.SigningKey), nil }
	_, err := l.parser.ParseWithClaims(token, &jwt.RegisteredClaims{}, signingKey)
	return err == nil
}

// Serve exchanges the name and password in a request for a token. client is the address that wrong guesses count
// against.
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
	// The operator is & and not &&, so that the time taken does not show which of the two was wrong.
	right := equalInConstantTime(given.Username, l.Username)&equalInConstantTime(given.Password, l.Password) == 1
	if refused := l.checkAttempt(client, right); refused != nil {
		return "", refused
	}
	now := time.Now()
	claims := jwt.RegisteredClaims{
		Issuer:    l.Issuer,
		NotBefore: jwt.NewNumericDate(now.Add(-clockSkew)),
		ExpiresAt: jwt.NewNumericDate(now.Add(l.Expiry)),
	}
	// Signing cannot fail: the claims are plain data, and the key has the right type.
	token, _ := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(l.SigningKey))
	return token, nil
}

// checkAttempt returns the refusal for an attempt to log in, or nil, and counts a wrong guess. While an address has no
// guesses left it refuses the right password too, or the guessing could go on. An IPv6 address counts as its /64.
func (l *Login) checkAttempt(client netip.Addr, right bool) *apierror.Error {
	network, _ := client.Prefix(min(client.BitLen(), 64))
	l.mu.Lock()
	defer l.mu.Unlock()
	guesses := rate.NewLimiter(1, guessBurst)
	if known, ok := l.guessers.Get(network); ok {
		guesses = known.(*rate.Limiter)
	}
	switch {
	case guesses.Tokens() < 1:
		return &apierror.Error{
			Status:     http.StatusTooManyRequests,
			Message:    "too many wrong passwords came from this address; wait a second",
			RetryAfter: time.Second,
		}
	case right:
		return nil
	}
	guesses.Allow()
	l.guessers.Add(network, guesses)
	return apierror.New(http.StatusUnauthorized, "the username or the password is wrong")
}

// equalInConstantTime returns 1 if two texts are equal, and else 0. It compares digests, so its time does not reveal a
// length.
func equalInConstantTime(a, b string) int {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(x[:], y[:])
}
