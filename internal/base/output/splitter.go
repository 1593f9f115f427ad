package output

import (
	"bytes"
	"unicode/utf8"
)

// MaxLine is the most bytes in a line. A longer line is passed on in pieces.
const MaxLine = 16 << 10

// Splitter is a writer that passes on each line, without its line break. Only one goroutine may write to it.
type Splitter struct {
	limit   int
	emit    func(line []byte, more bool)
	partial []byte
}

// NewSplitter returns a Splitter. emit must not keep line. more is set for each piece of a long line but the last.
func NewSplitter(emit func(line []byte, more bool)) *Splitter {
	return &Splitter{limit: MaxLine, emit: emit}
}

func (s *Splitter) Write(p []byte) (int, error) {
	for line := range bytes.Lines(p) {
		line, ended := bytes.CutSuffix(line, []byte("\n"))
		if ended && len(s.partial) == 0 && len(line) <= s.limit {
			s.emit(bytes.TrimSuffix(line, []byte("\r")), false)
			continue
		}
		s.partial = append(s.partial, line...)
		for len(bytes.TrimSuffix(s.partial, []byte("\r"))) > s.limit {
			cut := s.limit
			for cut > s.limit-utf8.UTFMax && !utf8.RuneStart(s.partial[cut]) {
				cut--
			}
			s.emit(s.partial[:cut], true)
			s.partial = s.partial[cut:]
		}
		if ended {
			s.endLine()
		}
	}
	return len(p), nil
}

func (s *Splitter) endLine() {
	s.emit(bytes.TrimSuffix(s.partial, []byte("\r")), false)
	s.partial = nil // so that an idle program holds no buffer
}

// Flush passes on a last line that has no line break.
func (s *Splitter) Flush() {
	if len(s.partial) > 0 {
		s.endLine()
	}
}
