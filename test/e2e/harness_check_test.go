package e2e

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
)

func lacks(text string, wanted ...string) error {
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			return fmt.Errorf("%q is not in:\n%s", want, tail(text))
		}
	}
	return nil
}

func contains(t *testing.T, text string, wanted ...string) {
	t.Helper()
	if err := lacks(text, wanted...); err != nil {
		t.Error(err)
	}
}

func omits(t *testing.T, text string, unwanted ...string) {
	t.Helper()
	for _, part := range unwanted {
		if strings.Contains(text, part) {
			t.Errorf("%q must not be in:\n%s", part, tail(text))
		}
	}
}

func same[T comparable](what string, got, want T) error {
	if got != want {
		return fmt.Errorf("%s = %v, want %v", what, got, want)
	}
	return nil
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if err := same(what, got, want); err != nil {
		t.Error(err)
	}
}

// has compares some of an object's fields, as JSON. A dot in a name goes one level down.
func has(t *testing.T, got, want object) {
	t.Helper()
	if err := differs(got, want); err != nil {
		t.Error(err)
	}
}

func differs(got, want object) error {
	for path, value := range want {
		var found any = got
		for name := range strings.SplitSeq(path, ".") {
			fields, _ := found.(object)
			var ok bool
			if found, ok = fields[name]; !ok {
				return fmt.Errorf("there is no %s in %.1500s", path, asJSON(got))
			}
		}
		if !bytes.Equal(asJSON(found), asJSON(value)) {
			return fmt.Errorf("%s = %.1500s, want %s", path, asJSON(found), asJSON(value))
		}
	}
	return nil
}

func tail(text string) string { return text[max(0, len(text)-6000):] }

// words returns a table with one space between its words.
func words(table string) string { return strings.Join(strings.Fields(table), " ") }
