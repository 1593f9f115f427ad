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
	// minFreeSpace is how many bytes the disk must have free for the server to start.
	minFreeSpace = 4 << 20
	// freeSpaceSubject takes requests that name a class of write. The reply is empty if the disk has enough free space,
	// and else the reason why not. Processes of different releases use it, so it cannot be renamed.
	freeSpaceSubject = "tenon.room"
	// freeSpaceCacheTime is how long a client caches a reply that there is enough free space.
	freeSpaceCacheTime = 100 * time.Millisecond
)

// The classes of write, as they are sent to freeSpaceSubject.
const (
	// essential writes may use the disk's reserve.
	essential = ""
	// ordinary writes stop at datadir.StreamFloor.
	ordinary = "ordinary"
	// bulk writes stop earlier, together with tenants' files.
	bulk = "bulk"
)

// mentionsFullDisk reports whether a message is about a lack of disk space. NATS gives only the text of some errors.
func mentionsFullDisk(text string) bool {
	mentions := func(err error) bool { return strings.Contains(text, err.Error()) }
	return slices.ContainsFunc([]error{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG}, mentions)
}

// probeDisk checks that the disk takes writes. It unlinks its file before it writes, so that a crash leaves no data
// behind.
func probeDisk(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(dir, "room")
	if err != nil {
		return err
	}
	err = os.Remove(file.Name())
	if err == nil {
		_, err = file.Write(make([]byte, minFreeSpace))
	}
	return errors.Join(err, file.Sync(), file.Close())
}

// checkDisk returns an error if the disk has too little free space for a class of write. For an essential write it
// first frees space from the reserve, if that is needed.
func (s *Server) checkDisk(class string) error {
	switch class {
	case bulk:
		return datadir.CheckTenantSpace(s.opts.StoreDir)
	case ordinary:
		return datadir.CheckFree(s.opts.StoreDir, datadir.StreamFloor)
	}
	return s.reserve.EnsureFree(s.opts.StoreDir)
}

// serveFreeSpace replies to the requests of checkFreeSpace on the clients' side, until ctx ends.
func (s *Server) serveFreeSpace(ctx context.Context) {
	conn := s.Connect()
	defer conn.Close()
	<-conn.tried
	if conn.err == nil {
		// Subscribe fails only on a connection that is closed.
		_, _ = conn.nats.Subscribe(freeSpaceSubject, func(question *nats.Msg) {
			var answer []byte
			if err := s.checkDisk(string(question.Data)); err != nil {
				answer = []byte(err.Error())
			}
			_ = question.Respond(answer) // without a reply, the client times out
		})
	}
	<-ctx.Done()
}

// checkFreeSpace asks Tenon's own server, before a write, whether its disk has enough free space. Trying the write is
// no option: one that fails stops the server, and NATS 2.15 deadlocks in a purge whose write is cut short. A positive
// reply is cached briefly, except for essential writes.
//
// A server that has only just started has no subscriber yet. It has just probed its disk, so the write goes ahead.
func (c *Conn) checkFreeSpace(ctx context.Context, class string) error {
	asked, remembered := c.hadFreeSpace.Load(class)
	if !c.own || remembered && time.Since(asked.(time.Time)) < freeSpaceCacheTime {
		return nil
	}
	answer, err := c.nats.RequestWithContext(ctx, freeSpaceSubject, []byte(class))
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		return nil
	case err != nil:
		return err
	case len(answer.Data) > 0:
		detail := strings.TrimPrefix(string(answer.Data), datadir.ErrDiskFull.Error())
		return fmt.Errorf("%w%s", datadir.ErrDiskFull, detail)
	case class != essential:
		c.hadFreeSpace.Store(class, time.Now())
	}
	return nil
}

// classOf returns the class of a write to this stream that is made with ctx.
func (s *Stream) classOf(ctx context.Context) string {
	switch {
	case s.bulk:
		return bulk
	case datadir.MayUseReserve(ctx):
		return essential
	}
	return ordinary
}
