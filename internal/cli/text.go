package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"sync"
	"unicode"

	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// AsText drops a byte order mark, and converts from UTF-16 if the mark says so.
func AsText(data []byte) string {
	text, _, _ := transform.Bytes(encoding.BOMOverride(transform.Nop), data)
	return string(text)
}

// PlainText returns text as one line, without the control characters that a terminal would act on. Use it for any text
// that a tenant may have written.
func PlainText(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsPrint(r):
			return unicode.ReplacementChar
		}
		return r
	}, strings.TrimSpace(text))
}

// Counted returns "1 tenant" or "2 tenants".
func Counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// WriteJSON prints a command's result, indented.
func WriteJSON(out io.Writer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// Printf prints one line of a command's progress or warnings.
type Printf func(format string, args ...any)

// NewPrintf returns a Printf that is safe for concurrent use. Each line goes through PlainText, because tenants write
// part of what it quotes.
func NewPrintf(out io.Writer) Printf {
	var mu sync.Mutex // guards out
	return func(format string, args ...any) {
		mu.Lock()
		defer mu.Unlock()
		_, _ = fmt.Fprintln(out, PlainText(fmt.Sprintf(format, args...)))
	}
}
