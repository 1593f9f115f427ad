package main

import (
	"context"
	"fmt"
	"io/fs"
	"os"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func pushImage(ctx context.Context, tag name.Tag, image artifact) error {
	err := remote.Push(tag, image, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain))
	if err != nil {
		return fmt.Errorf("pushing %s: %w; check that IMAGE names your registry, and that you are logged in to it",
			tag, err)
	}
	return nil
}

// writeArchive writes an image as `docker save` does, which every tool loads.
// That format holds no index, so an index goes in an OCI archive.
func writeArchive(path string, tag name.Tag, image artifact) error {
	if single, ok := image.(v1.Image); ok {
		return tarball.WriteToFile(path, tag, single)
	}
	dir, err := os.MkdirTemp("", "tenon-image")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	named := mutate.AppendManifests(empty.Index, mutate.IndexAddendum{
		Add: image,
		Descriptor: v1.Descriptor{Annotations: map[string]string{
			"io.containerd.image.name":          tag.String(),
			"org.opencontainers.image.ref.name": tag.TagStr(),
		}},
	})
	if _, err := layout.Write(dir, named); err != nil {
		return err
	}
	files, err := readFiles(os.DirFS(dir))
	if err != nil {
		return err
	}
	archive, err := pack(files)
	if err != nil {
		return err
	}
	return os.WriteFile(path, archive, 0o644)
}

func readFiles(dir fs.FS) ([]file, error) {
	var files []file
	err := fs.WalkDir(dir, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(dir, path)
		files = append(files, file{path, 0o644, content})
		return err
	})
	return files, err
}
