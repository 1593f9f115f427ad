package identity

import (
	"bytes"
	"encoding/json"

	"github.com/tenon-faas/tenon/internal/base/apierror"
)

// saved is an identity as a session keeps it. It holds what the provider said, and nothing that follows
// from the operator's file, so that a change to that file applies to sessions too.
type saved struct {
	Provider     string `json:"provider"`
	DemoLogin    string `json:"demoLogin,omitempty"`
	Token        claims `json:"token,omitempty"`
	UserInfo     claims `json:"userInfo,omitempty"`
	TeamsUnknown string `json:"teamsUnknown,omitempty"`
}

// Save encodes the identity for [Verifier.Restore]. For a demo login the result holds the login, which is a secret.
func (who Identity) Save() []byte {
	s := saved{Provider: who.Provider, Token: who.fromToken, UserInfo: who.fromUserInfo}
	if who.Provider == Demo {
		s.DemoLogin = who.Subject
	}
	if who.TeamsUnknown != nil {
		s.TeamsUnknown = who.TeamsUnknown.Error()
	}
	data, _ := json.Marshal(s) // plain data
	return data
}

// Restore returns a saved identity under today's settings. It checks no expiry, and asks no provider.
func (v *Verifier) Restore(data []byte) (Identity, error) {
	var s saved
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if decoder.Decode(&s) != nil {
		return Identity{}, rejected("the session cannot be read; sign in again")
	}
	if s.Provider == Demo {
		if !v.demo {
			return Identity{}, demoIsOff()
		}
		return Identity{Provider: Demo, Subject: s.DemoLogin}, nil
	}
	p := v.named(s.Provider)
	if p == nil {
		return Identity{}, noProvider(s.Provider)
	}
	who, err := p.identifyWhole(s.Token, s.UserInfo)
	if s.TeamsUnknown != "" {
		who.TeamsUnknown = apierror.Forbidden("%s", s.TeamsUnknown)
	}
	return who, err
}
