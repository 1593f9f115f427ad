package e2e

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
)

// lacks returns an error if text lacks one of the wanted strings. Use it in testenv.Eventually, and contains elsewhere.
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

// omits fails the test if text contains one of the unwanted strings.
func omits(t *testing.T, text string, unwanted ...string) {
	t.Helper()
	for _, part := range unwanted {
		if strings.Contains(text, part) {
			t.Errorf("%q must not be in:\n%s", part, tail(text))
		}
	}
}

// same returns an error unless got equals want. Use it in testenv.Eventually, and equal elsewhere.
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

// hasFields fails the test unless got has the fields of want, compared as JSON. A dot in a name goes one level down.
func hasFields(t *testing.T, got, want object) {
	t.Helper()
	if err := differs(got, want); err != nil {
		t.Error(err)
	}
}

// differs is like has, but returns the first difference as an error.
func differs(got, want object) error {
	for path, value := range want {
		var found any = got
		for name := range strings.SplitSeq(path, ".") {
			fields, _ := found.(object)
			var ok bool
			found, ok = fields[name]
			if !ok {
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

// words collapses each run of white space to one space, so that a table can be compared without its padding.
func words(table string) string { return strings.Join(strings.Fields(table), " ") }
