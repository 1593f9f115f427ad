package httpserve

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"time"
)

// maxHeaderLines is how many header lines a request may have. A parsed header takes many times the memory of a short
// line, so the lines are counted as they are read.
const maxHeaderLines = 200

// errTooManyLines is a failed "read", which net/http takes for a client that has gone. So net/http adds no response of
// its own to that of refuseHead.
var errTooManyLines = &net.OpError{Op: "read", Err: errors.New("the request has too many header lines")}

// lineCounter counts the lines of each request's head on one connection.
//
// It cannot tell where a body ends. So it misses the start of a head that the server has read ahead with the request
// before, which is at most readAhead bytes and counts against the budget for unfinished requests.
type lineCounter struct {
	// lines includes the request line, and is 0 between heads.
	lines int
	// midLine is set if the current line has any text.
	midLine bool
}

// scan takes the connection's next bytes. inHead is set if the server has read them for a request's head.
func (l *lineCounter) scan(data []byte, inHead bool) {
	if inHead {
		l.count(data)
	}
	if text := bytes.TrimRight(data, "\r"); len(text) > 0 {
		l.midLine = text[len(text)-1] != '\n'
	}
}

// count counts the lines in data, up to the empty line that ends a head.
func (l *lineCounter) count(data []byte) {
	for midLine := l.midLine; !l.exceeded(); midLine = false {
		line, rest, whole := bytes.Cut(data, []byte("\n"))
		if !whole {
			return
		}
		if !midLine && (len(line) == 0 || string(line) == "\r") {
			l.lines = 0
			return
		}
		l.lines++
		data = rest
	}
}

func (l *lineCounter) exceeded() bool { return l.lines > 1+maxHeaderLines }

// refuseHead answers 431, and then discards the rest of the request for a moment, for the same reason as
// [DrainAfterRefusal]. It overwrites buffer.
func (c *client) refuseHead(buffer []byte) {
	message := fmt.Sprintf("the request has over %d header lines; send fewer\n", maxHeaderLines)
	_ = c.SetDeadline(time.Now().Add(refusalDrainTime))
	_, err := fmt.Fprintf(c, "HTTP/1.1 431 Request Header Fields Too Large\r\n"+
		"Content-Type: text/plain; charset=utf-8\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s",
		len(message), message)
	_ = c.CloseWrite()
	for err == nil {
		_, err = c.Conn.Read(buffer)
	}
}
