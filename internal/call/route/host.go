package route

import (
	"crypto/sha256"
	"encoding/base32"
	"strings"
)

// A console function's host is one DNS label under the domain: <name>-fn<the tenant's 16 hex digits>.
// A name that does not fit gives <its start>-<its hash>-fx<those digits>, so the two forms never meet. The hosts of
// stages and of versions are made in the same way from the names of their objects, with marks of their own.
const (
	consolePrefix                    = "fission-"
	functionMark, hashedFunctionMark = "-fn", "-fx"
	stageMark, hashedStageMark       = "-fs", "-ft"
	versionMark, hashedVersionMark   = "-fv", "-fw"
	tenantDigits                     = 16
	suffixLength                     = len(functionMark) + tenantDigits
	maxPlainName                     = 63 - suffixLength
	hashLength                       = 26 // 130 bits, so that nobody finds two names with one hash
	maxStartOfHashedName             = maxPlainName - hashLength - 1
)

// FunctionLabel returns the first label of a function's host. namespace must be a console tenant's.
func FunctionLabel(namespace, function string) string {
	return labelOf(namespace, function, functionMark, hashedFunctionMark)
}

// StageLabel is FunctionLabel for the stage whose FunctionAlias has that name.
func StageLabel(namespace, alias string) string {
	return labelOf(namespace, alias, stageMark, hashedStageMark)
}

// VersionLabel is FunctionLabel for the FunctionVersion of that name.
func VersionLabel(namespace, version string) string {
	return labelOf(namespace, version, versionMark, hashedVersionMark)
}

func labelOf(namespace, name, plainMark, hashedMark string) string {
	digits := strings.TrimPrefix(namespace, consolePrefix)
	// Hyphens in the third and fourth place mark an international name, which browsers decode or refuse.
	international := len(name) > 3 && name[2:4] == "--"
	if len(name) <= maxPlainName && !international && !strings.Contains(name, ".") {
		return name + plainMark + digits
	}
	start := name[:min(len(name), maxStartOfHashedName)]
	words := strings.FieldsFunc(start, func(r rune) bool { return r == '-' || r == '.' })
	sum := sha256.Sum256([]byte(name))
	hash := strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:hashLength])
	return strings.Join(append(words, hash), "-") + hashedMark + digits
}

// IsFunctionLabel reports whether a DNS label has the form of a console function's, or of its stages' or versions'.
// Every such label is reserved, even before its function or its tenant exists.
func IsFunctionLabel(label string) bool {
	mark := markOf(label)
	return mark == functionMark || mark == hashedFunctionMark || isPreviewMark(mark)
}

// IsPreviewLabel reports whether a DNS label has the form of a stage's or a version's.
func IsPreviewLabel(label string) bool { return isPreviewMark(markOf(label)) }

func isPreviewMark(mark string) bool {
	return mark == stageMark || mark == hashedStageMark || mark == versionMark || mark == hashedVersionMark
}

// markOf returns what precedes the tenant's digits at the end of a label, or "" if it does not end in such digits.
func markOf(label string) string {
	if len(label) <= suffixLength {
		return ""
	}
	suffix := label[len(label)-suffixLength:]
	if strings.Trim(suffix[len(functionMark):], "0123456789abcdef") != "" {
		return ""
	}
	return suffix[:len(functionMark)]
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
