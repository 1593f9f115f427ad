package agent

import (
	"bufio"
	"io"
	"net/http"
	"strings"
	"testing"
)

const fromNode = "HTTP/1.1 200 OK\r\nContent-Type: text/html; charset=utf-8\r\nConnection: keep-alive\r\nContent-Length: 5\r\n\r\nhello"

func TestAUsualAnswerIsMeasuredWithNoAllocation(t *testing.T) {
	data := []byte(fromNode + "surplus")
	allocations := testing.AllocsPerRun(10, func() {
		if length, ok := plainAnswer(data); !ok || length != len(fromNode) {
			t.Fatalf("got %d and %t, want %d", length, ok, len(fromNode))
		}
	})
	if allocations != 0 {
		t.Errorf("it makes %v allocations", allocations)
	}
}

// FuzzPlainAnswer holds it to net/http, which must take each answer that it takes, and find the same end.
func FuzzPlainAnswer(f *testing.F) {
	f.Add(fromNode + fromNode)
	for _, change := range [][2]string{
		{"200", "204"}, {"200", "304"}, {"200", "100"}, {"200", "2000"}, {"200 OK", "200"}, {"1.1", "1.0"}, {"hello", "he"},
		{"keep-alive", "close"}, {"keep-alive", "keep-alive, close"}, {"Connection: keep-alive", "transfer-encoding: chunked"},
		{"Connection: keep-alive", "content-length: 3"}, {"Connection: keep-alive", "Content-Length : 3"}, {"Connection: keep-alive", " Content-Length: 3"},
		{": 5", ": +5"}, {": 5", ": 05"}, {": 5", ": "}, {": 5", ": 18446744073709551621"}, {"Content-Length: 5", "X: y"},
		{"utf-8", "utf-8\n\n"}, {"OK", "OK\n\n"}, {"utf-8", "\x00"}, {"\r\n\r\n", "\r\n"},
	} {
		f.Add(strings.Replace(fromNode, change[0], change[1], 1))
	}
	f.Fuzz(func(t *testing.T, data string) {
		length, ok := plainAnswer([]byte(data))
		if !ok {
			return
		}
		in := bufio.NewReaderSize(strings.NewReader(data), len(data))
		response, err := http.ReadResponse(in, nil)
		if err != nil {
			t.Fatalf("net/http refuses %q: %v", data, err)
		}
		defer response.Body.Close()
		head := len(data) - in.Buffered()
		body, _ := io.Copy(io.Discard, response.Body)
		if response.Close || response.StatusCode < http.StatusOK || head+int(response.ContentLength) != length || head+int(body) != min(length, len(data)) {
			t.Errorf("%q has the length %d; net/http finds a head of %d, and %+v", data, length, head, response)
		}
	})
}
