// Package shell writes text so that a POSIX shell reads it back as one word.
package shell

import (
	"regexp"
	"strings"
)

// Quote puts text in quotes.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

var bare = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// Word quotes an argument only if that is needed, for commands that people read.
func Word(text string) string {
	if bare.MatchString(text) {
		return text
	}
	return Quote(text)
}
