package stream

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/nats-io/nats.go"

	"github.com/tenon-faas/tenon/internal/datadir"
)

const (
	// leastRoom is what the disk must have free for the server to start, and for a purge.
	leastRoom = 4 << 20
	// roomSubject is answered with nothing, or with why the disk lacks room.
	roomSubject = "tenon.room"
)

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

// tellRoom answers askRoom until ctx ends.
func (s *Server) tellRoom(ctx context.Context) {
	conn := s.Connect()
	defer conn.Close()
	if <-conn.tried; conn.err == nil {
		_, _ = conn.nats.Subscribe(roomSubject, func(question *nats.Msg) { // it fails only on a connection that is closed
			var answer []byte
			if err := datadir.CheckRoom(s.opts.StoreDir, leastRoom); err != nil {
				answer = []byte(err.Error())
			}
			_ = question.Respond(answer) // the one who asked gives up by itself
		})
	}
	<-ctx.Done()
}

// askRoom comes before a purge, since NATS 2.15 deadlocks in one whose own write is cut short.
// Nobody answers for a server that has only just started, and so has tried its disk.
func (c *Conn) askRoom(ctx context.Context) error {
	if !c.own {
		return nil
	}
	answer, err := c.nats.RequestWithContext(ctx, roomSubject, nil)
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		return nil
	case err == nil && len(answer.Data) > 0:
		return errors.New(string(answer.Data))
	}
	return err
}
