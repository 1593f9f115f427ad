package selfservice

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/util/duration"
)

// result prints the console's own answer if the format is JSON, and otherwise calls text.
func (s *session) result(answer []byte, text func()) error {
	if !s.json {
		text()
		return nil
	}
	var indented bytes.Buffer
	if err := json.Indent(&indented, answer, "", "  "); err != nil {
		return err
	}
	_, err := fmt.Fprintln(s.out, strings.TrimSpace(indented.String()))
	return err
}

// print writes a line of the result.
func (s *session) print(format string, args ...any) {
	_, _ = fmt.Fprintln(s.out, printable(fmt.Sprintf(format, args...)))
}

// note writes a line that is only for a person.
func (s *session) note(format string, args ...any) {
	_, _ = fmt.Fprintln(s.errOut, printable(fmt.Sprintf(format, args...)))
}

// table prints rows under a heading whose columns have commas between them. With no rows it prints the hint as a note.
func (s *session) table(heading string, rows [][]string, hint string) {
	if len(rows) == 0 {
		s.note("%s", hint)
		return
	}
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	for _, row := range append([][]string{strings.Split(heading, ",")}, rows...) {
		for i, cell := range row {
			row[i] = printable(strings.Join(strings.Fields(cell), " "))
		}
		_, _ = fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	_ = w.Flush()
	for line := range strings.Lines(text.String()) {
		s.print("%s", strings.TrimRight(line, " \n"))
	}
}

// printable escapes control characters, so that what a function has printed cannot control the terminal.
func printable(text string) string {
	var clean strings.Builder
	for _, r := range strings.ReplaceAll(text, "\r\n", "\n") {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			fmt.Fprintf(&clean, `\x%02x`, r)
		} else {
			clean.WriteRune(r)
		}
	}
	return clean.String()
}

// relative returns a time as "in 5m" or "5m ago", and nil as "-".
func relative(t *time.Time) string {
	switch {
	case t == nil:
		return "-"
	case t.After(time.Now()):
		return "in " + duration.HumanDuration(time.Until(*t))
	}
	return duration.HumanDuration(time.Since(*t)) + " ago"
}

func sizeOf(bytes int64) string {
	if bytes < 1<<20 {
		return fmt.Sprintf("%.1f KiB", float64(bytes)/(1<<10))
	}
	return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20))
}
