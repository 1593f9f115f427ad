package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

// shell returns a command that runs as if the user had sourced the env file.
func (s *server) shell(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append(os.Environ(), "KUBECACHEDIR="+s.dir+".kubecache", "GORACE=atexit_sleep_ms=0")
	for name, value := range s.env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

func (s *server) tryKubectl(t *testing.T, stdin string, args ...string) (string, error) {
	t.Helper()
	cmd := s.shell(t.Context(), testenv.Program(t, "kubectl"), args...)
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (s *server) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	out, err := s.tryKubectl(t, "", args...)
	if err != nil {
		t.Fatalf("kubectl %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return out
}

// runTenon runs tenon as the operator, checks its exit code, and returns its output.
func (s *server) runTenon(t *testing.T, code int, args ...string) string {
	t.Helper()
	cmd := s.shell(t.Context(), binary, args...)
	out, _ := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != code {
		t.Fatalf("tenon %s: %s, want %d\n%s", strings.Join(args, " "), cmd.ProcessState, code, out)
	}
	return string(out)
}

// runTenonAtController is like runTenon, but addresses a controller's admin listener.
func (s *server) runTenonAtController(t *testing.T, code int, args ...string) string {
	t.Helper()
	return s.runTenon(t, code, append(args, "--admin-url", s.controller(t))...)
}

// shell is a tenant at a command line, in a folder of its own.
type shell struct {
	t       *testing.T
	dir     string
	environ []string
}

func (s *shell) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.t.Context(), binary, args...)
	cmd.Dir = s.dir
	cmd.Env = append([]string{"HOME=" + s.dir + "/home", "GORACE=atexit_sleep_ms=0"}, s.environ...)
	return cmd
}

// pipe runs a command with input, checks its exit code, and returns its standard output and error.
func (s *shell) pipe(input string, code int, args ...string) (out, errOutput string) {
	s.t.Helper()
	cmd := s.command(args...)
	var stdout, stderr strings.Builder
	cmd.Stdin = strings.NewReader(input)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	_ = cmd.Run()
	if cmd.ProcessState.ExitCode() != code {
		s.t.Fatalf("tenon %s: %s, want %d\n%s%s", strings.Join(args, " "), cmd.ProcessState, code, &stdout, &stderr)
	}
	return stdout.String(), stderr.String()
}

func (s *shell) run(args ...string) string {
	s.t.Helper()
	out, _ := s.pipe("", 0, args...)
	return out
}

// fails runs a command that must exit with code, and returns its standard error.
func (s *shell) fails(code int, args ...string) string {
	s.t.Helper()
	_, errOutput := s.pipe("", code, args...)
	return errOutput
}

// background starts a command and returns its output so far. At the test's end the command gets SIGINT, and must
// succeed.
func (s *shell) background(args ...string) *buffer {
	cmd := s.command(args...)
	output := &buffer{}
	cmd.Stdout, cmd.Stderr = output, output
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGINT) }
	testenv.Must(s.t, cmd.Start())
	s.t.Cleanup(func() {
		_ = cmd.Wait()
		if !cmd.ProcessState.Success() {
			s.t.Errorf("tenon %v ended with %s:\n%s", args, cmd.ProcessState, output)
		}
	})
	return output
}

// save writes files as an editor does, by a rename.
func (s *shell) save(all files) {
	s.t.Helper()
	for name, content := range all {
		path, draft := filepath.Join(s.dir, name), filepath.Join(s.dir, "draft")
		testenv.Must(s.t, os.MkdirAll(filepath.Dir(path), 0o755))
		testenv.Must(s.t, os.WriteFile(draft, []byte(content), 0o644))
		testenv.Must(s.t, os.Rename(draft, path))
	}
}

// signedInShell signs up a new tenant, and returns a shell in which it has run `tenon login`.
func (s *server) signedInShell(t *testing.T) (*shell, *user) {
	u := s.user(t)
	sh := &shell{t: t, dir: tempDir(t)}
	out, _ := sh.pipe(u.token+"\r\n", 0, "login", "--url", u.srv.env["TENON_CONSOLE_URL"]+"/")
	contains(t, out, u.name)
	return sh, u
}
