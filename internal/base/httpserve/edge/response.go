package edge

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// maxHeld is the most of a body that is kept back, in the hope that it ends there and so needs no chunks.
const maxHeld = 2 << 10

// response writes an answer as http.Server would, but leaves out interim ones.
type response struct {
	conn *conn
	*scratch
	header http.Header

	status int
	// length is the body's, or -1 while it is not known.
	length, written int64
	// trailers are those that the head announced.
	trailers []string
	// begun is set once the head is complete.
	begun, chunked, sniff, closes, hasDeadline bool
}

func (w *response) Header() http.Header { return w.header }

// WriteHeader writes all of the head that does not depend on the body.
func (w *response) WriteHeader(status int) {
	if status < 100 || status > 999 {
		panic(fmt.Sprintf("invalid WriteHeader code %v", status))
	}
	if w.status != 0 || status < http.StatusOK {
		return
	}
	header := w.header
	w.status, w.length, w.held = status, -1, w.held[:0]
	if stated := header["Content-Length"]; len(stated) > 0 {
		if length, err := strconv.ParseUint(stated[0], 10, 63); err == nil {
			w.length = int64(length)
		}
	}
	_, typed := header["Content-Type"]
	w.sniff = !typed && header.Get("Content-Encoding") == ""
	w.closes = w.conn.server.closing.Load() || httpguts.HeaderValuesContainsToken(header["Connection"], "close")

	head := &w.head
	head.Reset()
	head.WriteString("HTTP/1.1 ")
	head.Write(strconv.AppendInt(head.AvailableBuffer(), int64(status), 10))
	head.WriteByte(' ')
	head.WriteString(http.StatusText(status))
	head.WriteString("\r\n")
	for name, values := range header {
		switch {
		case name == "Content-Length", name == "Transfer-Encoding", name == "Connection", name == "Content-Type" && status == http.StatusNotModified:
		case strings.HasPrefix(name, http.TrailerPrefix):
			w.trailers = append(w.trailers, name)
		default:
			if w.field(name, values...); name == "Trailer" {
				w.announce(values)
			}
		}
	}
	if _, dated := header["Date"]; !dated {
		if now := time.Now(); now.Unix() != w.dateAt {
			w.date, w.dateAt = now.UTC().Format(http.TimeFormat), now.Unix()
		}
		w.field("Date", w.date)
	}
}

func (w *response) announce(lists []string) {
	for name := range strings.SplitSeq(strings.Join(lists, ","), ",") {
		if name = http.CanonicalHeaderKey(strings.TrimSpace(name)); httpguts.ValidTrailerHeader(name) {
			w.trailers = append(w.trailers, name)
		}
	}
}

// field adds a header or trailer to head. No name or value can begin another line.
func (w *response) field(name string, values ...string) {
	if !httpguts.ValidHeaderFieldName(name) {
		return
	}
	for _, value := range values {
		if strings.ContainsAny(value, "\r\n") {
			value = strings.NewReplacer("\r", " ", "\n", " ").Replace(value)
		}
		w.head.WriteString(name)
		w.head.WriteString(": ")
		w.head.WriteString(value)
		w.head.WriteString("\r\n")
	}
}

func (w *response) hasBody() bool {
	return w.status != http.StatusNoContent && w.status != http.StatusNotModified
}

func (w *response) Write(p []byte) (int, error) {
	switch w.WriteHeader(http.StatusOK); {
	case len(p) == 0:
		return 0, nil
	case !w.hasBody():
		return 0, http.ErrBodyNotAllowed
	case w.length >= 0 && w.written+int64(len(p)) > w.length:
		w.closes = true
		return 0, http.ErrContentLength
	}
	w.written += int64(len(p))
	rest := p
	if !w.begun {
		kept := min(len(p), maxHeld-len(w.held))
		if w.held, rest = append(w.held, p[:kept]...), p[kept:]; len(rest) == 0 {
			return len(p), nil
		}
		w.begin()
	}
	if err := w.send(rest); err != nil {
		return 0, err
	}
	return len(p), nil
}

// begin completes the head, and sends on what was held.
func (w *response) begin() {
	if w.begun {
		return
	}
	w.begun = true
	if w.sniff && len(w.held) > 0 {
		w.field("Content-Type", http.DetectContentType(w.held))
	}
	if w.closes {
		w.field("Connection", "close")
	}
	if w.chunked = w.hasBody() && w.length < 0; w.chunked {
		w.field("Transfer-Encoding", "chunked")
	} else if w.hasBody() {
		w.field("Content-Length", strconv.FormatInt(w.length, 10))
	}
	w.head.WriteString("\r\n")
	_, _ = w.head.WriteTo(w.out) // a bufio.Writer keeps its error for Flush
	_ = w.send(w.held)
}

func (w *response) send(p []byte) error {
	if !w.chunked || len(p) == 0 {
		_, err := w.out.Write(p)
		return err
	}
	_, _ = w.out.Write(append(strconv.AppendInt(w.out.AvailableBuffer(), int64(len(p)), 16), "\r\n"...))
	_, _ = w.out.Write(p)
	_, err := w.out.WriteString("\r\n")
	return err
}

// finish ends the answer, and reports whether another may follow it.
func (w *response) finish() bool {
	if w.WriteHeader(http.StatusOK); !w.begun && w.length < 0 && len(w.trailers) == 0 {
		w.length = w.written
	}
	if w.begin(); w.chunked {
		w.head.WriteString("0\r\n")
		for name, values := range w.header {
			if bare, ok := strings.CutPrefix(name, http.TrailerPrefix); ok || slices.Contains(w.trailers, name) {
				w.field(bare, values...)
			}
		}
		w.head.WriteString("\r\n")
		_, _ = w.head.WriteTo(w.out)
	}
	err := w.out.Flush()
	if w.hasDeadline {
		_ = w.conn.SetWriteDeadline(time.Time{})
	}
	if w.head.Cap() > maxPlain {
		w.head = bytes.Buffer{} // or one large head would stay in the pool
	}
	return err == nil && !w.closes && (w.chunked || !w.hasBody() || w.written == w.length)
}

// These are for http.ResponseController and http.Flusher. The request's body has arrived, so there is no read to steer.

func (w *response) FlushError() error {
	w.WriteHeader(http.StatusOK)
	w.begin()
	return w.out.Flush()
}

func (w *response) Flush() { _ = w.FlushError() }

func (w *response) SetWriteDeadline(deadline time.Time) error {
	w.hasDeadline = true
	return w.conn.SetWriteDeadline(deadline)
}

func (*response) SetReadDeadline(time.Time) error { return nil }

func (*response) EnableFullDuplex() error { return nil }
