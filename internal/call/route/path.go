package route

import (
	"fmt"
	"net/url"
	"path"
	"strings"
)

// Clean returns the canonical spelling of a path, which is the only one that is routed. A final slash is kept.
func Clean(p string) string {
	if !strings.HasPrefix(p, "/") {
		p = "/" + p
	}
	cleaned := path.Clean(p)
	if cleaned == "/" || !strings.HasSuffix(p, "/") {
		return cleaned
	}
	if len(p) == len(cleaned)+1 { // p is already clean, so no new string is needed
		return p
	}
	return cleaned + "/"
}

// dataByte stands for an encoded slash or dot that would otherwise be taken for the path's structure. It is not valid
// UTF-8, so no pattern has it as a literal, and [^/] matches it.
const dataByte = "\xff"

// NormalizeEncoding makes u.EscapedPath keep the caller's encoding. If the caller has left one character unencoded that
// needs encoding, net/url would encode the decoded path from scratch, and so turn each %2F into a slash.
func NormalizeEncoding(u *url.URL) {
	if u.RawPath == "" || u.EscapedPath() == u.RawPath {
		return
	}
	var raw []byte
	for _, b := range []byte(u.RawPath) {
		if b > ' ' && b < 0x7f && !strings.ContainsRune("\"#<>?\\^`{|}", rune(b)) {
			raw = append(raw, b)
		} else {
			raw = fmt.Appendf(raw, "%%%02X", b)
		}
	}
	u.RawPath = string(raw)
	if u.EscapedPath() != u.RawPath { // it was no encoding of u.Path
		u.RawPath = ""
	}
}

// PathOf returns the path by which u is routed. That is u.Path, byte for byte, except that an encoded slash, and each
// dot of an encoded . or .. segment, becomes dataByte. So they neither separate segments nor climb out of one. u must
// have been through [NormalizeEncoding].
func PathOf(u *url.URL) string {
	if u.RawPath == "" {
		return u.Path
	}
	segments := strings.Split(u.RawPath, "/")
	for i, raw := range segments {
		decoded, _ := url.PathUnescape(raw) // the encoding is valid
		if decoded != raw && (decoded == "." || decoded == "..") {
			decoded = strings.Repeat(dataByte, len(decoded))
		}
		segments[i] = strings.ReplaceAll(decoded, "/", dataByte)
	}
	return strings.Join(segments, "/")
}
