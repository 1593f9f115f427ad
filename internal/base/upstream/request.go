package upstream

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strconv"
)

// Request is a call as it is sent to an instance.
//
// Its head is written without the sorting and the checks of http.Request.Write, so no header's name or value may
// contain a line break. Headers that net/http has parsed never do.
type Request struct {
	// HTTP gives the method, URL, Host, headers and context, but not the body.
	HTTP *http.Request
	// Extra are further headers, as name and value.
	Extra [][2]string
	// Body is a body that is in memory, and Stream one that is sent as it is read. At most one is set. Length is the
	// body's length, or -1 if that is not known.
	Body   []byte
	Stream io.Reader
	Length int64
	// Preface, if it is set, is called with the connection before the request is written.
	Preface func(net.Conn) error
	// Budget, if it is set, is charged for the head of an answer that does not come in one read.
	Budget Budget
}

// Budget bounds the memory that the heads of answers hold.
type Budget interface {
	// HoldHead is called for each read of a head but the first. An error ends the exchange.
	HoldHead(bytes, lines int) error
}

// write sends the request's head, and Body if there is one.
func (r *Request) write(out *bufio.Writer) error {
	line := func(parts ...string) {
		for _, part := range parts {
			_, _ = out.WriteString(part) // a bufio.Writer keeps its error for Flush
		}
		_, _ = out.WriteString("\r\n")
	}
	line(r.HTTP.Method, " ", r.HTTP.URL.RequestURI(), " HTTP/1.1")
	line("Host: ", r.HTTP.Host)
	for name, values := range r.HTTP.Header {
		for _, value := range values {
			if name != "Content-Length" {
				line(name, ": ", value)
			}
		}
	}
	for _, header := range r.Extra {
		line(header[0], ": ", header[1])
	}
	if _, stated := r.HTTP.Header["Content-Length"]; r.Length < 0 {
		line("Transfer-Encoding: chunked")
	} else if stated || r.Length > 0 {
		line("Content-Length: ", strconv.FormatInt(r.Length, 10))
	}
	line()
	_, _ = out.Write(r.Body)
	return out.Flush()
}
