package output

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestOneTenantsFloodIsBoundedAndHidesNothingElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var written strings.Builder
		throttle := NewThrottle(slog.NewJSONHandler(&written, nil))
		log := slog.New(throttle)
		const seconds = 6
		for range seconds {
			for instance := range 4 {
				lines := NewLines(log)
				lines.With("namespace", "greedy", "instance", instance)
				for range 100 {
					lines.Add([]byte(strings.Repeat("\x01", MaxLine)))
				}
			}
			time.Sleep(time.Second)
		}
		if got, most := written.Len(), messageBurst+seconds*messageRate; got > most || got < most/2 {
			t.Errorf("four floods wrote %d bytes, want up to %d", got, most)
		}

		written.Reset()
		log.Info("function output", "namespace", "modest", "line", "hello")
		log.Info("tenant failed", "namespace", "greedy")
		log.Info("shutting down")
		log.Info("function output", "namespace", "greedy", "line", "calm")
		for _, want := range []string{`"line":"hello"}`, "tenant failed", "shutting down", `"line":"calm","dropped_before":`} {
			if !strings.Contains(written.String(), want) {
				t.Errorf("the log lacks %s:\n%s", want, &written)
			}
		}

		written.Reset()
		for range 100_000 {
			log.Warn("a page failed", "path", "/console/signin")
		}
		if written.Len() > messageBurst {
			t.Errorf("a stranger's failures wrote %d bytes, want up to %d", written.Len(), messageBurst)
		}

		time.Sleep(2 * messageBurst / messageRate * time.Second)
		log.Info("function output", "namespace", "modest", "line", "again")
		if kept := throttle.budgets.Len(); kept != 1 {
			t.Errorf("%d budgets are kept, want only the one in use", kept)
		}
	})
}
