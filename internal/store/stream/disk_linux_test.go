package stream

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/tenon-faas/tenon/internal/base/datadir"
	"github.com/tenon-faas/tenon/test/testenv"
)

// manyMessages is enough that a purge of them needs another block of the disk.
const manyMessages = 300

// storeAndFill stores one message to keep, many to purge, and then fills the disk.
func storeAndFill(t *testing.T, s *Stream, disk string) (free func()) {
	_, err := s.Append(t.Context(), "kept", "", []byte("kept"))
	testenv.Must(t, err)
	for range manyMessages {
		testenv.Must(t, appendOne(t, s))
	}
	return testenv.FillDisk(t, disk, 0)
}

func purgesAllButOne(t *testing.T, s *Stream) {
	t.Helper()
	testenv.Must(t, s.Purge(t.Context(), "a.b", 0))
	if rest, err := s.Read(t.Context(), ">", 1); err != nil || len(rest) != 1 || string(rest[0].Data) != "kept" {
		t.Errorf("after the purge there is %v: %v", rest, err)
	}
}

func TestAPurgeWaitsForFreeSpace(t *testing.T) {
	t.Parallel()
	testenv.OnOwnDisk(t, 128, func(disk string) {
		own, err := Embed(disk, quiet())
		testenv.Must(t, err)
		s := open(t, own.Connect())
		free := storeAndFill(t, s, disk)
		testenv.Eventually(t, func() error { // a purge of nothing, until the server's own client has connected
			if err := s.Purge(t.Context(), "none", 0); err == nil || !strings.Contains(err.Error(), "make room") {
				return fmt.Errorf("a purge on a full disk gave %w", err)
			}
			return nil
		})
		if err := s.Purge(t.Context(), "a.b", 0); err == nil || !strings.Contains(err.Error(), "make room") {
			t.Fatalf("a purge on a full disk gave %v", err)
		}
		free()
		purgesAllButOne(t, s)
	})
}

// If NATS no longer deadlocks here, Conn.checkFreeSpace can be removed.
func TestAStuckServerSaysSoAndLosesNothing(t *testing.T) {
	t.Parallel()
	testenv.OnOwnDisk(t, 128, func(disk string) {
		opts := &server.Options{StoreDir: disk, DontListen: true}
		own, err := (&Server{opts: opts, timeout: 200 * time.Millisecond, log: quiet()}).start()
		testenv.Must(t, err)
		s := open(t, own.Connect())
		free := deadlock(t, s, disk)
		<-own.Stuck()
		own.Close()

		free()
		again, err := Embed(disk, quiet())
		testenv.Must(t, err)
		purgesAllButOne(t, open(t, again.Connect()))
	})
}

// replacementLog is a log that notes when the server is given up.
type replacementLog struct{ seen atomic.Bool }

func (w *replacementLog) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "is being replaced") {
		w.seen.Store(true)
	}
	return len(line), nil
}

func (w *replacementLog) check() error {
	if !w.seen.Load() {
		return errors.New("the server has not been given up")
	}
	return nil
}

// deadlock fills the disk, and starts the purge that NATS then deadlocks in.
func deadlock(t *testing.T, s *Stream, disk string) (free func()) {
	free = storeAndFill(t, s, disk)
	purge := "$JS.API.STREAM.PURGE." + s.config.Name
	testenv.Must(t, s.conn.nats.PublishRequest(purge, "nobody", []byte(`{"filter": "tenon.test.a.b"}`)))
	return free
}

// sender stores numbered messages as the usage meter does: it repeats each under the same id until that is
// acknowledged.
type sender struct {
	stream               *Stream
	queued, acknowledged int
}

func (s *sender) flush(ctx context.Context) error {
	for ; s.acknowledged < s.queued; s.acknowledged++ {
		if _, err := s.stream.Append(ctx, "a", fmt.Sprint(s.acknowledged), nil); err != nil {
			return err
		}
	}
	return nil
}

func TestAStuckServerIsReplacedInItsProcess(t *testing.T) {
	t.Parallel()
	testenv.OnOwnDisk(t, 128, func(disk string) {
		watch, f := &replacementLog{}, &fence{dir: filepath.Join(disk, "streams"), links: disk}
		own, err := embedFenced(f, nil, 2*time.Second, slog.New(slog.NewTextHandler(watch, nil)))
		testenv.Must(t, err)
		conn := own.Connect()
		s, other := open(t, conn), conn.Stream(Config{Name: "other", MaxBytes: 1 << 20, MaxAge: time.Hour})
		_, err = other.Append(t.Context(), "a", "before", nil)
		testenv.Must(t, err)
		// This stands for the descriptor through which the stuck server could still write.
		stale, err := os.OpenFile(filepath.Join(f.dir, "jetstream/$G/streams/TENON_OTHER/msgs/1.blk"), os.O_WRONLY, 0)
		testenv.Must(t, err)
		meter := &sender{stream: conn.Stream(Config{Name: "meter", MaxBytes: 1 << 20, MaxAge: time.Hour}), queued: 1}
		testenv.Must(t, meter.flush(t.Context()))
		free := deadlock(t, s, disk)
		testenv.Eventually(t, func() error {
			meter.queued++
			_ = meter.flush(t.Context()) // it may fail, but must not hang on the stuck server
			return watch.check()
		})
		if err := own.Ready(); !errors.Is(err, errStopped) {
			t.Errorf("a stuck server's readiness is %v", err)
		}

		free()
		testenv.Eventually(t, own.Ready)
		testenv.Eventually(t, func() error { return meter.flush(t.Context()) })
		if state, err := meter.stream.State(t.Context()); err != nil || state.Last != uint64(meter.queued) {
			t.Errorf("%d messages were sent through the outage, and the stream has %+v: %v", meter.queued, state, err)
		}
		for _, id := range []string{"before", "after"} { // the first is one whose acknowledgement was lost
			testenv.Eventually(t, func() error {
				_, err := other.Append(t.Context(), "a", id, nil)
				return err
			})
		}
		purgesAllButOne(t, s)
		_, err = stale.WriteString("written late by the stuck server")
		testenv.Must(t, err)
		if err := os.MkdirAll(filepath.Join(disk, "streams-0", "jetstream"), 0o700); err == nil {
			t.Error("the stuck server can still reach its directory")
		}

		own.Close()
		again, err := Embed(f.dir, quiet())
		testenv.Must(t, err)
		if kept, err := again.Connect().Stream(Config{Name: "other"}).ReadAll(t.Context(), 1); len(kept) != 2 {
			t.Errorf("after a restart the other stream has %v: %v", kept, err)
		}
	})
}

func TestEssentialWritesGoOnWhenTheDiskIsFull(t *testing.T) {
	t.Parallel()
	testenv.OnOwnDisk(t, 128, func(disk string) {
		reserve, err := datadir.OpenReserve(disk)
		testenv.Must(t, err)
		own, err := embedFenced(&fence{dir: filepath.Join(disk, "streams"), links: disk}, reserve, stuckTimeout, quiet())
		testenv.Must(t, err)
		s, first := open(t, own.Connect()), own.running.Load()
		testenv.Eventually(t, func() error { // the server's own client connects in the background
			err := s.conn.check(t.Context())
			if err == nil {
				_, err = s.conn.nats.RequestWithContext(t.Context(), freeSpaceSubject, nil)
			}
			return err
		})
		logs := s.conn.Stream(Config{Name: "logs", MaxBytes: 1 << 20, Bulk: true})
		if err := appendOne(t, logs); !errors.Is(err, datadir.ErrDiskFull) {
			t.Errorf("with room only for ordinary writes, a bulk one gave %v", err)
		}
		free := storeAndFill(t, s, disk)
		s.conn.hadFreeSpace.Clear()
		if err := appendOne(t, s); !errors.Is(err, datadir.ErrDiskFull) || !errors.Is(own.Ready(), datadir.ErrDiskFull) {
			t.Fatalf("on a full disk an ordinary write gave %v, and the readiness is %v", err, own.Ready())
		}

		// Something takes each byte as soon as it is free.
		sessions, marked := s.conn.Stream(Config{Name: "sessions", MaxBytes: 1 << 20}), datadir.WithReserve(t.Context())
		sequence, err := sessions.Swap(marked, "one", 0, []byte("signed in"))
		testenv.Must(t, err)
		testenv.FillDisk(t, disk, 0)
		testenv.Must(t, sessions.Delete(t.Context(), sequence))
		testenv.FillDisk(t, disk, 0)
		purgesAllButOne(t, s)
		if own.running.Load() != first {
			t.Error("the server has had to start again")
		}
		free()
		testenv.Must(t, errors.Join(appendOne(t, s), own.Ready()))
	})
}

// The disk can fill between the probe and the start. The test has a process of its own, because the limit on the size
// of files would also fail the log that go test keeps.
func TestAServerThatCannotOpenAStreamIsNotUsed(t *testing.T) {
	t.Parallel()
	testenv.OnOwnDisk(t, 128, func(disk string) {
		own, err := Embed(disk, quiet())
		testenv.Must(t, err)
		defer own.Close()
		conn := own.Connect()
		defer conn.Close()
		testenv.Must(t, appendOne(t, conn.Stream(Config{Name: "test", MaxBytes: 1 << 20})))
		own.Close()
		// Opening the stream then has to write where its numbers go on.
		testenv.Must(t, os.Remove(filepath.Join(own.opts.StoreDir, "jetstream/$G/streams/TENON_TEST/msgs/1.blk")))

		limitFiles(t, 1)
		if err := own.startNATS(); err == nil || !strings.Contains(err.Error(), "TENON_TEST") || !mentionsFullDisk(err.Error()) {
			shutDown(own.running.Load())
			t.Errorf("the start gave %v", err)
		}
	})
}
