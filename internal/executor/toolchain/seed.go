package toolchain

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// seed copies the compiled standard library from the user's own Go cache, which
// has it if Tenon was built here. That spares the first build half a minute.
//
// It relies on how Go lays out its cache: a file "<action>-a" names the file
// "<output>-d". Whatever it misses or gets wrong is only compiled again.
func seed(ctx context.Context, t goToolchain, userCache string) {
	args := append([]string{"list", "-export", "-deps", "-f", "{{.Export}}"}, strings.Fields(warmPackages)...)
	list := exec.CommandContext(ctx, t.command(), args...)
	list.Dir, list.Env = "/", t.hostEnvironment(userCache)
	out, err := list.Output()
	if err != nil {
		return
	}
	outputs := map[string]string{}
	for _, path := range strings.Fields(string(out)) {
		outputs[strings.TrimSuffix(filepath.Base(path), "-d")] = path
	}
	actions, _ := filepath.Glob(filepath.Join(userCache, "??", "*-a"))
	for _, action := range actions {
		entry, _ := os.ReadFile(action)
		if fields := strings.Fields(string(entry)); len(fields) > 2 && outputs[fields[2]] != "" {
			if copyEntry(t, outputs[fields[2]]) == nil {
				_ = copyEntry(t, action)
			}
		}
	}
}

func copyEntry(t goToolchain, path string) error {
	dir := filepath.Join(t.cache, filesDir, filepath.Base(filepath.Dir(path)))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	from, err := os.Open(path)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.Create(filepath.Join(dir, filepath.Base(path)))
	if err != nil {
		return err
	}
	defer to.Close()
	_, err = io.Copy(to, from)
	return err
}
