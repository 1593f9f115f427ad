package queue

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// errMissing marks the error for a required key that is not set.
var errMissing = errors.New("is not set")

// keys holds a trigger's settings from its metadata and its Secret, and collects the errors found in reading them.
// Fission turned both into environment variables, so names ignore case and punctuation, and the Secret wins.
type keys struct {
	values   map[string]string
	metadata map[string]string
	read     map[string]bool
	errs     []error
}

func newKeys(metadata map[string]string, secret map[string][]byte) *keys {
	k := &keys{values: map[string]string{}, metadata: metadata, read: map[string]bool{}}
	for _, name := range slices.Sorted(maps.Keys(metadata)) {
		k.values[normalizeKey(name)] = metadata[name]
	}
	for _, name := range slices.Sorted(maps.Keys(secret)) {
		k.values[normalizeKey(name)] = string(secret[name])
	}
	return k
}

// readKeys reads a directory that has a file for each key, as a mounted Secret does.
func readKeys(dir string) (*keys, error) {
	files := map[string][]byte{}
	if dir == "" {
		return newKeys(nil, files), nil
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if err == nil && !entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") {
			files[entry.Name()], err = os.ReadFile(filepath.Join(dir, entry.Name()))
		}
	}
	return newKeys(nil, files), err
}

// normalizeKey lowercases a key's name and removes its punctuation.
func normalizeKey(name string) string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune("_-.", r) {
			return -1
		}
		return r
	}, strings.ToLower(name))
}

// text returns the first value that is set among the given names.
func (k *keys) text(names ...string) string {
	for _, name := range names {
		k.read[normalizeKey(name)] = true
		if value := strings.TrimSpace(strings.TrimPrefix(k.values[normalizeKey(name)], "\uFEFF")); value != "" {
			return value
		}
	}
	return ""
}

func (k *keys) required(hint string, names ...string) string {
	value := k.text(names...)
	if value == "" {
		k.fail("%s %w in spec.metadata or the Secret; %s", names[0], errMissing, hint)
	}
	return value
}

// choice returns the key's value in lower case, or "" if it is not set. A value outside choices is an error.
func (k *keys) choice(name string, choices ...string) string {
	value := strings.ToLower(k.text(name))
	if value != "" && !slices.Contains(choices, value) {
		k.fail("%s is %.40q; write one of: %s", name, value, strings.Join(choices, ", "))
	}
	return value
}

func (k *keys) boolean(names ...string) bool {
	text := k.text(names...)
	value, err := strconv.ParseBool(text)
	if text != "" && err != nil {
		k.fail("%s is %.40q; write true or false", names[0], text)
	}
	return value
}

func (k *keys) fail(format string, args ...any) { k.errs = append(k.errs, fmt.Errorf(format, args...)) }

// unread returns the fields of the metadata that were never read, and so have no effect.
func (k *keys) unread() (fields []string) {
	for _, name := range slices.Sorted(maps.Keys(k.metadata)) {
		if !k.read[normalizeKey(name)] {
			fields = append(fields, fmt.Sprintf("spec.metadata.%.60s", name))
		}
	}
	return fields
}
