package stream

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// fence lets a new NATS server take over the files of one that is stuck in the same process.
//
// The stuck server cannot be ended, and its timers still fire. So each server reaches the directory through a symbolic
// link of its own, which the fence breaks. The only files that NATS keeps open are each stream's newest block. The
// fence replaces those with copies, so that the old server's descriptors point to unlinked files.
type fence struct {
	// dir holds the streams. links is the directory for the symbolic links to dir.
	dir, links string

	// generation numbers the links. Once the server has started, only its supervisor uses generation and stuck.
	generation int
	// stuck is set from cutOff until the files are safe from the old server.
	stuck bool

	// mu guards clients.
	mu sync.Mutex
	// clients are the connections to the current server.
	clients []net.Conn
}

func (f *fence) link() string { return filepath.Join(f.links, "streams-"+strconv.Itoa(f.generation)) }

// storeDir returns the path through which the next server reaches the streams. It first completes a cutOff.
func (f *fence) storeDir() (string, error) {
	if f.stuck {
		if err := errors.Join(f.breakLink(), f.detachOpenBlocks()); err != nil {
			return "", err
		}
		f.stuck = false
		f.generation++
	}
	f.closeClients()
	err := os.Symlink(f.dir, f.link())
	if errors.Is(err, fs.ErrExist) {
		err = nil
	}
	return f.link(), err
}

func (f *fence) track(client net.Conn) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.clients = append(f.clients, client)
}

func (f *fence) closeClients() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, client := range f.clients {
		_ = client.Close()
	}
	f.clients = nil
}

// cutOff disconnects a stuck server from its clients, and from the directory.
func (f *fence) cutOff() {
	f.stuck = true
	f.closeClients()
	_ = f.breakLink() // storeDir tries again
}

// breakLink replaces the current link with a plain file, so that the old server cannot make the path again.
func (f *fence) breakLink() error {
	if err := os.WriteFile(f.link()+".new", nil, 0o600); err != nil {
		return err
	}
	return os.Rename(f.link()+".new", f.link())
}

// detachOpenBlocks replaces the newest block of each stream with a copy.
func (f *fence) detachOpenBlocks() error {
	blocks, err := fs.Glob(os.DirFS(f.dir), "jetstream/*/streams/*/msgs/*.blk")
	if err != nil {
		return err
	}
	slices.SortFunc(blocks, func(a, b string) int { return cmp.Compare(blockNumber(b), blockNumber(a)) })
	detached := map[string]bool{}
	for _, block := range blocks {
		if folder := filepath.Dir(block); !detached[folder] {
			detached[folder] = true
			if err := replaceByCopy(filepath.Join(f.dir, block), filepath.Join(f.dir, "block.new")); err != nil {
				return err
			}
		}
	}
	return nil
}

func blockNumber(path string) int {
	number, _ := strconv.Atoi(strings.TrimSuffix(filepath.Base(path), ".blk"))
	return number
}

func replaceByCopy(path, temporary string) error {
	from, err := os.Open(path)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	if err := errors.Join(err, to.Sync(), to.Close()); err != nil {
		return errors.Join(err, os.Remove(temporary))
	}
	if err := os.Rename(temporary, path); err != nil {
		return err
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
