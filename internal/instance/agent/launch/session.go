package launch

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"sync"

	"github.com/tenon-faas/tenon/internal/instance/agent/link"
)

// errReplaced ends a program that has run no function's code, and so needs no grace period.
var errReplaced = errors.New("another program takes its place")

// session runs the agent's commands: one, or a provisional one and then its replacement.
type session struct {
	commands *json.Decoder
	files    []*os.File
	stdout   io.Writer
}

// run runs first, and then its replacement if the agent sends one. It returns how the last program ended. hungUp is
// closed when the agent has hung up.
func (s session) run(first Command) (exit link.ExitReport, hungUp <-chan struct{}) {
	ctx, hangUp := context.WithCancel(context.Background())
	firstCtx, endFirst := context.WithCancelCause(ctx)
	defer endFirst(nil)
	// Once only the program has the files, a dial fails as soon as it is gone.
	closeFiles := sync.OnceFunc(func() {
		for _, file := range s.files {
			_ = file.Close()
		}
	})
	defer closeFiles()

	replacement := make(chan Command, 1)
	watchAgent := func() {
		defer hangUp()
		var next Command
		if first.Provisional && s.commands.Decode(&next) == nil && len(next.Argv) > 0 {
			replacement <- next
			endFirst(errReplaced)
		} else {
			closeFiles()
		}
		for s.commands.Decode(&next) == nil { // nothing more is sent
			continue
		}
	}
	exit = supervise(firstCtx, first, s.files, func() { go watchAgent() }, s.stdout)
	if errors.Is(context.Cause(firstCtx), errReplaced) {
		exit = supervise(ctx, <-replacement, s.files, closeFiles, s.stdout)
	}
	return exit, ctx.Done()
}
