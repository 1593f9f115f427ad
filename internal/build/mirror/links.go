package mirror

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"strings"
)

// maxQuoted is the longest text between two quotes in which every link is sure to be found.
const maxQuoted = 64 << 10

// rewriteResponse points the links in a response at the gateway, because registries name their downloads by absolute
// URLs. It also removes the mirror's cookies, so that the build never holds the operator's session.
func rewriteResponse(response *http.Response, links *strings.Replacer) {
	header := response.Header
	header.Del("Set-Cookie")
	if location := header.Get("Location"); location != "" {
		header.Set("Location", links.Replace(location))
	}
	kind := header.Get("Content-Type")
	listing := strings.Contains(kind, "json") || strings.Contains(kind, "html") ||
		strings.HasSuffix(response.Request.URL.Path, ".json")
	if listing && response.StatusCode != http.StatusPartialContent {
		header.Del("Content-Length")
		response.ContentLength = -1
		response.Body = &linkRewriter{
			Closer: response.Body,
			from:   bufio.NewReaderSize(response.Body, maxQuoted),
			links:  links,
		}
	}
}

// linkRewriter rewrites links in a stream, because a listing can be a hundred megabytes. It works
// from one quote to the next, since no link contains a quote.
type linkRewriter struct {
	io.Closer
	from    *bufio.Reader
	links   *strings.Replacer
	pending string
	err     error
}

func (r *linkRewriter) Read(p []byte) (n int, err error) {
	for n < len(p) {
		if r.pending == "" {
			if r.err != nil {
				return n, r.err
			}
			var text []byte
			text, r.err = r.from.ReadSlice('"')
			if errors.Is(r.err, bufio.ErrBufferFull) {
				r.err = nil
			}
			r.pending = string(text)
			if strings.Contains(r.pending, "http") {
				r.pending = r.links.Replace(r.pending)
			}
		}
		copied := copy(p[n:], r.pending)
		n += copied
		r.pending = r.pending[copied:]
	}
	return n, nil
}
