package route

import (
	"regexp/syntax"
	"slices"
	"strings"
)

// matchesSlash reports whether an expression can match a slash, and so span several segments.
func matchesSlash(re *syntax.Regexp) bool {
	switch re.Op {
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return true
	case syntax.OpLiteral:
		return slices.Contains(re.Rune, '/')
	case syntax.OpCharClass:
		return inClass(re.Rune, '/')
	default:
		return slices.ContainsFunc(re.Sub, matchesSlash)
	}
}

// inClass reports whether r is in a character class, given as pairs of a lowest and a highest rune.
func inClass(ranges []rune, r rune) bool {
	for pair := range slices.Chunk(ranges, 2) {
		if pair[0] <= r && r <= pair[1] {
			return true
		}
	}
	return false
}

// sampleOf returns a short text that re matches. It prefers characters that most other expressions match too, because
// overlaps between routes are found by trying each route's sample on the other.
func sampleOf(re *syntax.Regexp) string {
	switch re.Op {
	case syntax.OpLiteral:
		return string(re.Rune)
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return "1"
	case syntax.OpCharClass:
		for _, r := range append([]rune("1a"), re.Rune...) {
			if inClass(re.Rune, r) {
				return string(r)
			}
		}
	case syntax.OpRepeat:
		return strings.Repeat(sampleOf(re.Sub[0]), re.Min)
	case syntax.OpCapture, syntax.OpAlternate, syntax.OpPlus, syntax.OpStar, syntax.OpQuest:
		return sampleOf(re.Sub[0])
	case syntax.OpConcat:
		var sample strings.Builder
		for _, sub := range re.Sub {
			sample.WriteString(sampleOf(sub))
		}
		return sample.String()
	}
	return ""
}
