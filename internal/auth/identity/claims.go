package identity

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// claims is a decoded JSON object. Numbers stay as they were written, since an id can have more digits than a float64.
type claims map[string]any

func parseClaims(data []byte) (claims, error) {
	var c claims
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(data, []byte("\uFEFF"))))
	decoder.UseNumber()
	if err := decoder.Decode(&c); err != nil || c == nil {
		return nil, cmp.Or(err, errors.New("null is no object"))
	}
	return c, nil
}

// unverified returns a JWT's payload without checking its signature, or nil.
func unverified(token string) claims {
	_, rest, _ := strings.Cut(token, ".")
	payload, _, _ := strings.Cut(rest, ".")
	return decodePart(payload)
}

// decodePart returns the header or the payload of a JWT, or nil.
func decodePart(part string) claims {
	data, _ := base64.RawURLEncoding.DecodeString(strings.TrimRight(part, "="))
	c, _ := parseClaims(data)
	return c
}

// find returns the value at a path, in which a dot goes one level down. A claim whose own name has dots, such as a URL,
// takes precedence.
func (c claims) find(path string) any {
	if value, ok := c[path]; ok {
		return value
	}
	for at := range path {
		if inner, ok := c[path[:at]].(map[string]any); ok && path[at] == '.' {
			return claims(inner).find(path[at+1:])
		}
	}
	return nil
}

// value returns the text or number at a path, or "" for anything else.
func (c claims) value(path string) string {
	switch value := c.find(path).(type) {
	case string, json.Number:
		return fmt.Sprint(value)
	}
	return ""
}

// values returns the items of the list at a path, or the single value there, as texts.
func (c claims) values(path string) (texts []string) {
	items, ok := c.find(path).([]any)
	if !ok {
		items = []any{c.find(path)}
	}
	for _, item := range items {
		switch item.(type) {
		case string, json.Number, bool:
			texts = append(texts, fmt.Sprint(item))
		}
	}
	return texts
}

func (c claims) has(path string) bool { return c.find(path) != nil }

// isTrue reports whether the value at a path is true, or the text "true", which some providers send.
func (c claims) isTrue(path string) bool {
	value := c.find(path)
	return value == true || value == "true"
}
