package worker

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/test/testenv"
)

const someKey = `"Key":"AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="`

func TestAHelloOutOfBoundsIsRefused(t *testing.T) {
	for complaint, hello := range map[string]string{
		"no valid key":      `{"Key":"AAAA"}`,
		"named an instance": `{` + someKey + `,"Instances":[{"ID":"../drain"}]}`,
		"more instances":    `{` + someKey + `,"Instances":[` + strings.Repeat(`{"ID":"a"},`, 2*maxInstances) + `{"ID":"a"}]}`,
		"a report of over":  `{"Language":"` + strings.Repeat("x", maxReport) + `"}`,
	} {
		_, err := newReportReader(strings.NewReader(hello)).hello()
		if err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("got %v, want an error with %q", err, complaint)
		}
	}
}

func TestAnExitReasonIsMadeFitForEvents(t *testing.T) {
	got := checkedReason(&lease.Error{Reason: "two words", Public: "x" + strings.Repeat("é", maxSentence)})
	testenv.Equal(t, "the reason", got.Reason, "InstanceEnded")
	if len(got.Public) > maxSentence || !utf8.ValidString(got.Public) {
		t.Errorf("the message has %d bytes: %q", len(got.Public), got.Public)
	}
}

func FuzzReports(f *testing.F) {
	f.Add(`{` + someKey + `,"Status":{"MaxInstances":9,"MaxMemory":99999999},"Instances":[{"ID":"a"}]} {"Changed":null}`)
	f.Add(`{` + someKey + `,"Status":{"Instances":-1,"MaxInstances":999999,"MaxMemory":9223372036854775807}} {"Changed":7}`)
	f.Fuzz(func(t *testing.T, stream string) {
		reports := newReportReader(strings.NewReader(stream))
		hello, err := reports.hello()
		status, instances := hello.Status, hello.Instances
		for err == nil {
			w := &worker{status: status}
			if room, load := w.roomLocked(), w.loadLocked(); room < 0 || room > maxInstances || load < 0 || load > 1 {
				t.Errorf("%+v gives the room %d and the load %f", status, room, load)
			}
			for _, i := range instances {
				if strings.ContainsAny(i.ID, "/?#% ") || i.ID == "" {
					t.Errorf("the ID %q was accepted", i.ID)
				}
			}
			report, next := reports.report()
			status, instances, err = report.Status, report.Changed, next
		}
	})
}
