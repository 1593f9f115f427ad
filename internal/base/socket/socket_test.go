package socket_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/net/nettest"

	"github.com/tenon-faas/tenon/internal/base/socket"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// pair returns the two ends of a connection, as package net has them.
func pair(t *testing.T) (ours, theirs *net.TCPConn) {
	t.Helper()
	listener, err := nettest.NewLocalListener("tcp")
	testenv.Must(t, err)
	defer listener.Close()
	dialled, err := net.Dial("tcp", listener.Addr().String())
	testenv.Must(t, err)
	accepted, err := listener.Accept()
	testenv.Must(t, err)
	t.Cleanup(func() { _, _ = dialled.Close(), accepted.Close() })
	return dialled.(*net.TCPConn), accepted.(*net.TCPConn)
}

// The buffers are small, so that writes are cut short and have to wait.
func TestBytesOfEverySizeArriveInOrder(t *testing.T) {
	ours, theirs := pair(t)
	testenv.Must(t, ours.SetWriteBuffer(4096))
	sent := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(sent)
	written := make(chan error, 1)
	go func() {
		to, sizes := socket.Direct(ours), rand.New(rand.NewPCG(1, 2))
		var err error
		for rest, n := sent, 0; len(rest) > 0 && err == nil; rest = rest[n:] {
			n, err = to.Write(rest[:min(len(rest), sizes.IntN(3000))])
		}
		written <- errors.Join(err, to.Close())
	}()
	from, sizes := socket.Direct(theirs), rand.New(rand.NewPCG(3, 4))
	var got []byte
	for {
		part := make([]byte, sizes.IntN(5000))
		n, err := from.Read(part)
		got = append(got, part[:n]...)
		if errors.Is(err, io.EOF) {
			break
		}
		testenv.Must(t, err)
	}
	testenv.Must(t, <-written)
	if !bytes.Equal(got, sent) {
		t.Errorf("%d bytes arrived, and they are not the %d that were sent", len(got), len(sent))
	}
}

func TestFailuresAreThoseOfPackageNet(t *testing.T) {
	for _, tt := range []struct {
		name  string
		cause func(ours net.Conn, theirs *net.TCPConn) error
		want  error
	}{
		{"a deadline", func(ours net.Conn, _ *net.TCPConn) error { return ours.SetReadDeadline(time.Now()) }, os.ErrDeadlineExceeded},
		{"its own close", func(ours net.Conn, _ *net.TCPConn) error { return ours.Close() }, net.ErrClosed},
		{"a reset", func(_ net.Conn, theirs *net.TCPConn) error {
			return errors.Join(theirs.SetLinger(0), theirs.Close())
		}, syscall.ECONNRESET},
	} {
		t.Run(tt.name, func(t *testing.T) {
			plain, theirs := pair(t)
			ours, read := socket.Direct(plain), make(chan error, 1)
			go func() {
				_, err := ours.Read(make([]byte, 1))
				read <- err
			}()
			testenv.Must(t, tt.cause(ours, theirs))
			err := <-read
			if failed, ok := errors.AsType[*net.OpError](err); !ok || failed.Op != "read" || !errors.Is(err, tt.want) {
				t.Errorf("the read failed with %#v, want an OpError for %v", err, tt.want)
			}
			if tt.want == os.ErrDeadlineExceeded { //nolint:errorlint // these are the table's own
				return
			}
			if n, err := ours.Write([]byte("x")); n != 0 || err == nil {
				t.Errorf("a write then gave %d and %v, want it to fail", n, err)
			}
		})
	}
}

func TestAShortExchangeAllocatesNothing(t *testing.T) {
	ours, theirs := pair(t)
	to, from, message := socket.Direct(ours), socket.Direct(theirs), []byte("hello")
	allocations := testing.AllocsPerRun(100, func() {
		_, _ = to.Write(message)
		_, _ = io.ReadFull(from, message)
	})
	if allocations != 0 {
		t.Errorf("an exchange makes %v allocations", allocations)
	}
}
