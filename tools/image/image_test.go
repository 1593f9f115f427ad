package main

import (
	"archive/tar"
	"bytes"
	"crypto/x509"
	"debug/elf"
	"encoding/binary"
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

const (
	testName      = "registry.test/tenon:1.2.3"
	bothPlatforms = "linux/amd64,linux/arm64"
)

func TestArchiveOfOnePlatform(t *testing.T) {
	binaries := standIns(t)
	path := build(t, binaries, "linux/arm64")

	tag, err := name.NewTag(testName)
	must(t, err)
	image, err := tarball.ImageFromPath(path, &tag)
	must(t, err)
	checkImage(t, image, binaries, "linux/arm64")
}

func TestArchiveOfTwoPlatforms(t *testing.T) {
	binaries := standIns(t)
	archive, err := os.Open(build(t, binaries, bothPlatforms))
	must(t, err)
	defer archive.Close()
	dir := t.TempDir()
	for path, f := range unpack(t, archive) {
		write(t, filepath.Join(dir, path), f.content)
	}

	top, err := layout.ImageIndexFromPath(dir)
	must(t, err)
	manifest, err := top.IndexManifest()
	must(t, err)
	if got := manifest.Manifests[0].Annotations["io.containerd.image.name"]; got != testName {
		t.Errorf("containerd would import the image as %q, want %q", got, testName)
	}
	index, err := top.ImageIndex(manifest.Manifests[0].Digest)
	must(t, err)
	checkIndex(t, index, binaries)
}

func TestPush(t *testing.T) {
	// The push must not read the developer's own logins.
	logins := t.TempDir()
	write(t, filepath.Join(logins, "config.json"), []byte("{}"))
	t.Setenv("DOCKER_CONFIG", logins)
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	tag, err := name.NewTag(server.Listener.Addr().String() + "/tenon:1.2.3")
	must(t, err)
	binaries := standIns(t)
	push := func(t *testing.T, platforms string) *remote.Descriptor {
		var out strings.Builder
		must(t, run(t.Context(), []string{"-push", "-name", tag.String(), "-binaries", binaries, "-platforms", platforms}, &out))
		pushed, err := remote.Get(tag)
		must(t, err)
		if want := tag.String() + "@" + pushed.Digest.String(); !strings.Contains(out.String(), want) {
			t.Errorf("printed %q, want %q in it", &out, want)
		}
		return pushed
	}

	t.Run("one platform", func(t *testing.T) {
		image, err := push(t, "linux/amd64").Image()
		must(t, err)
		checkImage(t, image, binaries, "linux/amd64")
	})
	t.Run("two platforms", func(t *testing.T) {
		index, err := push(t, bothPlatforms).ImageIndex()
		must(t, err)
		checkIndex(t, index, binaries)
	})
}

func TestSameBinariesGiveSameArchive(t *testing.T) {
	first, second := standIns(t), standIns(t)
	other := filepath.Join(second, "linux/amd64/tenon")
	must(t, os.Chtimes(other, time.Time{}, time.Now().Add(-time.Hour)))
	must(t, os.Chmod(other, 0o700))
	for _, platforms := range []string{"linux/amd64", bothPlatforms} {
		if !bytes.Equal(read(t, build(t, first, platforms)), read(t, build(t, second, platforms))) {
			t.Errorf("two archives for %s differ", platforms)
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, tt := range []struct {
		name  string
		tenon []byte
		args  []string
		want  string
	}{
		{name: "another architecture", tenon: program(t, elf.EM_AARCH64, elf.PT_LOAD), want: "GOARCH"},
		{name: "dynamically linked", tenon: program(t, elf.EM_X86_64, elf.PT_INTERP), want: "CGO_ENABLED=0"},
		{name: "another system", tenon: []byte("not in the format of Linux"), want: "GOOS=linux"},
		{name: "not built", args: []string{"-binaries", t.TempDir()}, want: "make image"},
		{name: "unknown platform", args: []string{"-platforms", "linux/amd64,darwin/arm64"}, want: `"darwin/arm64" is not supported`},
		{name: "no tag", args: []string{"-name", "registry.test/tenon"}, want: "registry/repository:tag"},
		{name: "no destination", args: []string{"-output", ""}, want: "one of -output and -push"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			binaries := standIns(t)
			if tt.tenon != nil {
				write(t, filepath.Join(binaries, "linux/amd64/tenon"), tt.tenon)
			}
			args := append([]string{
				"-name", testName, "-binaries", binaries, "-output", filepath.Join(t.TempDir(), "image.tar"),
			}, tt.args...)
			if err := run(t.Context(), args, io.Discard); err == nil || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("error = %v, want %q in it", err, tt.want)
			}
		})
	}
}

func checkIndex(t *testing.T, index v1.ImageIndex, binaries string) {
	t.Helper()
	must(t, validate.Index(index))
	manifest, err := index.IndexManifest()
	must(t, err)
	var platforms []string
	for _, entry := range manifest.Manifests {
		image, err := index.Image(entry.Digest)
		must(t, err)
		checkImage(t, image, binaries, entry.Platform.String())
		platforms = append(platforms, entry.Platform.String())
	}
	if got := strings.Join(platforms, ","); got != bothPlatforms {
		t.Errorf("the index has %s, want %s", got, bothPlatforms)
	}
}

func checkImage(t *testing.T, image v1.Image, binaries, platform string) {
	t.Helper()
	must(t, validate.Image(image))
	config, err := image.ConfigFile()
	must(t, err)
	if got := config.Platform().String(); got != platform {
		t.Errorf("platform = %s, want %s", got, platform)
	}
	if got := config.Config; got.User != "65532:65532" || !slices.Equal(got.Entrypoint, []string{"/tenon"}) {
		t.Errorf("the image runs %q as %q, want /tenon as 65532:65532", got.Entrypoint, got.User)
	}

	root := mutate.Extract(image)
	defer root.Close()
	files := unpack(t, root)
	for _, program := range []string{"tenon", "tenon-agent"} {
		if f := files[program]; f.mode != 0o755 || !bytes.Equal(f.content, read(t, filepath.Join(binaries, platform, program))) {
			t.Errorf("/%s (mode %o) is not the executable for %s", program, f.mode, platform)
		}
	}
	if mode := files["tmp"].mode; mode != 0o1777 {
		t.Errorf("/tmp has the mode %o, want 1777", mode)
	}
	if passwd := string(files["etc/passwd"].content); !strings.Contains(passwd, ":65532:65532:") {
		t.Errorf("/etc/passwd lacks the image's user:\n%s", passwd)
	}
	if !x509.NewCertPool().AppendCertsFromPEM(files["etc/ssl/certs/ca-certificates.crt"].content) {
		t.Error("the image has no CA certificates")
	}
}

// standIns returns a directory of binaries that are only headers, each different.
func standIns(t *testing.T) string {
	dir := t.TempDir()
	for platform, machine := range map[string]elf.Machine{"linux/amd64": elf.EM_X86_64, "linux/arm64": elf.EM_AARCH64} {
		for _, name := range []string{"tenon", "tenon-agent"} {
			write(t, filepath.Join(dir, platform, name), append(program(t, machine, elf.PT_LOAD), name...))
		}
	}
	return dir
}

// program returns an ELF file with one empty segment.
func program(t *testing.T, machine elf.Machine, segment elf.ProgType) []byte {
	header := elf.Header64{Machine: uint16(machine), Version: 1, Phoff: 64, Phentsize: 56, Phnum: 1}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01") // 64 bits, little-endian, version 1
	content, err := binary.Append(nil, binary.LittleEndian, struct {
		elf.Header64
		elf.Prog64
	}{header, elf.Prog64{Type: uint32(segment)}})
	must(t, err)
	return content
}

func build(t *testing.T, binaries, platforms string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "image.tar")
	must(t, run(t.Context(), []string{"-name", testName, "-binaries", binaries, "-platforms", platforms, "-output", path}, io.Discard))
	return path
}

func unpack(t *testing.T, archive io.Reader) map[string]file {
	t.Helper()
	files := map[string]file{}
	for r := tar.NewReader(archive); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		must(t, err)
		if header.ModTime.Unix() != 0 {
			t.Errorf("%s has the time %s, so the next build will differ", header.Name, header.ModTime)
		}
		content, err := io.ReadAll(r)
		must(t, err)
		files[filepath.Clean(header.Name)] = file{header.Name, header.Mode, content}
	}
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return content
}

func write(t *testing.T, path string, content []byte) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, content, 0o644))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
