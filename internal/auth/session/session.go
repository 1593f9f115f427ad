// Package session keeps the web console's sessions in JetStream, so that every replica sees a sign-in or a
// sign-out at once, and a restart changes neither.
//
// A record is encrypted with a key that needs both the operator's token and a secret which only the browser has.
// Whoever reads the stream learns no token and no name, and replacing the operator's token ends every session.
package session

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"time"

	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// Lifetime is how long a session lasts from its sign-in, however often it is renewed.
const Lifetime = 12 * time.Hour

// Session is a visitor's credential, and what the pages show about the visitor. It is stored as JSON under its Go field
// names, which templates read too.
type Session struct {
	// Token is what the visitor typed or pasted, and Provider who verified it. The API checks it at each request.
	// It is blank where there is a Grant, and for the operator's token.
	Token, Provider string
	// Grant is set for a sign-in at an OIDC provider.
	Grant *Grant `json:",omitempty"`
	// Until is the end of the Lifetime.
	Until time.Time

	// Subject is a digest that stays the same from one sign-in to the next.
	Subject string
	Name    string
	// Team is the one of Teams that the session acts for, and Namespace the name of its tenant, or of the person's.
	Team, Namespace string
	Teams           []string `json:",omitempty"`
	// Tenants holds the UID that each namespace had when the session first entered it.
	Tenants map[string]types.UID `json:",omitempty"`
	// Operator shows the operator's pages in the menu.
	// OnlyOperator is set for the operator's token, which has no tenant.
	Operator, OnlyOperator bool
}

// Tenant returns the UID of the namespace that the session acts for. It is blank for an operator who has none.
func (s *Session) Tenant() types.UID { return s.Tenants[s.Namespace] }

// Grant is the result of a sign-in at an OIDC provider.
type Grant struct {
	Provider string
	// Identity is the person, in the form that identity.Identity.Save gives. It counts until Expiry.
	Identity []byte
	Expiry   time.Time
	// RefreshToken is blank if the provider gave none. It may work only once.
	RefreshToken string
	// NextRefresh is the time before which no console may use RefreshToken.
	NextRefresh time.Time
}

// expired reports whether the session has expired, with no way to renew it.
func (s *Session) expired(now time.Time) bool {
	return !now.Before(s.Until) || s.Grant != nil && s.Grant.RefreshToken == "" && !now.Before(s.Grant.Expiry)
}

// Key finds and decrypts one session. Only the visitor's browser keeps it.
type Key struct {
	// Owner is a digest that the sessions of one person share.
	Owner  string
	Secret string
}

func (s *Store) newKey(owner string) Key {
	return Key{Owner: s.digest("owner", owner), Secret: rand.Text()}
}

func (s *Store) derive(purpose, text string) []byte {
	mac := hmac.New(sha256.New, s.secret)
	mac.Write([]byte("tenon session " + purpose + " " + text))
	return mac.Sum(nil)
}

func (s *Store) digest(purpose, text string) string {
	return hex.EncodeToString(s.derive(purpose, text)[:16])
}

// subject is where a session is in the stream: <owner>.<id>.
func (s *Store) subject(key Key) string { return key.Owner + "." + s.digest("id", key.Secret) }

func (s *Store) cipher(key Key) cipher.AEAD {
	block, err := aes.NewCipher(s.derive("key", key.Secret))
	utilruntime.Must(err) // the size is right
	aead, err := cipher.NewGCMWithRandomNonce(block)
	utilruntime.Must(err)
	return aead
}

func (s *Store) encrypt(key Key, session *Session) []byte {
	data, _ := json.Marshal(session) // plain data
	return s.cipher(key).Seal(nil, nil, data, nil)
}

// decrypt returns nil for a record that was not written with the key.
func (s *Store) decrypt(key Key, record []byte) *Session {
	data, err := s.cipher(key).Open(nil, nil, record, nil)
	var session Session
	if err != nil || json.Unmarshal(data, &session) != nil {
		return nil
	}
	return &session
}
