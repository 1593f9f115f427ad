package route

import (
	"crypto/sha256"
	"encoding/base32"
	"strings"
)

// A console function's host is one DNS label under the domain: <name>-fn<the tenant's 16 hex digits>.
// A name that does not fit gives <its start>-<its hash>-fx<those digits>, so the two forms never meet.
const (
	consolePrefix        = "fission-"
	plainMark, hashMark  = "-fn", "-fx"
	tenantDigits         = 16
	suffixLength         = len(plainMark) + tenantDigits
	maxPlainName         = 63 - suffixLength
	hashLength           = 26 // 130 bits, so that nobody finds two names with one hash
	maxStartOfHashedName = maxPlainName - hashLength - 1
)

// FunctionLabel returns the first label of a function's host. namespace must be a console tenant's.
func FunctionLabel(namespace, function string) string {
	digits := strings.TrimPrefix(namespace, consolePrefix)
	// Hyphens in the third and fourth place mark an international name, which browsers decode or refuse.
	international := len(function) > 3 && function[2:4] == "--"
	if len(function) <= maxPlainName && !international && !strings.Contains(function, ".") {
		return function + plainMark + digits
	}
	start := function[:min(len(function), maxStartOfHashedName)]
	words := strings.FieldsFunc(start, func(r rune) bool { return r == '-' || r == '.' })
	sum := sha256.Sum256([]byte(function))
	hash := strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:hashLength])
	return strings.Join(append(words, hash), "-") + hashMark + digits
}

// IsFunctionLabel reports whether a DNS label has the form of a console function's. Every such label is reserved, even
// before its function or its tenant exists.
func IsFunctionLabel(label string) bool {
	if len(label) <= suffixLength {
		return false
	}
	suffix := label[len(label)-suffixLength:]
	mark := suffix[:len(plainMark)]
	digits := suffix[len(plainMark):]
	return (mark == plainMark || mark == hashMark) && strings.Trim(digits, "0123456789abcdef") == ""
}

// FunctionNamespace returns the namespace that a label names. The label must satisfy [IsFunctionLabel]. The function is
// small enough to be inlined, so that a lookup by its result allocates nothing.
func FunctionNamespace(label string) string { return consolePrefix + label[len(label)-tenantDigits:] }

// OnFunctionHost returns a trigger's path as its function's host serves it, which is without the tenant's prefix. whole
// is set for the default route, /<prefix>/<function>, which gets every path of the host.
func OnFunctionHost(prefix, function, path string) (served string, whole bool) {
	path = "/" + strings.TrimPrefix(path, "/")
	rest, prefixed := strings.CutPrefix(path, "/"+prefix)
	switch {
	case !prefixed, rest != "" && rest[0] != '/':
		return path, false
	case rest == "":
		return "/", false
	case rest == "/"+function:
		return "/", true
	}
	return rest, false
}
