package project

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// shownMistakes is how many mistakes an error spells out.
const shownMistakes = 20

// Mistake is something that is wrong in a project file. Its message ends with the fix.
type Mistake struct {
	Line    int    `json:"line"`
	Message string `json:"message"`
}

// Mistakes is the error for a project that is refused before anything is changed.
type Mistakes struct {
	File string    `json:"file"`
	All  []Mistake `json:"mistakes"`
}

func (m *Mistakes) Error() string {
	var lines []string
	for _, mistake := range m.All[:min(len(m.All), shownMistakes)] {
		lines = append(lines, fmt.Sprintf("%s:%d: %s", m.File, mistake.Line, mistake.Message))
	}
	if more := len(m.All) - shownMistakes; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(lines, "\n")
}

func (m *Mistakes) add(line int, format string, args ...any) {
	m.All = append(m.All, Mistake{Line: line, Message: fmt.Sprintf(format, args...)})
}

// orNil returns m in the order of the file, or nil if it has no mistake. What several aliases repeat is there once.
func (m *Mistakes) orNil() error {
	if len(m.All) == 0 {
		return nil
	}
	slices.SortFunc(m.All, func(a, b Mistake) int { return cmp.Or(a.Line-b.Line, cmp.Compare(a.Message, b.Message)) })
	m.All = slices.Compact(m.All)
	return m
}

// position is where a value is in a file, with the positions of the values inside it, by key or by a list's item.
type position struct {
	line   int
	inside map[string]*position
}

// at returns the position of what the keys lead to. For a key that is left out, it has the line of what would hold it.
func (p *position) at(keys ...string) *position {
	for _, key := range keys {
		p = cmp.Or(p.inside[key], &position{line: p.line})
	}
	return p
}

func (p *position) has(key string) bool { return p.inside[key] != nil }

func (p *position) add(key string, line int) *position {
	if p.inside == nil {
		p.inside = map[string]*position{}
	}
	p.inside[key] = &position{line: line}
	return p.inside[key]
}
