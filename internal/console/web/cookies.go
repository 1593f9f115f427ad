package web

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"time"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/tenon-faas/tenon/internal/auth"
)

// maxCookies is how many cookies with one name are read from a request.
const maxCookies = 16

// jar keeps small values in the browser's cookies, encrypted and authenticated. Any replica can read them, and a forged
// cookie is refused without a lookup in the store.
type jar struct {
	seal    cipher.AEAD
	csrfKey []byte
}

// sealed is the JSON inside a cookie.
type sealed[T any] struct {
	Until time.Time
	Value T
}

func newJar(secret string) *jar {
	keys, err := hkdf.Key(sha256.New, []byte(secret), nil, "tenon web console 2", 64)
	utilruntime.Must(err) // the sizes are right
	block, err := aes.NewCipher(keys[:32])
	utilruntime.Must(err)
	seal, err := cipher.NewGCMWithRandomNonce(block)
	utilruntime.Must(err)
	return &jar{seal: seal, csrfKey: keys[32:]}
}

func (j *jar) sign(text string) string {
	mac := hmac.New(sha256.New, j.csrfKey)
	mac.Write([]byte(text))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// secure reports whether the browser uses TLS. It trusts X-Forwarded-Proto from any caller, since a false "https" only
// makes that caller's own cookies stricter.
func (v *visit) secure() bool { return v.TLS != nil || v.Header.Get("X-Forwarded-Proto") == "https" }

// cookie returns a cookie with no value. Over TLS its name has the prefix __Host-, which keeps a function's page on a
// sibling host from setting it.
func (v *visit) cookie(name string) *http.Cookie {
	c := &http.Cookie{Name: auth.CookiePrefix + name, Path: root, HttpOnly: true, SameSite: http.SameSiteLaxMode}
	if v.secure() {
		c.Name = "__Host-" + c.Name
		c.Path = "/"
		c.Secure = true
	}
	return c
}

func (j *jar) put(v *visit, name string, value any, until time.Time) {
	data, _ := json.Marshal(sealed[any]{until, value}) // plain data
	c := v.cookie(name)
	c.Value = base64.RawURLEncoding.EncodeToString(j.seal.Seal(nil, nil, data, []byte(name)))
	c.MaxAge = int(time.Until(until).Seconds())
	http.SetCookie(v.w, c)
}

func (j *jar) clear(v *visit, name string) {
	c := v.cookie(name)
	c.MaxAge = -1
	http.SetCookie(v.w, c)
}

// readCookie returns the value of a cookie, or nil if that is missing, forged or expired. It also returns nil if the
// name comes twice, as when a page on another port of the host has planted a cookie of its own.
func readCookie[T any](v *visit, name string) *T {
	values := readCookies[T](v, name)
	if len(values) != 1 || len(v.CookiesNamed(v.cookie(name).Name)) != 1 {
		return nil
	}
	return &values[0]
}

// readCookies returns the values of all cookies with a name that are neither forged nor expired.
func readCookies[T any](v *visit, name string) (values []T) {
	cookies := v.CookiesNamed(v.cookie(name).Name)
	for _, c := range cookies[:min(len(cookies), maxCookies)] {
		data, _ := base64.RawURLEncoding.DecodeString(c.Value)
		data, err := v.site.jar.seal.Open(nil, nil, data, []byte(name))
		var s sealed[T]
		if err == nil && json.Unmarshal(data, &s) == nil && time.Now().Before(s.Until) {
			values = append(values, s.Value)
		}
	}
	return values
}
