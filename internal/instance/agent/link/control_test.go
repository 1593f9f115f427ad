package link_test

import (
	"bytes"
	"encoding/json"
	"io"
	"testing"
	"testing/iotest"

	"github.com/tenon-faas/tenon/internal/instance/agent/link"
	"github.com/tenon-faas/tenon/test/testenv"
)

func FuzzReadLineKeepsWhatFollows(f *testing.F) {
	f.Add("record", []byte("PK\x03\x04"))
	f.Add("line\nbreak", []byte("\n\n {}"))
	f.Add("", []byte{})
	f.Add(string(make([]byte, 600)), make([]byte, 9000))
	f.Fuzz(func(t *testing.T, record string, content []byte) {
		record = string([]rune(record)) // as JSON has it
		line, err := json.Marshal(link.Request{Verb: link.Load, Record: record})
		testenv.Must(t, err)
		size, stream := int64(len(line)), append(append(line, '\n'), content...)
		for _, limit := range []int64{size, size + 1, size + 2, 1 << 20 * size} {
			for _, from := range []io.Reader{bytes.NewReader(stream), iotest.OneByteReader(bytes.NewReader(stream))} {
				var got link.Request
				rest, err := link.ReadLine(from, limit, &got)
				testenv.Must(t, err)
				if after, _ := io.ReadAll(rest); got.Record != record || !bytes.Equal(after, content) {
					t.Fatalf("within %d bytes it read %q and %q, want %q and %q", limit, got.Record, after, record, content)
				}
			}
		}
		if _, err := link.ReadLine(bytes.NewReader(stream), size-1, new(link.Request)); err == nil {
			t.Errorf("a line of %d bytes passed a limit of %d", size, size-1)
		}
	})
}

func FuzzReadLineStopsAtItsLimit(f *testing.F) {
	for _, seed := range []string{`{"Error":"` + string(bytes.Repeat([]byte("x"), 99)), `{"Ending":{"Code":1}}` + "\n", "{}", "1", "\x00"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		const limit = 32
		from := bytes.NewReader(data)
		_, _ = link.ReadLine(from, limit, new(link.Reply))
		if read := len(data) - from.Len(); read > limit+len("\n") {
			t.Errorf("it read %d bytes of %q", read, data)
		}
	})
}
