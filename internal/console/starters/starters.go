// Package starters holds the code that a new function starts with, in the pages and in tenon init.
package starters

import "embed"

//go:embed *.txt
var files embed.FS

// For returns a working handler in a language, or "" for a language that Tenon does not have.
func For(language string) string {
	text, _ := files.ReadFile(language + ".txt")
	return string(text)
}
