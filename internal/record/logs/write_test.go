package logs

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/test/testenv"
)

func TestAFloodPushesOutOnlyItsOwnTenantsOldestLines(t *testing.T) {
	const share, width = 512 << 10, 1000
	w := newFixture(t, Settings{PerTenant: share, Total: 2 * share, Retention: time.Hour})
	calm, sibling, flood := source("calm", "f"), source("loud", "g"), source("loud", "f")
	w.print(calm, "still here")
	w.print(sibling, "the tenant's oldest")
	for first := 0; first < 3000; first += 250 {
		w.print(flood, numbered(first, first+250, width)...)
		w.settle()
		lines := w.all(flood)
		if size := len(lines) * (width + LineOverhead); size > share || first > 500 && size < share*7/10 {
			t.Fatalf("after %d lines, %d bytes are kept of a share of %d", first+250, size, share)
		}
		wantTexts(t, "the flood", lines, numbered(first+250-len(lines), first+250, width)...)
	}
	wantTexts(t, "the other tenant", w.all(calm), "still here")
	wantTexts(t, "the tenant's other function", w.all(sibling))

	position, err := w.Position(t.Context(), sibling)
	if oldest := w.all(flood)[0].Time; err != nil || !position.Equal(oldest) {
		t.Errorf("lines that made room would be read again from %v (%v), and not from %v", position, err, oldest)
	}
}

func TestAllTenantsTogetherAreBoundedInSizeAndAge(t *testing.T) {
	w := newFixture(t, Settings{PerTenant: 1 << 20, Total: 1 << 20, Retention: time.Hour})
	for _, tenant := range []types.UID{"a", "b", "c"} {
		w.print(source(tenant, "f"), numbered(0, 600, 1000)...)
		w.settle()
	}
	kept := 0
	for _, tenant := range []types.UID{"a", "b", "c"} {
		lines := len(w.all(source(tenant, "f")))
		if lines == 0 {
			t.Errorf("the tenant %s has no line left", tenant)
		}
		kept += lines * 1000
	}
	if kept > 1<<20 {
		t.Errorf("%d bytes are kept, of at most 1 MiB", kept)
	}
	w.settings.Retention = 200 * time.Millisecond
	w.restartWriter()
	testenv.Eventually(t, func() error {
		if left := len(w.all(source("c", "f"))); left > 0 {
			return fmt.Errorf("%d lines are left", left)
		}
		return nil
	})
}

func TestSettingsUnderWhichNothingCouldBeStoredAreRefused(t *testing.T) {
	testenv.Must(t, largeLimits().Check())
	for flag, settings := range map[string]Settings{
		"--logs-per-tenant": {PerTenant: 1000, Total: 1 << 30, Retention: time.Hour},
		"--logs-total":      {PerTenant: 2 << 20, Total: 1 << 20, Retention: time.Hour},
		"--logs-retention":  {PerTenant: 1 << 20, Total: 1 << 20, Retention: time.Millisecond},
	} {
		if err := settings.Check(); err == nil || !strings.HasPrefix(err.Error(), flag) {
			t.Errorf("%+v gave %v", settings, err)
		}
	}
}

// account returns how many lines were kept, and how many the log says were dropped for a cause.
func account(t *testing.T, lines []Line, cause string) (kept, dropped int) {
	for _, line := range lines {
		if line.Stream != System {
			kept++
			continue
		}
		count, err := strconv.Atoi(strings.Fields(line.Text)[0])
		dropped += count
		if err != nil || !strings.HasSuffix(line.Text, "dropped: "+cause) {
			t.Errorf("the log says %q", line.Text)
		}
	}
	return kept, dropped
}

// drained waits until the buffer is empty, so that only a rate can drop a line.
func (w *fixture) drained() {
	testenv.Eventually(w.t, func() error {
		if left := w.buffered.Load(); left > 0 {
			return fmt.Errorf("%d bytes wait", left)
		}
		return nil
	})
}

func TestAnInstanceOverItsRateIsToldWhileItStillRuns(t *testing.T) {
	w, s := newFixture(t, largeLimits()), source("acme", "f")
	writer, at, text := w.Open(s), time.Now(), make([]byte, 8<<10-LineOverhead)
	defer writer.Close()
	for i := range 600 {
		writer.Add(at, Stdout, "", text)
		if i%200 == 0 {
			w.drained()
		}
	}
	testenv.Eventually(t, func() error {
		if kept, dropped := account(t, w.all(s), overInstanceRate); kept != 512 || dropped != 88 {
			return fmt.Errorf("%d lines are kept, and %d said to be dropped", kept, dropped)
		}
		return nil
	})
	if !writer.Add(at.Add(time.Second), Stdout, "", text) {
		t.Error("a second later, a line is still dropped")
	}
}

func TestATenantsInstancesShareARate(t *testing.T) {
	w, s := newFixture(t, largeLimits()), source("acme", "f")
	idle := w.Open(s)
	idle.outbox.limiter.SetLimit(0) // no refill, however slow the machine
	for range 3 {
		w.print(s, numbered(0, 400, 8<<10-LineOverhead)...)
		w.drained()
	}
	w.print(source("other", "f"), "unaffected")
	idle.Close()
	w.settle()
	if kept, dropped := account(t, w.all(s), overTenantRate); kept != 1024 || dropped != 176 {
		t.Errorf("%d lines are kept, and %d said to be dropped", kept, dropped)
	}
	wantTexts(t, "the other tenant", w.all(source("other", "f")), "unaffected")
}

func TestWhileStorageIsAwayTheBufferIsBoundedAndShared(t *testing.T) {
	w := newFixture(t, largeLimits())
	w.server.Close()
	texts := numbered(0, 300, 8<<10)
	for tenant := range 20 {
		for range 2 {
			w.print(source(types.UID(fmt.Sprint(tenant)), "f"), texts...)
		}
	}
	w.print(source("calm", "f"), numbered(0, 200, 1)...)
	if buffered := w.buffered.Load(); buffered > totalBuffer/2+20*2*smallBuffer {
		t.Errorf("%d bytes wait", buffered)
	}
	w.startStorage()
	w.settle()
	wantTexts(t, "a tenant that prints little", w.all(source("calm", "f")), numbered(0, 200, 1)...)
	if kept, dropped := account(t, w.all(source("0", "f")), overBuffer); kept+dropped != 600 || kept > tenantBuffer/(8<<10) {
		t.Errorf("%d lines are kept, and %d said to be dropped", kept, dropped)
	}
}

func TestAMessageWhoseAnswerWasLostIsStoredOnce(t *testing.T) {
	w, s := newFixture(t, largeLimits()), source("acme", "f")
	w.read(s.query())
	for i, text := range []string{"one", "two"} {
		m := Message{Source: s, ID: text, Body: appendLine(nil, time.Now(), Stdout, "", []byte(text))}
		for range 2 {
			again := sender{stream: w.stream, tenant: s.Tenant, share: 1 << 20}
			testenv.Must(t, again.send(t.Context(), m))
			if again.last != uint64(i+1) {
				t.Errorf("the sender is at %d", again.last)
			}
		}
	}
	wantTexts(t, "lines", w.all(s), "one", "two")
}

func TestTheNextWriterLearnsHowFarEachInstanceGot(t *testing.T) {
	w, s := newFixture(t, largeLimits()), source("acme", "f")
	w.read(s.query())
	w.print(s, "first", "last")
	w.print(Source{s.Tenant, s.Function, "pod-2"}, "later")
	w.restartWriter() // at once: the lines are stored as it stops
	position, err := w.Position(t.Context(), s)
	if lines := w.all(s); err != nil || len(lines) != 3 || !position.Equal(lines[1].Time) {
		t.Errorf("the position is %v (%v) in %v", position, err, lines)
	}
	position, err = w.Position(t.Context(), Source{s.Tenant, s.Function, "pod-3"})
	if age := time.Since(position); err != nil || age < time.Hour || age > 2*time.Hour {
		t.Errorf("an instance without lines is at %v (%v)", position, err)
	}
}

func TestManyTenantsThatPrintALotPushOutNoLineOfAQuietOne(t *testing.T) {
	w := newFixture(t, Settings{PerTenant: 1 << 20, Total: 4 << 20, Retention: time.Hour})
	quiet := source("quiet", "f")
	w.print(quiet, "before")
	w.settle()
	const loud, lines = 16, 400
	for i := range loud {
		w.print(source(types.UID(fmt.Sprint("loud", i)), "f"), numbered(0, lines, 1000)...)
	}
	w.print(quiet, "meanwhile")
	w.settle()
	wantTexts(t, "the quiet tenant", w.all(quiet), "before", "meanwhile")
	kept := 0
	for i := range loud {
		own := w.all(source(types.UID(fmt.Sprint("loud", i)), "f"))
		wantTexts(t, "a loud tenant", own, numbered(lines-max(len(own), 1), lines, 1000)...)
		kept += len(own)
	}
	if kept == loud*lines {
		t.Error("all lines were kept, so the stream was never full")
	}
}

func TestTheAllowanceIsWhatWouldBeKept(t *testing.T) {
	w := newFixture(t, largeLimits()).Open(source("acme", "f"))
	defer w.Close()
	now := time.Now()
	testenv.Equal(t, "the allowance at first", w.Allowance(now), instanceBurst)
	for range 1024 {
		w.Add(now, Stdout, "", make([]byte, 1024-LineOverhead))
	}
	testenv.Equal(t, "the allowance after 1 MiB", w.Allowance(now), instanceBurst-1<<20)
	testenv.Equal(t, "a second later", w.Allowance(now.Add(time.Second)), instanceBurst-1<<20+instanceRate)
	w.Close()
	testenv.Equal(t, "once closed", w.Allowance(now), 0)
}
