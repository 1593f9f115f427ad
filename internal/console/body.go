package console

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"reflect"
	"strings"
	"time"

	"github.com/tenon-faas/tenon/internal/base/apierror"
)

const (
	// maxJSON is enough for 1 MiB of code with every byte escaped. maxSmallJSON is for the routes that take no code.
	maxJSON, maxSmallJSON = 7 << 20, 64 << 10
	// maxValues is about how many JSON values a body can have. Once decoded, each takes many times its bytes.
	maxValues = 2000
	// readTimeout bounds the reading of a JSON body.
	readTimeout = time.Minute
)

func (r *request) jsonLimit() int64 {
	if r.op.needs == needNothing || r.op.needs == needPerson {
		return maxSmallJSON
	}
	return maxJSON
}

// bodyMemory returns how much to reserve for a JSON body, which is its Content-Length. A body that is over the limit
// needs nothing, since it is refused unread.
func (r *request) bodyMemory() int64 {
	if !r.op.readsJSON || r.isForm() || r.ContentLength > r.jsonLimit() {
		return 0
	}
	return max(r.ContentLength, 0)
}

// setReadTimeout sets a deadline for reading the body. reset lifts the deadline if the body has been read to its end.
func (r *request) setReadTimeout(within time.Duration) (reset func()) {
	control := http.NewResponseController(r.w)
	_ = control.SetReadDeadline(time.Now().Add(within))
	return func() {
		if r.consumed {
			_ = control.SetReadDeadline(time.Time{})
		}
	}
}

// readBody reads the whole body. If a body of unknown length turns out not to be small, it reserves the whole limit.
func (r *request) readBody() ([]byte, error) {
	limit := r.jsonLimit()
	tooLarge := apierror.New(http.StatusRequestEntityTooLarge,
		"the body is over the limit of %d KiB; code can have 1 MiB, and more goes in an archive", limit>>10)
	if r.ContentLength > limit {
		return nil, tooLarge
	}
	defer r.setReadTimeout(readTimeout)()
	var body bytes.Buffer
	readUpTo := func(size int64) error {
		_, err := body.ReadFrom(io.LimitReader(r.Body, size+1-int64(body.Len())))
		return err
	}
	expected := r.bodyMemory()
	if expected == 0 {
		expected = freeMemory
	} else {
		body.Grow(int(expected) + bytes.MinRead)
	}
	err := readUpTo(expected)
	if err == nil && int64(body.Len()) > expected {
		if err := r.reserveAfresh(r.op.workingMemory() + limit); err != nil {
			return nil, err
		}
		body.Grow(int(limit) + bytes.MinRead - body.Len())
		err = readUpTo(limit)
	}
	if int64(body.Len()) > limit {
		return nil, tooLarge
	}
	if err != nil {
		return nil, apierror.Invalid("the body could not be read: %v", err)
	}
	r.consumed = true
	return body.Bytes(), nil
}

// countValues estimates how many values a JSON text has, by counting its commas outside strings.
func countValues(data []byte) (count int) {
	inString := false
	for i := 0; i < len(data); i++ {
		switch {
		case data[i] == '"':
			inString = !inString
		case data[i] == '\\' && inString:
			i++
		case data[i] == ',' && !inString:
			count++
		}
	}
	return count
}

// decode reads the body as JSON, whatever its Content-Type says. An empty body counts as {}.
func (r *request) decode(into any) error {
	data, err := r.readBody()
	if err != nil {
		return err
	}
	if countValues(data) > maxValues {
		return apierror.Invalid("the body has more than %d fields and items; send fewer", maxValues)
	}
	data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\uFEFF")))
	if len(data) == 0 {
		return nil
	}
	err = json.Unmarshal(data, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		field := wrong.Field[strings.LastIndexByte(wrong.Field, '.')+1:]
		return apierror.Invalid("%.80s must be %s, and is a JSON %.40s",
			cmp.Or(field, "the body"), describeType(wrong.Type), wrong.Value)
	}
	if err != nil {
		return apierror.Invalid("the body is not JSON: %v", err)
	}
	r.noteFields(into)
	return nil
}

// describeType names the JSON that a field of type t takes.
func describeType(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Int:
		return "a whole number"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "an array"
	default:
		return "an object"
	}
}
