package build

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/tenon-faas/tenon/internal/instance/task"
	"github.com/tenon-faas/tenon/internal/store/unzip"
)

// workspace is a task's directory with the source in it.
type workspace struct {
	dir string
	// file names the source, if that is one file and no zip.
	file string
}

func (w workspace) source() string { return filepath.Join(w.dir, task.Source) }

// unpack makes a workspace. A folder that holds all of a zip is left out, unless
// the build's command goes through it. The caller removes w.dir.
func unpack(scratch string, source *io.SectionReader, fileName string, argv ...string) (w workspace, err error) {
	if w.dir, err = task.NewDir(scratch); err != nil {
		return w, err
	}
	unpacked := filepath.Join(w.dir, "unpacked")
	if err := errors.Join(os.Mkdir(unpacked, 0o755), os.Remove(w.source())); err != nil {
		return w, err
	}
	contents, err := unzip.Unpack(source, unpacked, unzip.Layout{FileName: fileName})
	if err != nil {
		return w, err
	}
	if contents.Single {
		w.file = fileName
	}
	top := unzip.Top(unpacked, "")
	for _, word := range argv {
		if strings.Contains(word, "/") && filepath.IsLocal(word) && exists(unpacked, word) && !exists(filepath.Join(unpacked, top), word) {
			top = "."
		}
	}
	return w, errors.Join(os.Rename(filepath.Join(unpacked, top), w.source()), os.RemoveAll(unpacked))
}
