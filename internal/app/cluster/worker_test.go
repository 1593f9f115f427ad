package cluster

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

func TestInstallWorkerReplacesAnEarlierCopyWithOneThatAnyUserCanRun(t *testing.T) {
	dir := t.TempDir()
	installed := filepath.Join(dir, "tenon")
	testenv.Must(t, os.WriteFile(installed, []byte("half"), 0o400))
	testenv.Must(t, InstallWorker(dir))

	path, err := os.Executable()
	testenv.Must(t, err)
	self, err := os.Stat(path)
	testenv.Must(t, err)
	copied, err := os.Stat(installed)
	testenv.Must(t, err)
	files, err := os.ReadDir(dir)
	testenv.Must(t, err)
	testenv.Equal(t, "the size", copied.Size(), self.Size())
	testenv.Equal(t, "the mode", copied.Mode(), 0o755)
	testenv.Equal(t, "the files", len(files), 1)
}
