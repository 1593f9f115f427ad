// Package datadir owns the directory that holds all the state of `tenon serve` or `tenon storage`.
//
// One process uses it at a time. Its format version is in the file VERSION.
package datadir

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"github.com/tenon-faas/tenon/internal/base/shell"
)

const (
	formatVersion = "1"
	// maxSocketDir is short enough that a name fits after it, within the 104 bytes of a socket's path.
	maxSocketDir = 80
	socketPrefix = "tenon-sockets-"
)

// Dir is an open, locked data directory.
type Dir struct {
	// Sockets is a private directory whose path is short enough for Unix sockets.
	Sockets string

	root string
	lock *flock.Flock
}

// Open creates or opens the directory at path, and clears what a crash left in it.
func Open(path string) (*Dir, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("create the data directory: %w; choose another with --data-dir", err)
	}
	root, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	root, err = filepath.EvalSymlinks(root)
	if err != nil {
		return nil, err
	}
	d := &Dir{root: root, lock: flock.New(filepath.Join(root, "lock"))}
	locked, err := d.lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("lock the data directory: %w; choose another with --data-dir", err)
	}
	if !locked {
		return nil, fmt.Errorf("another tenon serve is using %s; stop it, or choose another --data-dir", root)
	}
	if err := d.prepare(); err != nil {
		return nil, errors.Join(err, d.lock.Unlock())
	}
	return d, nil
}

func (d *Dir) prepare() error {
	if err := d.checkVersion(); err != nil {
		return err
	}
	if err := d.clear(); err != nil {
		return err
	}
	if err := os.Mkdir(d.Scratch(), 0o700); err != nil {
		return err
	}
	d.Sockets = d.Scratch("sockets")
	if len(d.Sockets) <= maxSocketDir && !strings.ContainsAny(d.Sockets, " %#?") { // etcd takes the path as a URL
		return os.Mkdir(d.Sockets, 0o700)
	}
	short, err := os.MkdirTemp("/tmp", socketPrefix)
	if err != nil {
		return err
	}
	d.Sockets = short
	return os.Symlink(short, d.Scratch("sockets")) // so that the next start finds it after a crash
}

func (d *Dir) checkVersion() error {
	data, err := os.ReadFile(d.Path("VERSION"))
	if errors.Is(err, fs.ErrNotExist) {
		return d.adopt()
	}
	if err != nil {
		return err
	}
	if got := strings.TrimSpace(string(data)); got != formatVersion {
		return fmt.Errorf("%s has format version %q and this Tenon reads version %s; "+
			"use the release that wrote it, or a newer one", d.root, got, formatVersion)
	}
	return nil
}

// adopt writes the format version into a new directory, unless that holds files of someone's own that Tenon would
// replace.
func (d *Dir) adopt() error {
	for _, name := range []string{"env", "kubeconfig", "scratch"} {
		if _, err := os.Lstat(d.Path(name)); err == nil {
			return fmt.Errorf("%s is no Tenon data directory, and Tenon would replace its %q; "+
				"choose an empty --data-dir", d.root, name)
		}
	}
	return d.WriteFile("VERSION", []byte(formatVersion+"\n"))
}

// clear removes all that is valid only while a server runs.
func (d *Dir) clear() error {
	short, err := os.Readlink(d.Scratch("sockets"))
	if err == nil && strings.HasPrefix(filepath.Base(short), socketPrefix) {
		if err := os.RemoveAll(short); err != nil {
			return err
		}
	}
	return errors.Join(os.RemoveAll(d.Path("env")), os.RemoveAll(d.Scratch()))
}

// Close clears the scratch space and unlocks the directory.
func (d *Dir) Close() error {
	return errors.Join(d.clear(), d.lock.Unlock())
}

// Path returns the absolute path of a file in the directory.
func (d *Dir) Path(elem ...string) string {
	return filepath.Join(d.root, filepath.Join(elem...))
}

// Scratch returns a path that is emptied at every start and stop.
func (d *Dir) Scratch(elem ...string) string {
	return d.Path("scratch", filepath.Join(elem...))
}

// WriteFile replaces a file atomically and durably, with mode 0600.
func (d *Dir) WriteFile(name string, data []byte) error {
	f, err := os.OpenFile(d.Path(name+".new"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err := errors.Join(err, f.Chmod(0o600), f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), d.Path(name))
}

// ReadOrCreate returns the content of a file. If the file is missing, it is first written with what create returns.
func (d *Dir) ReadOrCreate(name string, create func() ([]byte, error)) ([]byte, error) {
	data, err := os.ReadFile(d.Path(name))
	if !errors.Is(err, fs.ErrNotExist) {
		return data, err
	}
	if data, err = create(); err != nil {
		return nil, err
	}
	return data, d.WriteFile(name, data)
}

// Secret returns the text in a file, which on a first start is the prefix and a random part.
func (d *Dir) Secret(name, prefix string) (string, error) {
	data, err := d.ReadOrCreate(name, func() ([]byte, error) { return []byte(prefix + rand.Text() + "\n"), nil })
	secret := strings.TrimSpace(string(data))
	if err == nil && secret == "" {
		err = fmt.Errorf("%s is empty; delete it to have a new one made", d.Path(name))
	}
	return secret, err
}

// Variable is one line of the env file.
type Variable struct{ Name, Value string }

// WriteEnv writes the file that users source to reach the server.
func (d *Dir) WriteEnv(vars []Variable) error {
	var out []byte
	for _, v := range vars {
		out = fmt.Appendf(out, "export %s=%s\n", v.Name, shell.Quote(v.Value))
	}
	return d.WriteFile("env", out)
}
