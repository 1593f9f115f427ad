package console

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"
	"unicode/utf8"
)

// pieceSize is how much of a long text is escaped at a time. Escaping can make it six times as long.
const pieceSize = 4 << 10

// jsonWriter writes JSON in pieces, for a [streamed] answer. After an error it writes nothing more.
type jsonWriter struct {
	out     *bufio.Writer
	scratch bytes.Buffer
	err     error
	// items counts the items of the array that is open.
	items int
}

func newJSONWriter(w io.Writer) *jsonWriter { return &jsonWriter{out: bufio.NewWriter(w)} }

func (w *jsonWriter) write(data []byte) {
	if w.err == nil {
		_, w.err = w.out.Write(data)
	}
}

func (w *jsonWriter) literal(text string) { w.write([]byte(text)) }

// trimmed writes the JSON of a value, without so many bytes at its start and at its end.
func (w *jsonWriter) trimmed(value any, first, last int) {
	if w.err != nil {
		return
	}
	w.scratch.Reset()
	w.err = json.NewEncoder(&w.scratch).Encode(value)
	if w.err == nil {
		const newline = 1
		w.write(w.scratch.Bytes()[first : w.scratch.Len()-newline-last])
	}
}

// head writes a struct as an object without the closing brace, so that more fields can follow. The struct must have at
// least one field in JSON.
func (w *jsonWriter) head(fields any) { w.trimmed(fields, 0, len("}")) }

// field starts another field of an object.
func (w *jsonWriter) field(name string) { w.literal(`,"` + name + `":`) }

// item adds a value to the array that is open.
func (w *jsonWriter) item(value any) {
	if w.items > 0 {
		w.literal(",")
	}
	w.items++
	w.trimmed(value, 0, 0)
}

func (w *jsonWriter) base64(data []byte) {
	w.literal(`"`)
	encoder := base64.NewEncoder(base64.StdEncoding, w.out)
	_, _ = encoder.Write(data) // out keeps its error for the next write
	_ = encoder.Close()
	w.literal(`"`)
}

// end finishes the answer.
func (w *jsonWriter) end() error {
	w.literal("\n")
	if w.err != nil {
		return w.err
	}
	return w.out.Flush()
}

func writeArray[T any](w *jsonWriter, items []T) {
	w.items = 0
	w.literal("[")
	for i := range items {
		w.item(&items[i])
	}
	w.literal("]")
}

// writeText writes a JSON string, and escapes it one piece at a time.
func writeText[T string | []byte](w *jsonWriter, text T) {
	w.literal(`"`)
	for len(text) > 0 && w.err == nil {
		end := min(pieceSize, len(text))
		for back := range utf8.UTFMax { // no character is split between two pieces
			if end < len(text) && utf8.RuneStart(text[end-back]) {
				end -= back
				break
			}
		}
		w.trimmed(string(text[:end]), 1, 1)
		text = text[end:]
	}
	w.literal(`"`)
}
