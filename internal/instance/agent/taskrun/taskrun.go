// Package taskrun runs a task in its pod's own container. It does the copying and
// packing there, so that the image needs no tools, and may run as any user.
package taskrun

import (
	"archive/tar"
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/tenon-faas/tenon/internal/instance/agent/link"
)

const (
	// These are the descriptors that the launcher passes. What is written to outputFD reaches the controller.
	callsFD, outputFD = 3, 4
	// outputTimeout is how long the command's children may keep its output open.
	outputTimeout = time.Second
	// These are the exit statuses that a shell gives for a missing command, and adds to the number of a signal.
	notFound, signalled = 127, 128
)

// Main runs the [link.Task] that spec holds in JSON, and exits with the status of its command.
func Main(spec string) {
	syscall.CloseOnExec(callsFD)
	syscall.CloseOnExec(outputFD)
	output := io.MultiWriter(lenient{os.NewFile(outputFD, "output")}, lenient{os.Stdout})
	status, err := run(spec, output)
	if err != nil {
		_, _ = fmt.Fprintln(output, err)
	}
	if status == signalled+int(syscall.SIGKILL) { // die of the same signal, so that the launcher checks for an OOM kill
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	}
	os.Exit(status)
}

// lenient ignores write errors, which keeps a command running when nobody reads its output.
type lenient struct{ io.Writer }

func (l lenient) Write(p []byte) (int, error) {
	_, _ = l.Writer.Write(p)
	return len(p), nil
}

func run(spec string, output io.Writer) (status int, err error) {
	var t link.Task
	if err := json.Unmarshal([]byte(spec), &t); err != nil {
		return 1, err
	}
	result, err := filepath.Abs(filepath.Join("..", link.BuildResult))
	if err != nil {
		return 1, err
	}
	if err := enter(t); err != nil {
		return 1, fmt.Errorf("copy the source: %w", err)
	}
	if status, err := command(t.Argv, output); status != 0 {
		return status, err
	}
	if err := pack(filepath.Join(t.Copy, t.Out), result); err != nil {
		return 1, fmt.Errorf("pack the result: %w", err)
	}
	return 0, nil
}

// enter copies the source, and gives this process the command's directory and variables, since those decide where the
// command is found.
func enter(t link.Task) error {
	dir := filepath.Join(t.Copy, t.Dir)
	errs := []error{os.CopyFS(t.Copy, os.DirFS(".")), os.Chdir(dir), os.Setenv("PWD", dir)}
	for _, variable := range t.Env {
		name, value, _ := strings.Cut(variable, "=")
		errs = append(errs, os.Setenv(name, value))
	}
	if t.Tools != "" {
		// A pod's /tmp is open to all and not sticky, which Ruby refuses.
		private, err := os.MkdirTemp("", "task")
		path := filepath.Join(t.Copy, t.Tools) + ":" + os.Getenv("PATH")
		errs = append(errs, err, os.Setenv("TMPDIR", private), os.Setenv("PATH", path))
	}
	return errors.Join(errs...)
}

func command(argv []string, output io.Writer) (status int, err error) {
	name := argv[0]
	if _, err := os.Stat(name); err != nil && name == "/build" { // Fission's default, which its own images lack
		name = "build"
	}
	cmd := exec.Command(name, argv[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = output, output, outputTimeout
	if err := cmd.Start(); err != nil {
		return notFound, fmt.Errorf("the command cannot be started: %w", err)
	}
	_ = cmd.Wait() // ProcessState has the outcome
	if ended := cmd.ProcessState.Sys().(syscall.WaitStatus); ended.Signaled() {
		return signalled + int(ended.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}

func pack(dir, result string) error {
	file, err := os.Create(result)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(file)
	packer := tar.NewWriter(buffered)
	return errors.Join(packer.AddFS(os.DirFS(dir)), packer.Close(), buffered.Flush(), file.Chmod(0o644), file.Close())
}
