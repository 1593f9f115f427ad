package selfservice

import (
	"cmp"
	"errors"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/tenon-faas/tenon/internal/cli"
)

// maxSecret bounds what readSecret reads from a pipe.
const maxSecret = 1 << 20

// terminal returns a stream's file descriptor, and whether the stream is a terminal.
func terminal(stream any) (int, bool) {
	file, ok := stream.(*os.File)
	if !ok {
		return 0, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd()))
}

// readSecret asks at the terminal without echo. With no terminal it reads the whole input, and drops the last line
// break.
func (s *session) readSecret(prompt string) (string, error) {
	fd, ok := terminal(s.in)
	if !ok {
		data, err := io.ReadAll(io.LimitReader(s.in, maxSecret))
		return strings.TrimSuffix(strings.TrimSuffix(cli.AsText(data), "\n"), "\r"), err
	}
	return s.ask(fd, func(t *term.Terminal) (string, error) { return t.ReadPassword(prompt) })
}

// ask reads a line with the terminal in raw mode, in which a line can be as long as a JWT and Ctrl-C cancels.
func (s *session) ask(fd int, read func(*term.Terminal) (string, error)) (string, error) {
	before, err := term.MakeRaw(fd)
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(fd, before) }()
	line, err := read(term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{s.in, s.errOut}, ""))
	if errors.Is(err, io.EOF) {
		err = errors.New("cancelled")
	}
	return line, err
}

// confirm asks before something is deleted, unless yes is set or the input is no terminal.
func (s *session) confirm(yes bool, question string) error {
	fd, ok := terminal(s.in)
	if yes || !ok {
		return nil
	}
	reply, err := s.ask(fd, func(t *term.Terminal) (string, error) {
		t.SetPrompt(question + " [y/N] ")
		return t.ReadLine()
	})
	if !strings.HasPrefix(strings.ToLower(reply), "y") {
		return cmp.Or(err, errors.New("nothing was deleted"))
	}
	return nil
}
