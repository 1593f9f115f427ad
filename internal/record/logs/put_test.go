package logs

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestAnotherBuffersMessagesAreStoredOnceAcrossWriters(t *testing.T) {
	w, s := newFixture(t, largeLimits()), source("acme", "f")
	w.read(s.query())
	messages := make(chan Message)
	other := NewBuffer(func(types.UID) Send {
		return func(_ context.Context, m Message) { messages <- m }
	})
	defer other.Close(0)
	next := func(text string) Message {
		other.Note(s, text)
		return <-messages
	}

	stored := next("one")
	testenv.Must(t, w.Put(t.Context(), stored))
	w.print(Source{s.Tenant, s.Function, "pod-2"}, "between")
	w.restartWriter()
	stored.Again = true
	testenv.Must(t, w.Put(t.Context(), stored))
	lost := next("two")
	lost.Again = true
	testenv.Must(t, w.Put(t.Context(), lost))
	wantTexts(t, "lines", w.all(s), "one", "between", "two")

	last := s.query()
	last.Limit = 2
	wantTexts(t, "the last lines", w.read(last), "between", "two")
}

func TestPutRefusesWhatNoBufferMakes(t *testing.T) {
	good := Message{Source: source("acme", "f"), ID: "id", Body: appendLine(nil, time.Now(), Stdout, "", []byte("text"))}
	for name, spoil := range map[string]func(*Message){
		"no lines":         func(m *Message) { m.Body = nil },
		"no time":          func(m *Message) { m.Body = []byte("now stdout text\n") },
		"an open line":     func(m *Message) { m.Body = []byte("1 stdout text") },
		"not UTF-8":        func(m *Message) { m.Body = []byte("1 stdout \xff\n") },
		"too long":         func(m *Message) { m.Body = []byte(strings.Repeat("1 stdout text\n", MaxMessage)) },
		"a header in ID":   func(m *Message) { m.ID = "id\r\nNats-Rollup: all" },
		"no function":      func(m *Message) { m.Source.Function = "" },
		"a very long name": func(m *Message) { m.Source.Instance = strings.Repeat("a", maxName+1) },
	} {
		m := good
		spoil(&m)
		if err := new(Store).Put(t.Context(), m); !errors.Is(err, ErrBadMessage) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func FuzzAValidMessageCanBeRead(f *testing.F) {
	f.Add([]byte("1 stdout text\n2 system \n"))
	f.Fuzz(func(t *testing.T, body []byte) {
		if m := (Message{Source: source("acme", "f"), ID: "id", Body: body}); !m.valid() {
			return
		}
		_, lines, err := decode(stream.Message{Data: append(header{instance: "pod-1"}.encode(), body...)})
		testenv.Must(t, err)
		testenv.Equal(t, "lines", int64(len(lines)), countLines(body))
	})
}
