package logs

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/store/stream"
)

// All logs are in one stream, under the subjects <tenant>.<function>.<instance>.
// A message holds lines of one instance, after a header:
//
//	<version> <bytes> <lines> <instance>
//	<Unix time in ns> <stream>[:<request id>] <text>
//	…
//
// <bytes> is how much the tenant has written before, and <lines> how many lines the
// function has. Both only grow, so a binary search finds where a tenant's share
// begins, and where a function's last lines do, with no index to keep.
const version = 1

var errFormat = errors.New("the message is not in the format of this version of Tenon")

// header is the first line of a message; see version.
type header struct {
	bytes, lines int64
	instance     string
}

func (h header) encode() []byte {
	return fmt.Appendf(nil, "%d %d %d %q\n", version, h.bytes, h.lines, h.instance)
}

// parseHeader splits a message into its header and its lines. On an error, both are zero.
func parseHeader(m stream.Message) (h header, body []byte, err error) {
	first, body, _ := bytes.Cut(m.Data, []byte("\n"))
	var v int
	_, err = fmt.Sscanf(string(first), "%d %d %d %q", &v, &h.bytes, &h.lines, &h.instance)
	if err != nil || v != version {
		return header{}, nil, errFormat
	}
	return h, body, nil
}

// appendLine appends one line in the stored format. text must not contain a newline, nor requestID a space.
func appendLine(body []byte, at time.Time, stream, requestID string, text []byte) []byte {
	body = append(strconv.AppendInt(body, at.UnixNano(), 10), ' ')
	body = append(body, stream...)
	if requestID != "" {
		body = append(append(body, ':'), requestID...)
	}
	body = append(body, ' ')
	return append(append(body, text...), '\n')
}

// parseLine undoes appendLine.
func parseLine(stored string) (Line, error) {
	stamp, rest, _ := strings.Cut(strings.TrimSuffix(stored, "\n"), " ")
	origin, text, whole := strings.Cut(rest, " ")
	stream, requestID, _ := strings.Cut(origin, ":")
	nanoseconds, err := strconv.ParseInt(stamp, 10, 64)
	if err != nil || !whole {
		return Line{}, errFormat
	}
	return Line{Time: time.Unix(0, nanoseconds).UTC(), Stream: stream, Text: text, RequestID: requestID}, nil
}

// mayHaveLinesOf reports whether a message is worth decoding for the lines of a call.
func mayHaveLinesOf(m stream.Message, requestID string) bool {
	return bytes.Contains(m.Data, []byte(":"+requestID+" "))
}

// decode returns at least one line, or an error.
func decode(m stream.Message) (header, []Line, error) {
	h, body, err := parseHeader(m)
	if err != nil || len(body) == 0 {
		return header{}, nil, errFormat
	}
	var lines []Line
	for stored := range strings.Lines(string(body)) {
		line, err := parseLine(stored)
		if err != nil {
			return header{}, nil, err
		}
		line.Cursor = cursor{m.Sequence, len(lines)}.String()
		line.Instance = h.instance
		lines = append(lines, line)
	}
	return h, lines, nil
}

// cursor is a position in the log: a message's sequence number, and the index of a line in that message.
type cursor struct {
	sequence uint64
	index    int
}

func (c cursor) String() string {
	return strconv.FormatUint(c.sequence, 10) + "-" + strconv.Itoa(c.index)
}

func parseCursor(text string) (cursor, error) {
	first, second, _ := strings.Cut(text, "-")
	sequence, sequenceErr := strconv.ParseUint(first, 10, 63)
	index, indexErr := strconv.ParseUint(second, 10, 30)
	if sequenceErr != nil || indexErr != nil {
		return cursor{}, ErrBadCursor
	}
	return cursor{sequence, int(index)}, nil
}

func tenantFilter(tenant types.UID) string { return token(string(tenant)) + ".>" }

// shareOf returns the filter of the tenant that a subject belongs to.
func shareOf(subject string) string {
	tenant, _, _ := strings.Cut(subject, ".")
	return tenant + ".>"
}

func functionFilter(tenant, function types.UID) string {
	return token(string(tenant)) + "." + token(string(function)) + ".*"
}

func (s Source) subject() string {
	return token(string(s.Tenant)) + "." + token(string(s.Function)) + "." + token(s.Instance)
}

// token encodes a name as one token of a subject. The token is never a wildcard, and no two names share one.
func token(name string) string {
	if name != "" && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-") == "" {
		return name
	}
	return "_" + hex.EncodeToString([]byte(name))
}
