package async

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/tenon-faas/tenon/internal/base/apierror"
)

// The headers of a stored call.
const (
	PreferHeader  = "Prefer"
	AppliedHeader = "Preference-Applied"
	// Preference is the value of Prefer, from RFC 7240, that asks for a call to be stored.
	Preference = "respond-async"
	KeyHeader  = "Idempotency-Key"
	// IDHeader and TryHeader are sent to the function. No caller can set a header that starts with X-Fission-.
	IDHeader  = "X-Fission-Call-Id"
	TryHeader = "X-Fission-Call-Try"
	// StateHeader is on every answer that is about a stored call, and TruncatedHeader on a result that was cut.
	StateHeader     = "X-Tenon-Call-State"
	TruncatedHeader = "X-Tenon-Truncated"
)

// Asked reports whether a request prefers to be stored.
func Asked(header http.Header) bool {
	_, asked, _ := findPreference(header)
	return asked
}

// TakePreference removes respond-async from the Prefer header, and leaves other preferences for the function. It
// returns the preference's parameter tries, or 0.
func TakePreference(header http.Header) (tries int, err error) {
	params, asked, others := findPreference(header)
	if !asked {
		return 0, nil
	}
	delete(header, PreferHeader)
	if len(others) > 0 {
		header[PreferHeader] = others
	}
	for _, param := range params {
		if name, value := nameAndValue(param); name == "tries" {
			tries, err = strconv.Atoi(value)
			if err != nil || tries < 1 {
				return 0, apierror.Invalid(
					"tries is %.40q; write a whole number above 0, as in Prefer: respond-async; tries=3", value)
			}
		}
	}
	return tries, nil
}

// findPreference returns the parameters of respond-async, and the header's lines without it. Those lines are not
// joined, because a quote that one leaves open would swallow the next.
func findPreference(header http.Header) (params []string, asked bool, others []string) {
	for _, line := range header[PreferHeader] {
		var kept []string
		for _, preference := range split(line, ',') {
			words := append(split(preference, ';'), "")
			if name, _ := nameAndValue(words[0]); name != Preference {
				kept = append(kept, preference)
			} else if !asked { // the first counts
				params = words[1:]
				asked = true
			}
		}
		if len(kept) > 0 {
			others = append(others, strings.Join(kept, ", "))
		}
	}
	return params, asked, others
}

func nameAndValue(text string) (name, value string) {
	name, value, _ = strings.Cut(text, "=")
	return strings.ToLower(strings.TrimSpace(name)), strings.Trim(value, " \t\"")
}

// split cuts at each separator that is not in quotes, and leaves out what is blank.
func split(text string, separator byte) (pieces []string) {
	add := func(piece string) {
		piece = strings.Trim(piece, " \t")
		if piece != "" {
			pieces = append(pieces, piece)
		}
	}
	start := 0
	quoted := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && quoted:
			i++
		case c == '"':
			quoted = !quoted
		case c == separator && !quoted:
			add(text[start:i])
			start = i + 1
		}
	}
	add(text[start:])
	return pieces
}
