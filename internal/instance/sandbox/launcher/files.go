package launcher

import (
	"os"
	"strings"
)

// WriteFiles writes read-only files below root. files maps clean, absolute paths to contents.
func WriteFiles(root string, files map[string][]byte) error {
	for name, content := range files {
		if err := os.MkdirAll(root+dirOf(name), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(root+name, content, 0o444); err != nil {
			return err
		}
	}
	return nil
}

// dirOf takes a clean, absolute path.
func dirOf(name string) string { return name[:strings.LastIndexByte(name, '/')] }
