package console

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tenon-faas/tenon/internal/console/api"
	"github.com/tenon-faas/tenon/internal/record/logs"
	"github.com/tenon-faas/tenon/internal/record/usage"
	"github.com/tenon-faas/tenon/test/testenv"
)

// sameJSON checks that an answer streams what encoding/json makes of whole.
func sameJSON(t *testing.T, answer streamed, whole any) {
	t.Helper()
	var out bytes.Buffer
	w := newJSONWriter(&out)
	answer.encode(w)
	testenv.Must(t, w.end())
	data, err := json.Marshal(whole)
	testenv.Must(t, err)
	var got, want any
	testenv.Must(t, json.Unmarshal(out.Bytes(), &got))
	testenv.Must(t, json.Unmarshal(data, &want))
	if !reflect.DeepEqual(got, want) || out.Len() != len(data)+1 {
		t.Errorf("%T:\n got %.300s\nwant %.300s", whole, out.Bytes(), data)
	}
}

func FuzzStreamedAnswersAreTheSameJSON(f *testing.F) {
	for _, text := range []string{"", "plain", "<\x00\"\\\n", "é世🙂\u2028", "\xff\x80\x80\x80\x80\xf0\x9f"} {
		for offset := range 5 {
			f.Add(text, uint8(offset))
		}
	}
	f.Fuzz(func(t *testing.T, text string, offset uint8) {
		if text != "" { // so that it lies across the end of a piece
			text = strings.Repeat("x", pieceSize-int(offset)) + text + text
		}
		invoked := api.Invoked{Status: 200, ResponseRaw: text}
		if !utf8.ValidString(text) {
			invoked.ResponseBase64 = []byte(text)
		}
		sameJSON(t, invokedAnswer{api.Invoked{Status: 200}, []byte(text)}, invoked)
		for _, answer := range []any{
			api.Function{Code: text}, api.Revision{Code: text}, Lines{[]logs.Line{{Text: text}, {}}},
			Usage{Rows: []usage.Row{{Function: text}, {}}},
			api.Overview{Functions: []api.Summary{{Name: text}, {}}, Schedules: []api.Schedule{{}}},
		} {
			sameJSON(t, streamedForm(answer), answer)
		}
	})
}

func FuzzCountValuesIgnoresStrings(f *testing.F) {
	f.Add(`a,"b\",\\`, uint8(3))
	f.Fuzz(func(t *testing.T, text string, more uint8) {
		items := make([]string, 1+int(more))
		for i := range items {
			items[i] = text
		}
		data, err := json.Marshal(items)
		testenv.Must(t, err)
		if got := countValues(data); got != int(more) {
			t.Errorf("%s has %d commas between values, and %d were counted", data, more, got)
		}
	})
}
