package runtimes

import (
	"bufio"
	"errors"
	"os"
	"testing"

	"github.com/tenon-faas/tenon/internal/base/socket"
	"github.com/tenon-faas/tenon/test/testenv"
)

// beginLoad returns once the runtime's end has read a load. The result of Load arrives in the channel.
func beginLoad(t *testing.T) (*Control, *os.File, <-chan error) {
	t.Helper()
	ours, theirs, err := socket.Pair()
	testenv.Must(t, err)
	t.Cleanup(func() { _ = theirs.Close() })
	control := NewControl(ours)
	loaded := make(chan error, 1)
	go func() { loaded <- control.Load(t.Context(), Load{}) }()
	_, err = bufio.NewReader(theirs).ReadString('\n')
	testenv.Must(t, err)
	return control, theirs, loaded
}

func TestTheErrorOfARuntimeThatExitsAtOnceIsRead(t *testing.T) {
	t.Parallel()
	for range 200 {
		control, runtime, loaded := beginLoad(t)
		write(t, runtime, `{"error": "no such function"}`+"\n")
		testenv.Must(t, runtime.Close())
		testenv.Must(t, control.Close())
		err := <-loaded
		if own, ok := errors.AsType[*CodeError](err); !ok || own.Message != "no such function" {
			t.Fatalf("the load gave %v, want the runtime's error", err)
		}
	}
}

func TestCloseEndsALoadThatGetsNoReply(t *testing.T) {
	t.Parallel()
	control, _, loaded := beginLoad(t)
	testenv.Must(t, control.Close())
	if err := <-loaded; err == nil {
		t.Error("the load succeeded")
	}
}
