// Package yamlfile reads the operator's YAML files strictly, so that no setting is dropped in silence.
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
			text := strings.TrimPrefix(err.Error(), "yaml: ")
			if !strings.HasPrefix(text, "line ") {
				text = "line 1: " + text
			}
			return nil, errors.New(text)
		case IsNull(next.Content[0]):
		case root != nil:
			return nil, Problem(next.Content[0], "a second document starts; remove the --- above to join them")
		default:
			root = next.Content[0]
		}
	}
}

// Problem returns an error that names the line of a node.
func Problem(at *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("line %d: %s", at.Line, fmt.Sprintf(format, args...))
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
