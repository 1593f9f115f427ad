package unzip

import (
	"bufio"
	"bytes"
	"io"
	"path"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFirstLine is as much of a script as Linux reads to find its interpreter.
const maxFirstLine = 256

// isSource reports whether a language or its package manager reads the file with this base name.
func isSource(name string) bool {
	switch name {
	case "package.json", "package-lock.json", "requirements.txt", "go.sum",
		"composer.json", "composer.lock", "Gemfile", "Gemfile.lock":
		return true
	}
	extensions := []string{".py", ".js", ".mjs", ".cjs", ".go", ".mod", ".php", ".rb", ".gemspec", ".sh", ".bash"}
	return slices.Contains(extensions, path.Ext(name))
}

// repair undoes the changes by an editor that would keep a file from running. It also reports whether the file is a
// program, because a zip made on Windows has no executable bit.
//
// Source becomes UTF-8 with no byte order mark. A shell script gets Unix line ends throughout, and any other script
// gets one after its #! line. Data stays as it is.
func repair(name string, content io.Reader) (_ io.Reader, program bool) {
	r := bufio.NewReaderSize(content, maxFirstLine)
	if head, _ := r.Peek(5); isSource(name) || string(head) == "\uFEFF#!" {
		r = bufio.NewReaderSize(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxFirstLine)
	}
	head, _ := r.Peek(maxFirstLine) // the next Read returns the error again
	line, _, whole := strings.Cut(string(head), "\n")
	line, crlf := strings.CutSuffix(line, "\r")
	script := strings.HasPrefix(line, "#!")
	ext := path.Ext(name)
	shell := ext == ".sh" || ext == ".bash" || script && slices.ContainsFunc(strings.Fields(line), isShell)
	switch {
	case shell && (crlf || !whole): // a script that starts with a Unix line may carry binary data
		return transform.NewReader(r, unixLines{}), true
	case script && crlf && ext != ".phar": // a .phar is signed, so no byte may change
		_, _ = r.Discard(len(line) + 1)
		return io.MultiReader(strings.NewReader(line), r), true
	}
	return r, script || shell || strings.HasPrefix(line, "\x7fELF")
}

func isShell(program string) bool {
	return slices.Contains([]string{"sh", "bash", "dash", "ash", "zsh"}, path.Base(program))
}

// unixLines turns CRLF into LF.
type unixLines struct{ transform.NopResetter }

func (unixLines) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	for ; nSrc < len(src); nSrc++ {
		switch {
		case bytes.HasPrefix(src[nSrc:], []byte("\r\n")):
			continue
		case src[nSrc] == '\r' && nSrc == len(src)-1 && !atEOF:
			return nDst, nSrc, transform.ErrShortSrc
		case nDst == len(dst):
			return nDst, nSrc, transform.ErrShortDst
		}
		dst[nDst] = src[nSrc]
		nDst++
	}
	return nDst, nSrc, nil
}
