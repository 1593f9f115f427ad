package runtimes

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

const probeTimeout = 30 * time.Second

// Command starts a runtime.
type Command struct {
	// Dir holds the runtime's files. Argv takes the path at which the process finds them.
	Dir  string
	Argv func(dir string) []string
	Env  []string
	// Paths is what it needs to read beside that and the system's own directories.
	Paths []string
}

// Host finds this machine's interpreters, each when it is first needed.
type Host struct {
	dir          string
	python, node finder
}

// NewHost writes the runtimes' files to dir.
func NewHost(dir string) (*Host, error) {
	return &Host{dir: dir}, Install(dir)
}

// Interpreter returns the command for Python or Node.js.
func (h *Host) Interpreter(language Language) (Command, error) {
	var found interpreter
	var err error
	if language == Python {
		found, err = h.python.find("Python 3.9", "python3", "-I", "-c", pythonProbe)
	} else {
		found, err = h.node.find("Node.js 18", "node", "-p", nodeProbe)
	}
	command := found.command(language)
	command.Dir, command.Paths = filepath.Join(h.dir, string(language)), found.paths()
	return command, err
}

// Stock returns the command for Python or Node.js in that language's stock image.
func Stock(language Language) Command {
	return interpreter{Executable: map[Language]string{Python: "python3", NodeJS: "node"}[language]}.command(language)
}

func (i interpreter) command(language Language) Command {
	if language == Python {
		argv := func(dir string) []string {
			return append([]string{i.Executable, "-I", "-u", "-B", filepath.Join(dir, "serve.py")}, i.Sites...)
		}
		return Command{Argv: argv, Env: []string{"MALLOC_ARENA_MAX=2"}}
	}
	// No V8 flag: any one voids the code cache of Node's own modules, and costs every start some 15 ms.
	return Command{Argv: func(dir string) []string { return []string{i.Executable, filepath.Join(dir, "serve.js")} }}
}

// The probes ask the interpreter where it lives, since what is on PATH is often
// a version manager's shim, or a link in a virtual environment.
const (
	pythonProbe = `
import json, os, site, sys
print(json.dumps({
    "tooOld": sys.version_info < (3, 9),
    "executable": os.path.realpath(sys.executable),
    "libraries": [os.path.realpath(sys.base_prefix) + "/lib", sys.base_prefix + "/lib"],
    "sites": site.getsitepackages() if sys.prefix != sys.base_prefix else [],
}))`
	nodeProbe = `
const lib = path.join(process.execPath, "../../lib");
JSON.stringify({
  tooOld: parseInt(process.versions.node) < 18,
  executable: process.execPath,
  libraries: process.config.variables.node_shared || process.config.variables.node_shared_libuv ? [lib] : [],
})`
)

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

// finder remembers only a success, so installing an interpreter needs no restart.
type finder struct {
	mu    sync.Mutex
	found *interpreter
}

func (f *finder) find(wanted, program string, args ...string) (interpreter, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.found != nil {
		return *f.found, nil
	}
	fix := fmt.Sprintf("install %s or later, so that %s is on the PATH of tenon serve", wanted, program)
	path, err := exec.LookPath(program)
	if err != nil {
		return interpreter{}, fmt.Errorf("%s was not found; %s", program, fix)
	}
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	var found interpreter
	var stderr strings.Builder
	probe := exec.CommandContext(ctx, path, args...)
	probe.Stderr = &stderr
	out, err := probe.Output()
	if err == nil {
		err = json.Unmarshal(out, &found)
	}
	switch {
	case err != nil:
		return interpreter{}, fmt.Errorf("%s does not run (%w: %.200s); %s", path, err, strings.TrimSpace(stderr.String()), fix)
	case found.TooOld:
		return interpreter{}, fmt.Errorf("%s is too old; %s", path, fix)
	}
	f.found = &found
	return found, nil
}
