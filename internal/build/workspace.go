package build

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/tenon-faas/tenon/internal/archive"
	"github.com/tenon-faas/tenon/internal/build/task"
)

// workspace is a task's directory with the source in it.
type workspace struct {
	dir string
	// file names the source, if that is one file and no zip.
	file string
}

func (w workspace) source() string { return filepath.Join(w.dir, task.Source) }

// unpack makes a workspace. A folder that holds all of a zip is left out. The caller removes w.dir.
func unpack(scratch string, source *io.SectionReader, fileName string) (w workspace, err error) {
	if w.dir, err = task.NewDir(scratch); err != nil {
		return w, err
	}
	unpacked := filepath.Join(w.dir, "unpacked")
	if err := errors.Join(os.Mkdir(unpacked, 0o755), os.Remove(w.source())); err != nil {
		return w, err
	}
	contents, err := archive.Unpack(source, unpacked, archive.Layout{FileName: fileName})
	if err != nil {
		return w, err
	}
	if contents.Single {
		w.file = fileName
	}
	return w, errors.Join(os.Rename(filepath.Join(unpacked, archive.Top(unpacked, "")), w.source()), os.RemoveAll(unpacked))
}
