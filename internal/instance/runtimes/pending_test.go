package runtimes

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/base/socket"
	"github.com/tenon-faas/tenon/test/testenv"
)

const (
	linePending = "{\"pending\":true}\n"
	lineDone    = "{\"pending\":false}\n"
)

// loadedControl returns a Control whose runtime has answered the load with a text, and the runtime's end of it.
func loadedControl(t *testing.T, answer string) (*Control, *os.File) {
	t.Helper()
	ours, theirs, err := socket.Pair()
	testenv.Must(t, err)
	control := NewControl(ours)
	t.Cleanup(func() { _, _ = control.Close(), theirs.Close() })
	write(t, theirs, answer)
	testenv.Must(t, control.Load(t.Context(), Load{}))
	return control, theirs
}

func write(t *testing.T, to io.Writer, text string) {
	t.Helper()
	_, err := io.WriteString(to, text)
	testenv.Must(t, err)
}

func TestWorkMayBeginWhileTheCodeLoads(t *testing.T) {
	t.Parallel()
	for answer, want := range map[string]bool{
		"{}\n": false, linePending + "{}\n": true, "{}\n" + linePending: true, linePending + lineDone + "{}\n": false,
		linePending + "{}\n" + lineDone: false,
	} {
		control, _ := loadedControl(t, answer)
		testenv.Equal(t, "work is pending after "+answer, control.Pending(), want)
	}
}

func TestWorkIsKnownAsSoonAsItIsWritten(t *testing.T) {
	t.Parallel()
	control, runtime := loadedControl(t, "{}\n")
	for range 100 {
		write(t, runtime, linePending)
		testenv.Equal(t, "work is pending", control.Pending(), true)
		write(t, runtime, lineDone)
		testenv.Equal(t, "work is pending", control.Pending(), false)
	}
	for range 2000 { // more than the socket holds
		write(t, runtime, linePending)
	}
	testenv.Equal(t, "work is pending", control.Pending(), true)
	testenv.Must(t, runtime.Close())
	testenv.Equal(t, "work is pending in a runtime that has hung up", control.Pending(), false)
}

func TestAFloodIsReadSlowly(t *testing.T) {
	t.Parallel()
	ours, theirs, err := socket.Pair()
	testenv.Must(t, err)
	defer ours.Close()
	raw, err := ours.SyscallConn()
	testenv.Must(t, err)
	const reads = 3
	write(t, theirs, strings.Repeat("x", reads*pendingReadSize))
	testenv.Must(t, theirs.Close())
	reader := &pendingReader{socket: raw}
	began := time.Now()
	reader.run()
	if took := time.Since(began); took < reads*floodPause {
		t.Errorf("%d full reads took only %s", reads, took)
	}
	if _, err := ours.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the socket was not read to its end: %v", err)
	}
}

// What counts is the last whole line, however the bytes are cut into reads.
func FuzzPendingLines(f *testing.F) {
	f.Add(lineDone+linePending, uint8(5))
	f.Add(linePending+`{"pend`, uint8(0))
	f.Add(linePending+"nonsense\n", uint8(200))
	f.Add(strings.Repeat(" ", 100)+linePending, uint8(7))
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		var got, want pendingLines
		for rest := []byte(text); len(rest) > 0; {
			n := min(int(size)+1, len(rest))
			got.feed(rest[:n])
			rest = rest[n:]
		}
		lines := strings.Split("\n"+text, "\n")
		last := lines[len(lines)-2] + "\n"
		want.feed([]byte(last))
		testenv.Equal(t, "work is pending", got.pending, want.pending)
		if last == linePending || !strings.Contains(last, "true") || len(last) > maxPendingLine+1 {
			testenv.Equal(t, "work is pending after "+last, got.pending, last == linePending)
		}
		if len(got.line) > maxPendingLine+1 {
			t.Errorf("%d bytes are kept", len(got.line))
		}
	})
}
