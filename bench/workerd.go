package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const (
	workerdConfig = `using Workerd = import "/workerd/workerd.capnp";
const config :Workerd.Config = (services = [%s], sockets = [%s]);
`
	workerdService = `(name = "w%[1]d", worker = (compatibilityDate = "2024-01-01", modules = [(name = "main.js",
	esModule = "export default { fetch() { return new Response('hello'); } }; // %[1]d")]))`
	workerdSocket = `(name = "w%[1]d", address = "unix:%[2]s/w%[1]d", http = (), service = "w%[1]d")`
)

// workerdStarts gives the cost of a worker in workerd, whose workers are isolates in one process. It loads every
// worker when it starts, so the cost is the difference between a start with one worker and a start with many more.
func (b *instanceBench) workerdStarts(ctx context.Context) ([]row, error) {
	// The package workerd has a script in Node.js that starts this program.
	programs, _ := filepath.Glob(filepath.Join(b.nodeModules, "@cloudflare/workerd-*/bin/workerd"))
	if len(programs) == 0 {
		return nil, unmeasurable("it needs npm's workerd in " + b.nodeModules)
	}
	var took [3]time.Duration
	var memory [3]treeMemory
	for i, workers := range []int{1, 1, 1 + b.functions} { // the first start reads the program from the disk
		var err error
		if took[i], memory[i], err = runWorkerd(ctx, programs[0], workers); err != nil {
			return nil, err
		}
	}
	n := float64(b.functions)
	return []row{{
		name: "  for scale: workerd",
		measured: fmt.Sprintf("%.0f first calls/s, %.1f MiB for each worker",
			n/(took[2]-took[1]).Seconds(), (memory[2].pss-memory[1].pss)/n/(1<<20)),
	}}, nil
}

// runWorkerd returns the time from workerd's start until every worker has answered, and its memory then.
func runWorkerd(ctx context.Context, program string, workers int) (time.Duration, treeMemory, error) {
	dir, err := sharedTempDir()
	if err != nil {
		return 0, treeMemory{}, err
	}
	defer os.RemoveAll(dir)
	var services, sockets []string
	for i := range workers {
		services = append(services, fmt.Sprintf(workerdService, i))
		sockets = append(sockets, fmt.Sprintf(workerdSocket, i, dir))
	}
	config := filepath.Join(dir, "config.capnp")
	text := fmt.Appendf(nil, workerdConfig, strings.Join(services, ",\n"), strings.Join(sockets, ",\n"))
	workerd := exec.Command(program, "serve", config)
	workerd.Stderr = os.Stderr
	began := time.Now()
	if err := cmp.Or(os.WriteFile(config, text, 0o644), workerd.Start()); err != nil {
		return 0, treeMemory{}, err
	}
	defer terminate(workerd)
	err = inParallel(ctx, workers, fleetCallers, func(ctx context.Context, i int) error {
		return awaitStarted(ctx, callerOf(filepath.Join(dir, fmt.Sprint("w", i))), "http://localhost/")
	})
	took := time.Since(began)
	memory, memoryErr := readMemoryOf(workerd.Process.Pid)
	return took, memory, cmp.Or(err, memoryErr)
}

// callerOf returns a client that sends every request to a Unix socket.
func callerOf(socket string) *http.Client {
	return &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		},
	}}
}
