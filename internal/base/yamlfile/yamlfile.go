// Package yamlfile reads YAML files that people write strictly, so that no setting is dropped in silence.
// Every error starts with the line.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Error is a mistake in a file. Every error of this package is one.
type Error struct {
	Line    int
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Message) }

// Document returns the root of a file's one document, or nil if the file has only comments and blank lines.
func Document(data []byte) (*yaml.Node, error) {
	var root *yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var next yaml.Node
		err := decoder.Decode(&next)
		switch {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(data, err)
		case IsNull(next.Content[0]):
		case root != nil:
			return nil, Problem(next.Content[0], "a second document starts; remove the --- above to join them")
		default:
			root = next.Content[0]
		}
	}
}

// syntaxError finds the line of an error of the parser, which leaves that out for the first line and for an alias.
func syntaxError(data []byte, err error) *Error {
	e := &Error{Line: 1, Message: strings.TrimPrefix(err.Error(), "yaml: ")}
	if _, err := fmt.Sscanf(e.Message, "line %d:", &e.Line); err == nil {
		_, e.Message, _ = strings.Cut(e.Message, ": ")
	} else if rest, ok := strings.CutPrefix(e.Message, "unknown anchor '"); ok {
		anchor, _, _ := strings.Cut(rest, "'")
		e.Line += bytes.Count(data[:max(bytes.Index(data, []byte("*"+anchor)), 0)], []byte("\n"))
	}
	if strings.Contains(e.Message, "tab character") { // the parser names the line of the value before the tab
		lines := strings.Split(string(data), "\n")
		isTabbed := func(line string) bool { return strings.HasPrefix(strings.TrimLeft(line, " "), "\t") }
		e.Line += max(slices.IndexFunc(lines[min(e.Line, len(lines))-1:], isTabbed), 0)
	}
	return e
}

// Problem returns an error that names the line of a node.
func Problem(at *yaml.Node, format string, args ...any) error {
	return &Error{Line: at.Line, Message: fmt.Sprintf(format, args...)}
}

// IsNull reports whether a node is a value that was left out.
func IsNull(node *yaml.Node) bool { return node.Tag == "!!null" }

// Resolved returns the node that an alias stands for, and any other node as it is.
func Resolved(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// Each visits a mapping's entries, and refuses a key that comes twice. A null has no entries.
func Each(node *yaml.Node, what string, visit func(key, value *yaml.Node) error) error {
	if node.Kind != yaml.MappingNode && !IsNull(node) {
		return Problem(node, "%s must hold lines of name: value", what)
	}
	seen := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key := pair[0]
		if line, twice := seen[key.Value]; twice {
			return Problem(key, "%.80q is on line %d already; keep one", key.Value, line)
		}
		seen[key.Value] = key.Line
		if err := visit(key, Resolved(pair[1])); err != nil {
			return err
		}
	}
	return nil
}
