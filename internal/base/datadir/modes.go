package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// MakePrivate takes away the group's and others' rights to the entries that hold credentials or tenants' data.
// A copy that was made without modes, as by unzip or a shared folder, has them open to every user.
// What is inside a folder is closed with the folder.
func (d *Dir) MakePrivate(names ...string) error {
	for _, name := range names {
		info, err := os.Stat(d.Path(name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			err = os.Chmod(d.Path(name), info.Mode()&^0o077)
		}
		if err != nil {
			return fmt.Errorf("keep other users out of %s: %w; run Tenon as its owner", d.Path(name), err)
		}
	}
	return nil
}
