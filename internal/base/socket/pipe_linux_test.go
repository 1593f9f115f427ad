package socket_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/base/socket"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestAPipeWaitsNoLongerThanItsSocketsDeadlines(t *testing.T) {
	pipe, err := socket.NewPipe(64 << 10)
	testenv.Must(t, err)
	defer pipe.Close()
	source, sender := pair(t)
	sink, _ := pair(t) // nobody reads it
	testenv.Must(t, sink.SetWriteBuffer(4096))

	_, err = pipe.Fill(source, 1)
	testenv.Equal(t, "only a direct connection is spliced", errors.Is(err, errors.ErrUnsupported), true)

	from, to := socket.Direct(source), socket.Direct(sink)
	testenv.Must(t, from.SetReadDeadline(time.Now().Add(10*time.Millisecond)))
	_, err = pipe.Fill(from, 1)
	testenv.Equal(t, "a silent source times out", errors.Is(err, os.ErrDeadlineExceeded), true)

	testenv.Must(t, from.SetReadDeadline(time.Time{}))
	testenv.Must(t, to.SetWriteDeadline(time.Now().Add(100*time.Millisecond)))
	go func() { _, _ = io.Copy(sender, bytes.NewReader(make([]byte, 32<<20))) }()
	for err = nil; err == nil; {
		if pipe.Len() == 0 {
			_, err = pipe.Fill(from, 1<<20)
		} else {
			_, err = pipe.SpliceTo(to)
		}
	}
	testenv.Equal(t, "a full sink times out", errors.Is(err, os.ErrDeadlineExceeded), true)
	testenv.Equal(t, "the pipe keeps what was not sent", pipe.Len() > 0, true)
}
