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
	"strconv"
	"time"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/refusal"
)

// A browser keeps 4,096 bytes in one cookie, and a token can be longer.
const cookieSize, maxCookies = 3800, 4

// jar keeps values in the browser, sealed, so that any replica can read them and the console stores nothing.
type jar struct {
	seal    cipher.AEAD
	csrfKey []byte
}

type sealed[T any] struct {
	Until time.Time
	Value T
}

func newJar(secret string) *jar {
	keys, err := hkdf.Key(sha256.New, []byte(secret), nil, "tenon web console 1", 64)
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

// secure believes any caller, since saying so only makes its own cookies stricter.
func (v *visit) secure() bool { return v.TLS != nil || v.Header.Get("X-Forwarded-Proto") == "https" }

// cookie returns one part. Over TLS its name keeps a function's page, on a sibling host, from setting it.
func (v *visit) cookie(name string, part int) *http.Cookie {
	c := &http.Cookie{Name: auth.CookiePrefix + name + strconv.Itoa(part), Path: root, HttpOnly: true, SameSite: http.SameSiteLaxMode}
	if v.secure() {
		c.Name, c.Path, c.Secure = "__Host-"+c.Name, "/", true
	}
	return c
}

func (j *jar) put(v *visit, name string, value any, until time.Time) error {
	data, _ := json.Marshal(sealed[any]{until, value}) // plain data
	text := base64.RawURLEncoding.EncodeToString(j.seal.Seal(nil, nil, data, []byte(name)))
	if len(text) > cookieSize*maxCookies {
		return refusal.Invalid("the token is too long for a browser to keep; have the provider put fewer groups in it, or use the API")
	}
	j.write(v, name, text, until)
	return nil
}

func (j *jar) clear(v *visit, name string) { j.write(v, name, "", time.Time{}) }

func (j *jar) write(v *visit, name, text string, until time.Time) {
	for part := range maxCookies {
		c := v.cookie(name, part)
		size := min(len(text), cookieSize)
		if c.Value, text, c.MaxAge = text[:size], text[size:], int(time.Until(until).Seconds()); c.Value == "" {
			c.MaxAge = -1
		}
		if c.Value != "" || len(v.CookiesNamed(c.Name)) > 0 {
			http.SetCookie(v.w, c)
		}
	}
}

// take returns nil for a value that is missing, forged or too old. It does so too for one that
// comes twice, as when a page on another port of the host has slipped in its own.
func take[T any](v *visit, name string) *T {
	var text string
	for part := range maxCookies {
		found := v.CookiesNamed(v.cookie(name, part).Name)
		if len(found) > 1 {
			return nil
		}
		for _, c := range found {
			text += c.Value
		}
	}
	data, _ := base64.RawURLEncoding.DecodeString(text)
	data, err := v.site.jar.seal.Open(nil, nil, data, []byte(name))
	var s sealed[T]
	if err != nil || json.Unmarshal(data, &s) != nil || time.Now().After(s.Until) {
		return nil
	}
	return &s.Value
}
