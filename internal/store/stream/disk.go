package stream

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tenon-faas/tenon/internal/base/datadir"
)

const (
	// leastRoom is what the disk must have free for the server to start.
	leastRoom = 4 << 20
	// roomSubject is answered with nothing, or with why the disk lacks room.
	roomSubject = "tenon.room"
	// roomMemory is how long a client trusts an answer that there is room.
	roomMemory = 100 * time.Millisecond
)

// The classes of write, as they are sent to roomSubject. An essential one may use the disk's reserve, and a bulk one
// stops together with tenants' files.
const essential, ordinary, bulk = "", "ordinary", "bulk"

// saysNoRoom goes by the text, which is all that NATS gives of some errors.
func saysNoRoom(text string) bool {
	return slices.ContainsFunc([]error{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG}, func(err error) bool { return strings.Contains(text, err.Error()) })
}

// tryDisk writes a file that has no name.
func tryDisk(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(dir, "room")
	if err != nil {
		return err
	}
	if err = os.Remove(file.Name()); err == nil {
		_, err = file.Write(make([]byte, leastRoom))
	}
	return errors.Join(err, file.Sync(), file.Close())
}

// checkRoom takes the class of a write.
func (s *Server) checkRoom(class string) error {
	switch class {
	case bulk:
		return datadir.CheckTenantRoom(s.opts.StoreDir)
	case ordinary:
		return datadir.CheckRoom(s.opts.StoreDir, datadir.StreamFloor)
	}
	return s.reserve.MakeRoom(s.opts.StoreDir)
}

// tellRoom answers askRoom until ctx ends.
func (s *Server) tellRoom(ctx context.Context) {
	conn := s.Connect()
	defer conn.Close()
	if <-conn.tried; conn.err == nil {
		_, _ = conn.nats.Subscribe(roomSubject, func(question *nats.Msg) { // it fails only on a connection that is closed
			var answer []byte
			if err := s.checkRoom(string(question.Data)); err != nil {
				answer = []byte(err.Error())
			}
			_ = question.Respond(answer) // the one who asked gives up by itself
		})
	}
	<-ctx.Done()
}

// askRoom comes before each write to Tenon's own server. One that fails there stops the server, and NATS 2.15
// deadlocks in a purge whose write is cut short. While there is plenty of room, one answer does for many writes.
//
// Nobody answers for a server that has only just started, and so has tried its disk.
func (c *Conn) askRoom(ctx context.Context, class string) error {
	asked, remembered := c.hadRoom.Load(class)
	if !c.own || remembered && time.Since(asked.(time.Time)) < roomMemory {
		return nil
	}
	answer, err := c.nats.RequestWithContext(ctx, roomSubject, []byte(class))
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		return nil
	case err != nil:
		return err
	case len(answer.Data) > 0:
		return fmt.Errorf("%w%s", datadir.ErrNoRoom, strings.TrimPrefix(string(answer.Data), datadir.ErrNoRoom.Error()))
	case class != essential:
		c.hadRoom.Store(class, time.Now())
	}
	return nil
}

// classOf returns that of a message which is stored with ctx.
func (s *Stream) classOf(ctx context.Context) string {
	switch {
	case s.bulk:
		return bulk
	case datadir.MayUseReserve(ctx):
		return essential
	}
	return ordinary
}
