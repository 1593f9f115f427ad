package edge

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// scratch is what a connection needs only while it serves a request.
type scratch struct {
	data bytes.Reader
	in   *bufio.Reader
	out  *bufio.Writer
	// head and held keep the beginning of an answer, until it is known how its body will be framed.
	head bytes.Buffer
	held []byte
	// date is the header for the second dateAt.
	date   string
	dateAt int64
}

func newScratch() *scratch {
	return &scratch{in: bufio.NewReaderSize(nil, maxPlain), out: bufio.NewWriter(nil), held: make([]byte, 0, maxHeld)}
}

// parse returns the request if data is exactly one plain one, or else nil.
func (s *scratch) parse(data []byte) *http.Request {
	s.data.Reset(data)
	s.in.Reset(&s.data)
	req, err := http.ReadRequest(s.in)
	if err != nil || !plain(req) || req.ContentLength != int64(s.in.Buffered()+s.data.Len()) {
		return nil
	}
	if req.ContentLength > 0 { // a copy, since a handler may leave it with a goroutine
		req.Body = io.NopCloser(bytes.NewReader(bytes.Clone(data[len(data)-int(req.ContentLength):])))
	}
	return req
}

// plain is never true of a request that http.Server refuses, or treats in a way of its own.
func plain(req *http.Request) bool {
	if req.Proto != "HTTP/1.1" || req.Close || req.Method == http.MethodHead || req.Method == http.MethodConnect || req.TransferEncoding != nil ||
		!strings.HasPrefix(req.RequestURI, "/") || req.URL.Host != "" || req.Host == "" || !httpguts.ValidHostHeader(req.Host) {
		return false
	}
	for name, values := range req.Header {
		if name == "Expect" || name == "Upgrade" || !httpguts.ValidHeaderFieldName(name) {
			return false
		}
		for _, value := range values {
			if !httpguts.ValidHeaderFieldValue(value) || name == "Connection" && !strings.EqualFold(value, "keep-alive") {
				return false
			}
		}
	}
	return true
}
