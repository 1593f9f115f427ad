package main

import (
	"bytes"
	"debug/elf"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// artifact is a v1.Image or a v1.ImageIndex.
type artifact interface {
	mutate.Appendable
	RawManifest() ([]byte, error)
}

// assemble returns the image of one platform, or an index of several.
func assemble(binaries string, platforms []string) (artifact, error) {
	var index v1.ImageIndex = empty.Index
	for _, platform := range platforms {
		image, err := platformImage(binaries, platform)
		if err != nil || len(platforms) == 1 {
			return image, err
		}
		config, err := image.ConfigFile()
		if err != nil {
			return nil, err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add: image, Descriptor: v1.Descriptor{Platform: config.Platform()},
		})
	}
	return index, nil
}

func platformImage(binaries, platform string) (v1.Image, error) {
	machine, ok := map[string]elf.Machine{"linux/amd64": elf.EM_X86_64, "linux/arm64": elf.EM_AARCH64}[platform]
	if !ok {
		return nil, fmt.Errorf("the platform %q is not supported; use linux/amd64 or linux/arm64", platform)
	}
	// Each program gets its own layer, so that a node pulls again only what has changed.
	layers := [][]file{systemFiles()}
	for _, program := range []string{"tenon-agent", "tenon"} {
		content, err := readStaticBinary(filepath.Join(binaries, platform, program), machine)
		if err != nil {
			return nil, err
		}
		layers = append(layers, []file{{program, 0o755, content}})
	}

	image := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err := mutate.ConfigFile(image, &v1.ConfigFile{
		OS:           "linux",
		Architecture: strings.TrimPrefix(platform, "linux/"),
		RootFS:       v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{"/tenon"},
			// The user is numeric, because the kubelet cannot check runAsNonRoot against a name.
			User: "65532:65532",
			Labels: map[string]string{
				"org.opencontainers.image.source":   "https://github.com/tenon-faas/tenon",
				"org.opencontainers.image.licenses": "Apache-2.0",
			},
		},
	})
	if err != nil {
		return nil, err
	}
	for _, files := range layers {
		layer, err := newLayer(files)
		if err != nil {
			return nil, err
		}
		if image, err = mutate.AppendLayers(image, layer); err != nil {
			return nil, err
		}
	}
	return image, nil
}

// readStaticBinary refuses a program that would only fail later, on a node,
// with "exec format error" or "no such file or directory".
func readStaticBinary(path string, machine elf.Machine) ([]byte, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("%w; `make image` builds the binaries first", err)
	}
	binary, err := elf.NewFile(bytes.NewReader(content))
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s is not a Linux program; build it with GOOS=linux: %w", path, err)
	case binary.Machine != machine:
		return nil, fmt.Errorf("%s is for %s, not %s; build it with the platform's GOARCH",
			path, binary.Machine, machine)
	case slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }):
		return nil, fmt.Errorf("%s needs a C library, and the image has none; build it with CGO_ENABLED=0", path)
	}
	return content, nil
}

func systemFiles() []file {
	return []file{
		{"etc/", 0o755, nil},
		{"etc/group", 0o644, []byte("root:x:0:\ntenon:x:65532:\n")},
		{"etc/passwd", 0o644, []byte("root:x:0:0::/:/sbin/nologin\ntenon:x:65532:65532::/tmp:/sbin/nologin\n")},
		{"etc/ssl/", 0o755, nil},
		{"etc/ssl/certs/", 0o755, nil},
		{"etc/ssl/certs/ca-certificates.crt", 0o644, rootCertificates()},
		{"tmp/", 0o1777, nil},
	}
}

// rootCertificates returns Mozilla's roots as go.mod pins them. The build
// machine's own would differ between machines, and may hold private CAs.
func rootCertificates() []byte {
	var certificates []byte
	for root := range bundle.Roots() {
		// A PEM file cannot say that a root is trusted only in part.
		if root.Constraint == nil {
			certificates = append(certificates,
				pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return certificates
}
