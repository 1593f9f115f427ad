package output

import (
	"bytes"
	"strconv"
	"strings"
)

// MaxRequestID is the most bytes in the id of a call.
const MaxRequestID = 192

// A container's log has only lines of text. So the launcher adds to each line what else the controller must know.
const (
	// MaxMarkedLine is the most text in a line that is to be marked. With its marks and the kubelet's timestamp, such a
	// line is within MaxLine.
	MaxMarkedLine = MaxLine - 512
	// stderrMark ends each line of standard error. It is white space, so neither a reader nor a parser of JSON notices.
	stderrMark = " \t"
	// A quoted id follows jsonKey as the last field of a line that is a JSON object, and textKey in any other line.
	jsonKey, textKey = `,"tenon_request_id":`, " tenon_request_id="
)

// ValidRequestID reports whether id has 1 to [MaxRequestID] printable ASCII characters, none of them a space.
func ValidRequestID(id string) bool {
	return id != "" && len(id) <= MaxRequestID && !strings.ContainsFunc(id, isNotInID)
}

func isNotInID(r rune) bool { return r <= ' ' || r > '~' }

// Marked is a line of a built-in runtime, with what its marks in a container's log say.
type Marked struct {
	Text      []byte
	RequestID string
	Stderr    bool
}

// Append appends the line with its marks, and no line break. A JSON object stays one, for the operator's collector.
func (m Marked) Append(to []byte) []byte {
	fields, closed := bytes.CutSuffix(m.Text, []byte("}"))
	switch {
	case m.RequestID == "":
		to = append(to, m.Text...)
	case closed && bytes.HasPrefix(fields, []byte("{")) && bytes.Contains(fields, []byte(`":`)):
		to = append(append(to, fields...), jsonKey...)
		to = append(strconv.AppendQuote(to, m.RequestID), '}')
	default:
		to = append(append(to, m.Text...), textKey...)
		to = strconv.AppendQuote(to, m.RequestID)
	}
	if m.Stderr {
		to = append(to, stderrMark...)
	}
	return to
}

// MarkSize returns about how many bytes [Marked.Append] adds for an id.
func MarkSize(requestID string) int {
	if requestID == "" {
		return 0
	}
	return len(jsonKey+`""`) + len(requestID)
}

// ParseMarked undoes [Marked.Append].
func ParseMarked(line []byte) (m Marked) {
	m.Text, m.Stderr = bytes.CutSuffix(line, []byte(stderrMark))
	fields, closed := bytes.CutSuffix(m.Text, []byte("}"))
	if !closed {
		m.Text, m.RequestID = cutRequestID(m.Text, textKey)
	} else if rest, id := cutRequestID(fields, jsonKey); id != "" {
		m.Text = append(bytes.Clone(rest), '}')
		m.RequestID = id
	}
	return m
}

// cutRequestID takes key and a quoted id off the end of text. If they are not there, it returns text and "".
func cutRequestID(text []byte, key string) (rest []byte, id string) {
	at := bytes.LastIndex(text, []byte(key+`"`))
	if at < 0 {
		return text, ""
	}
	id, err := strconv.Unquote(string(text[at+len(key):]))
	if err != nil || !ValidRequestID(id) {
		return text, ""
	}
	return text[:at], id
}
