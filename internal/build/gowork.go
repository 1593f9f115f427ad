package build

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"

	"golang.org/x/mod/modfile"
)

// maxGoWork bounds the combined size of go.work and the go.mod that it is merged into.
const maxGoWork = 1 << 20

// mergeGoWork translates go.work into replace directives in go.mod. Builds cannot use workspace
// mode, in which go refuses to add the requirements that go.mod lacks.
func mergeGoWork(root *os.Root) error {
	dir := root.Name()
	text := readManifest(dir, "go.work")
	module := readManifest(dir, "go.mod")
	if len(text) == 0 {
		return nil
	}
	const fix = "use replace directives in go.mod instead"
	if len(text)+len(module) > maxGoWork {
		return fmt.Errorf("go.work and go.mod are over 1 MiB; %s", fix)
	}
	work, err := modfile.ParseWork("go.work", text, nil)
	if err != nil {
		return fmt.Errorf("%w; correct it, or %s", err, fix)
	}
	mod, err := modfile.Parse("go.mod", module, nil)
	if err != nil {
		return err
	}
	const maxDirectives = 1000
	if len(work.Use)+len(work.Replace) > maxDirectives {
		return fmt.Errorf("go.work has over %d directives; %s", maxDirectives, fix)
	}
	for _, use := range work.Use {
		folder := path.Clean(filepath.ToSlash(use.Path))
		if folder == "." {
			continue
		}
		name := modfile.ModulePath(readManifest(dir, path.Join(folder, "go.mod")))
		if name == "" {
			return fmt.Errorf("go.work:%d: the archive has no module in %s; add it, or leave go.work out",
				use.Syntax.Start.Line, use.Path)
		}
		err = cmp.Or(err, mod.AddReplace(name, "", "./"+folder, ""))
	}
	for _, r := range work.Replace {
		err = cmp.Or(err, mod.AddReplace(r.Old.Path, r.Old.Version, r.New.Path, r.New.Version))
	}
	if err != nil {
		return fmt.Errorf("go.work: %w", err)
	}
	mod.Cleanup()
	return root.WriteFile("go.mod", modfile.Format(mod.Syntax), 0o644)
}
