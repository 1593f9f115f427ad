// Package audit records who changed what: tenants through the console, and the operator.
//
// All entries are in one stream, of which each tenant has a share, so a busy tenant cannot push out a quiet
// tenant's entries. An entry that cannot be stored is written to the process's log instead.
package audit

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/types"
)

// The kinds of actor.
const (
	Person   = "person"
	Demo     = "demo"
	APIKey   = "key"
	Operator = "operator"
	// Token is a tenant's own token, which a router accepts.
	Token = "token"
)

// The outcomes.
const (
	Done    = "done"
	Refused = "refused"
	Failed  = "failed"
)

// Entry is one change, or one attempt at it. It never holds a credential, code, or the value of a variable or secret.
type Entry struct {
	ID        string    `json:"id"`
	Time      time.Time `json:"time"`
	Tenant    string    `json:"tenant"`
	TenantUID types.UID `json:"tenant_uid"`
	Actor     Actor     `json:"actor"`
	Address   string    `json:"address,omitempty" doc:"The caller's, as far as the proxies that the operator trusts tell it"`
	Action    string    `json:"action" doc:"The id of an operation in this document, signUp, adopt, or one of the operator's"`
	Object    string    `json:"object,omitempty" doc:"The name of the function, timer or secret, or the id of the key or call. Left out if there was no such object"`
	Changes   []string  `json:"changes,omitempty" doc:"The fields that were sent. Only numbers and switches have their values"`
	Outcome   string    `json:"outcome" enum:"done,refused,failed"`
	Status    int       `json:"status"`
	Reason    string    `json:"reason,omitempty" doc:"Why it was forbidden"`
}

// Actor is who made the request.
type Actor struct {
	Kind     string `json:"kind" enum:"person,demo,key,token,operator"`
	Name     string `json:"name,omitempty" doc:"A person's e-mail address or subject, or a key's id"`
	Provider string `json:"provider,omitempty"`
	Team     string `json:"team,omitempty"`
}

const (
	maxName, maxReason, maxChanges = 128, 256, 16
	// version is the version of the format in which entries are stored.
	version = 1
)

func outcomeOf(status int) string {
	switch {
	case status < http.StatusBadRequest:
		return Done
	case status < http.StatusInternalServerError:
		return Refused
	}
	return Failed
}

// oneLine cuts text to limit bytes, drops invalid UTF-8, and replaces control characters with spaces.
func oneLine(text string, limit int) string {
	valid := strings.ToValidUTF8(text[:min(len(text), limit)], "")
	return strings.Join(strings.FieldsFunc(valid, unicode.IsControl), " ")
}

// bounded returns a copy of e in which every text that a caller controls is cut to its limit.
func (e Entry) bounded() Entry {
	for _, text := range []*string{&e.Actor.Name, &e.Actor.Team, &e.Object} {
		*text = oneLine(*text, maxName)
	}
	e.Reason = oneLine(e.Reason, maxReason)
	e.Changes = slices.Clone(e.Changes[:min(len(e.Changes), maxChanges)])
	for i, change := range e.Changes {
		e.Changes[i] = oneLine(change, maxName)
	}
	return e
}

// subject returns <tenant name>.<UID>.<class>. Each subject has its own share of the stream. So refused requests
// cannot push out changes, and a tenant's requests cannot push out what the operator did.
func (e Entry) subject() string {
	class := "changes"
	if e.Actor.Kind == Operator {
		class = "operator"
	} else if e.Outcome != Done {
		class = "attempts"
	}
	return e.Tenant + "." + string(e.TenantUID) + "." + class
}

type stored struct {
	Version int `json:"version"`
	Entry
}

func (e Entry) encode() []byte {
	data, _ := json.Marshal(stored{version, e}) // plain data
	return data
}

func decode(data []byte) (Entry, error) {
	var s stored
	if err := json.Unmarshal(data, &s); err != nil || s.Version != version {
		return Entry{}, errors.New("it is not in the format of this version of Tenon")
	}
	return s.Entry, nil
}
