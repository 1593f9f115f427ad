package runtimes

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	probeTimeout = 30 * time.Second
	// phpReplaced are the functions that php/functions.php defines anew.
	phpReplaced = "header,header_remove,headers_list,headers_sent,http_response_code,setcookie,setrawcookie," +
		"is_uploaded_file,move_uploaded_file,session_start"
)

// Command starts a runtime.
type Command struct {
	// Dir holds the runtime's files. Argv takes the path at which the process finds them.
	Dir  string
	Argv func(dir string) []string
	Env  []string
	// Paths are what the runtime must be able to read, beside Dir and the system's own directories.
	Paths []string
}

// Forks reports whether the language's runtime can be a parent, of which instances are forks.
func (l Language) Forks() bool { return l == Python || l == Ruby }

// ParentArgv is Argv for a parent.
func (c Command) ParentArgv(dir string) []string { return append(c.Argv(dir), "--parent") }

// Host finds this machine's interpreters, each when it is first needed.
type Host struct {
	dir     string
	finders map[Language]*finder
	// ownBytecode compiles the Python runtime's files.
	ownBytecode sync.Once
}

// NewHost writes the runtimes' files to dir.
func NewHost(dir string) (*Host, error) {
	return &Host{dir: dir, finders: map[Language]*finder{Python: {}, NodeJS: {}, PHP: {}, Ruby: {}}}, Install(dir)
}

// Interpreter returns the command for any language but Go.
func (h *Host) Interpreter(language Language) (Command, error) {
	finder, ok := h.finders[language]
	if !ok {
		return Command{}, fmt.Errorf("%s has no interpreter", language)
	}
	found, err := finder.find(probeFor(language))
	command := found.command(language, phpReadCompiled()...)
	command.Dir = filepath.Join(h.dir, string(language))
	command.Paths = found.paths()
	if err == nil && language == Python {
		h.ownBytecode.Do(func() { compileOwnPython(found.Executable, command.Dir) })
	}
	return command, err
}

// Stock returns the command for any language but Go, in that language's stock image.
func Stock(language Language) Command {
	return interpreter{Executable: probeFor(language).program}.command(language)
}

func (i interpreter) command(language Language, phpFlags ...string) Command {
	run := func(script string, flags ...string) func(string) []string {
		return func(dir string) []string {
			return slices.Concat([]string{i.Executable}, flags, []string{filepath.Join(dir, script)}, i.Sites)
		}
	}
	arenas := []string{"MALLOC_ARENA_MAX=2"}
	switch language {
	case Python:
		return Command{Argv: run("serve.py", pythonIsolated, "-u", "-B"), Env: arenas}
	case PHP:
		settings := []string{"-d", "disable_functions=" + phpReplaced, "-d", "max_input_vars=10000"}
		return Command{Argv: run("serve.php", slices.Concat(settings, phpFlags)...)}
	case Ruby:
		return Command{Argv: run("serve.rb", "-EUTF-8"), Env: arenas}
	default:
		// No V8 flag: any one voids the code cache of Node's own modules, and costs every start some 15 ms.
		return Command{Argv: run("serve.js")}
	}
}

type interpreter struct {
	TooOld     bool
	Executable string
	Libraries  []string
	// Sites are the package directories of a virtual environment.
	Sites []string
}

func (i interpreter) paths() []string {
	return append(append([]string{i.Executable}, i.Libraries...), i.Sites...)
}

// finder finds one language's interpreter. It caches only a success, so installing an interpreter needs no restart.
type finder struct {
	// mu guards found, and is held during a probe.
	mu    sync.Mutex
	found *interpreter
}

func (f *finder) find(p probe) (interpreter, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.found != nil {
		return *f.found, nil
	}
	fix := fmt.Sprintf("install %s or later, so that %s is on the PATH of tenon serve", p.wanted, p.program)
	path, err := exec.LookPath(p.program)
	if err != nil {
		return interpreter{}, fmt.Errorf("%s was not found; %s", p.program, fix)
	}
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	var found interpreter
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, path, p.args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err == nil {
		err = json.Unmarshal(out, &found)
	}
	switch {
	case err != nil:
		return interpreter{}, fmt.Errorf("%s does not run (%w: %.200s); %s",
			path, err, strings.TrimSpace(stderr.String()), fix)
	case found.TooOld:
		return interpreter{}, fmt.Errorf("%s is too old; %s", path, fix)
	}
	f.found = &found
	return found, nil
}
