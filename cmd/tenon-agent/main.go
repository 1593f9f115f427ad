// Tenon-agent runs in each function's pod: as the agent, with the argument "launch"
// as the first process of a built-in runtime's container, or with "task" around a build.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strconv"
	"syscall"

	"github.com/tenon-faas/tenon/internal/base/podnames"
	"github.com/tenon-faas/tenon/internal/instance/agent"
	"github.com/tenon-faas/tenon/internal/instance/agent/launch"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
	"github.com/tenon-faas/tenon/internal/instance/agent/taskrun"
)

const (
	// sockets is the prefix of abstract Unix sockets. Unlike a socket in a shared volume, those reach across a pod's
	// containers under a sandboxed container runtime too.
	sockets = "@tenon-"
	// gcPercent keeps the heap small. Frequent collections are cheap, since almost nothing in it is live.
	gcPercent = 25
)

func main() {
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(gcPercent)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	switch {
	case len(os.Args) == 3 && os.Args[1] == link.TaskArgument:
		taskrun.Main(os.Args[2])
	case len(os.Args) == 2 && os.Args[1] == link.LaunchArgument:
		err = launch.Run(sockets, os.Stdout)
	default:
		err = serve(ctx)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "tenon-agent:", err)
		os.Exit(1)
	}
}

func serve(ctx context.Context) error {
	opts := agent.Options{Pod: os.Getenv(link.PodVariable), Sockets: sockets}
	if err := json.Unmarshal([]byte(os.Getenv(podnames.AgentConfigVariable)), &opts.Config); err != nil {
		return fmt.Errorf("%s: %w; this program is for the pods that Tenon makes", podnames.AgentConfigVariable, err)
	}
	if opts.Task {
		var err error
		if opts.Mirror, err = net.Listen("tcp", link.MirrorAddress); err != nil {
			return err
		}
	}
	a, err := agent.New(opts)
	if err != nil {
		return err
	}
	hooks := []string{":" + strconv.Itoa(link.HookPort)}
	if opts.Version > 0 {
		hooks = append(hooks, link.FetcherAddress)
	}
	for _, address := range hooks {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			return err
		}
		go a.ServeHooks(context.WithoutCancel(ctx), listener)
	}
	listener, err := net.Listen("tcp", ":"+strconv.Itoa(podnames.AgentPort))
	if err != nil {
		return err
	}
	a.Serve(ctx, listener)
	return nil
}
