package mirror

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"strings"
)

// maxQuoted bounds the text between two quotes in which every link is found.
const maxQuoted = 64 << 10

// relink keeps a build at the gateway, and the mirror's session from the build.
// Registries name their downloads by absolute URLs.
func relink(response *http.Response, links *strings.Replacer) {
	header := response.Header
	header.Del("Set-Cookie")
	if location := header.Get("Location"); location != "" {
		header.Set("Location", links.Replace(location))
	}
	kind := header.Get("Content-Type")
	listing := strings.Contains(kind, "json") || strings.Contains(kind, "html") || strings.HasSuffix(response.Request.URL.Path, ".json")
	if listing && response.StatusCode != http.StatusPartialContent {
		header.Del("Content-Length")
		response.ContentLength = -1
		response.Body = &replacing{Closer: response.Body, from: bufio.NewReaderSize(response.Body, maxQuoted), links: links}
	}
}

// replacing works from quote to quote, which no link spans. Listings can run to a hundred megabytes.
type replacing struct {
	io.Closer
	from    *bufio.Reader
	links   *strings.Replacer
	pending string
	err     error
}

func (r *replacing) Read(p []byte) (n int, err error) {
	for n < len(p) {
		if r.pending == "" {
			if r.err != nil {
				return n, r.err
			}
			var text []byte
			if text, r.err = r.from.ReadSlice('"'); errors.Is(r.err, bufio.ErrBufferFull) {
				r.err = nil
			}
			if r.pending = string(text); strings.Contains(r.pending, "http") {
				r.pending = r.links.Replace(r.pending)
			}
		}
		copied := copy(p[n:], r.pending)
		n, r.pending = n+copied, r.pending[copied:]
	}
	return n, nil
}
