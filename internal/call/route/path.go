package route

import (
	"fmt"
	"net/url"
	"strings"
)

// dataByte stands for an encoded character that would otherwise be taken for the path's structure.
// It is not valid UTF-8, so no pattern has it as a literal, and [^/] matches it.
const dataByte = "\xff"

// NormalizeEncoding makes u.EscapedPath keep the caller's encoding. Left alone, net/url encodes the decoded path
// anew if the caller sent one character raw that it should have encoded, and so turns each %2F into a slash.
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

// PathOf returns the path by which u is routed. It is u.Path, byte for byte, except that an encoded slash, and the
// dots of an encoded . or .. segment, are data: they neither separate segments nor leave one.
// u must have been through [NormalizeEncoding].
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
