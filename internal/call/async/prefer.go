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
	// Preference is the one of RFC 7240 that asks for a call to be stored.
	Preference = "respond-async"
	KeyHeader  = "Idempotency-Key"
	// IDHeader and TryHeader are for the function. No caller can set a header that starts so.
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

// TakePreference removes that preference, and leaves the others to the function. It returns its parameter tries, or 0.
func TakePreference(header http.Header) (tries int, err error) {
	params, asked, others := findPreference(header)
	if !asked {
		return 0, nil
	}
	if delete(header, PreferHeader); len(others) > 0 {
		header[PreferHeader] = others
	}
	for _, param := range params {
		if name, value := nameAndValue(param); name == "tries" {
			if tries, err = strconv.Atoi(value); err != nil || tries < 1 {
				return 0, apierror.Invalid("tries is %.40q; write a whole number above 0, as in Prefer: respond-async; tries=3", value)
			}
		}
	}
	return tries, nil
}

// findPreference keeps the other lines apart, since a quote that one leaves open would take in the next.
func findPreference(header http.Header) (params []string, asked bool, others []string) {
	for _, line := range header[PreferHeader] {
		var kept []string
		for _, preference := range split(line, ',') {
			words := append(split(preference, ';'), "")
			if name, _ := nameAndValue(words[0]); name != Preference {
				kept = append(kept, preference)
			} else if !asked { // the first counts
				params, asked = words[1:], true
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
		if piece = strings.Trim(piece, " \t"); piece != "" {
			pieces = append(pieces, piece)
		}
	}
	start, quoted := 0, false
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
