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
// The stuck one cannot be ended, and its timers still fire. So each server reaches the directory through a link of
// its own, which is then broken. The only files that NATS keeps open are each stream's newest block, and those are
// replaced by copies, so that the old server's descriptors lead nowhere.
type fence struct {
	// dir holds the streams, and links the links to it.
	dir, links string

	// These belong to the supervisor.
	generation int
	// stuck is set from cutOff until the files are safe from the old server.
	stuck bool

	mu sync.Mutex
	// clients are the connections to the present server.
	clients []net.Conn
}

func (f *fence) link() string { return filepath.Join(f.links, "streams-"+strconv.Itoa(f.generation)) }

// storeDir returns the path for the next server.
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

func (f *fence) cutOff() {
	f.stuck = true
	f.closeClients()
	_ = f.breakLink() // storeDir tries again
}

// breakLink leaves a plain file, below which nothing can be made.
func (f *fence) breakLink() error {
	if err := os.WriteFile(f.link()+".new", nil, 0o600); err != nil {
		return err
	}
	return os.Rename(f.link()+".new", f.link())
}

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
