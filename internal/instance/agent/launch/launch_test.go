package launch

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/internal/base/output"
)

func TestARuntimesErrorsAreMarkedAndABuildsAreNot(t *testing.T) {
	argv := []string{"/bin/sh", "-c", `printf 'half '; echo error >&2; echo done; printf 'no end' >&2`}
	var runtime, build strings.Builder
	ending := supervise(t.Context(), Command{Argv: argv}, nil, func() {}, &runtime)
	if !ending.Success() || strings.Contains(ending.Output, "\t") {
		t.Errorf("the runtime ended with %+v", ending)
	}
	want := []string{"error \t\n", "half done\n", "no end \t\n"}
	if got := slices.Sorted(strings.Lines(runtime.String())); !slices.Equal(got, want) {
		t.Errorf("a runtime printed %q, want %q", got, want)
	}
	supervise(t.Context(), Command{Argv: argv, Build: true}, nil, func() {}, &build)
	if got, want := build.String(), "half error\ndone\nno end"; got != want {
		t.Errorf("a build printed %q, want %q", got, want)
	}
}

func TestEachPieceOfACallsLongLineIsMarked(t *testing.T) {
	var joined, plain strings.Builder
	s := newStreams(&joined, &plain)
	long := strings.Repeat("x", output.MaxMarkedLine)
	_, _ = io.WriteString(s.stderr, "\x1etenon:id\x1f"+long+"rest\n")
	const marks = " tenon_request_id=\"id\" \t\n"
	if joined.String() != long+marks+"rest"+marks || plain.String() != long+"rest\n" {
		t.Errorf("got %q", strings.ReplaceAll(joined.String()+plain.String(), long, "…"))
	}
}
