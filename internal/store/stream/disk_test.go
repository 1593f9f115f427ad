package stream

import (
	"crypto/rand"
	"fmt"
	"syscall"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

// limitFiles fails this process's writes past the first bytes of any file, until it is lifted.
func limitFiles(t *testing.T, bytes uint64) (lift func()) {
	var before syscall.Rlimit
	testenv.Must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &before))
	testenv.Must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: bytes, Max: before.Max}))
	lift = func() { testenv.Must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &before)) }
	t.Cleanup(lift)
	return lift
}

// This test is not parallel, because it limits the size of files for the whole process.
func TestStreamsComeBackWhenTheDiskHasFreeSpace(t *testing.T) {
	dir, data := t.TempDir(), make([]byte, 100<<10)
	_, _ = rand.Read(data)
	var acknowledged uint64
	// send repeats a message until it is acknowledged, as the meter does.
	send := func(s *Stream) error {
		_, err := s.Append(t.Context(), "a.b", fmt.Sprint(acknowledged), data)
		if err == nil {
			acknowledged++
		}
		return err
	}
	recovers := func(s *Stream, lift func()) {
		t.Helper()
		for send(s) == nil {
			if acknowledged > 100 {
				t.Fatal("no write fails")
			}
		}
		refused(t, s, "not connected")
		lift()
		testenv.Eventually(t, func() error { return send(s) })
		if state, err := s.State(t.Context()); err != nil || state.First != 1 || state.Last != acknowledged {
			t.Errorf("%d messages were acknowledged, and the stream has %+v, %v", acknowledged, state, err)
		}
	}

	first, err := Embed(dir, quiet())
	testenv.Must(t, err)
	defer first.Close()
	recovers(open(t, first.Connect()), limitFiles(t, 512<<10))
	first.Close()

	lift := limitFiles(t, 512<<10)
	second, err := Embed(dir, quiet())
	testenv.Must(t, err)
	defer second.Close()
	recovers(open(t, second.Connect()), lift)
}
