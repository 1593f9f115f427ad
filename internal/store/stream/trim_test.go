package stream

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestTheLargestSharesAreTrimmed(t *testing.T) {
	t.Parallel()
	const limit = 1 << 20
	own, err := Embed(t.TempDir(), quiet())
	testenv.Must(t, err)
	defer own.Close()
	conn := own.Connect()
	defer conn.Close()

	// The stream was made to drop its oldest messages, and has the modest share's first.
	before := conn.Stream(Config{Name: "test", MaxBytes: limit})
	for range 200 {
		_, err := before.Append(t.Context(), "modest.a", "", []byte("many and small"))
		testenv.Must(t, err)
	}
	s := conn.Stream(Config{Name: "test", MaxBytes: limit, Queue: true})
	testenv.Must(t, s.Configure(t.Context()))
	shareOf := func(subject string) string {
		owner, _, _ := strings.Cut(subject, ".")
		return owner + ".>"
	}
	defer lifecycle.Start(t.Context(), func(ctx context.Context) {
		s.trimEvery(ctx, 10*time.Millisecond, shareOf, func(err error) { t.Errorf("trimming: %v", err) })
	})()

	const greedy, rounds = 8, 12
	for round := range rounds {
		for owner := range greedy {
			testenv.Eventually(t, func() error {
				_, err := s.Append(t.Context(), fmt.Sprintf("greedy%d.%d", owner, round), "", make([]byte, 16<<10))
				return err
			})
		}
	}

	subjects := func(filter string) (all []string) {
		testenv.Must(t, s.Each(t.Context(), filter, func(m Message) error {
			all = append(all, m.Subject)
			return nil
		}))
		return all
	}
	if kept := len(subjects("modest.>")); kept != 200 {
		t.Errorf("the modest share has %d of its 200 messages", kept)
	}
	for owner := range greedy {
		kept := subjects(fmt.Sprintf("greedy%d.>", owner))
		newest := fmt.Sprintf("greedy%d.%d", owner, rounds-1)
		if len(kept) < 4 || len(kept) == rounds || kept[len(kept)-1] != newest {
			t.Errorf("greedy share %d has %v, want at least its newest four, and not all", owner, kept)
		}
	}
}

func TestAShareIsCutAtTheLevel(t *testing.T) {
	t.Parallel()
	all := shares{"small": {}, "large": {}}
	all["small"].add(2, 100, 50)
	for next := range uint64(100) {
		all["large"].add(next+3, 10, 50)
	}
	if level := all.levelFor(400); level != 300 {
		t.Errorf("shares of 100 and 1,000 bytes fit in 400 at the level %d, want 300", level)
	}
	if level := all.levelFor(2000); level < 1000 {
		t.Errorf("shares that fit are cut to %d", level)
	}
	if cuts := len(all["large"].cuts); cuts != 20 {
		t.Errorf("1,000 bytes have %d cuts, want one for each 50", cuts)
	}
	if from := all["large"].cutFor(300); from != 72 {
		t.Errorf("the last 30 of the messages 2 to 101 start at %d, want 72", from)
	}
}
