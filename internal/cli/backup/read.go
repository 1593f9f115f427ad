package backup

import (
	"archive/zip"
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tenon-faas/tenon/internal/console/records"
	"github.com/tenon-faas/tenon/internal/store/blobs"
)

// The limits of a file. A manifest takes about 250 bytes for a tenant and 110 for an archive.
const (
	maxManifest = 256 << 20
	// maxLine fits a ConfigMap of 1 MiB in which JSON escapes every byte.
	maxLine    = 8 << 20
	maxObjects = 1_000_000
)

var errChanged = errors.New("it does not match its checksum")

// exportFile is an export whose structure and checksums have all been verified.
type exportFile struct {
	manifest
	// entries holds the zip's files, by their path below the manifest's folder.
	entries map[string]*zip.File
}

// readFile reads and verifies a whole export. An export that was unpacked and zipped again, inside a folder or with
// other line ends, still passes.
func readFile(from io.ReaderAt, size int64) (*exportFile, error) {
	zipped, err := zip.NewReader(from, size)
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // nothing is unpacked
		return nil, notAZip(from)
	}
	f := &exportFile{entries: map[string]*zip.File{}}
	if err := f.index(zipped.File); err != nil {
		return nil, err
	}
	if err := f.readManifest(); err != nil {
		return nil, err
	}
	tenants := map[string]bool{}
	archives := map[string]string{}
	for _, e := range f.Tenants {
		if tenants[e.Name] || !canBeTenant(e.Name) {
			return nil, damaged(manifestName, fmt.Errorf("it lists %.80q twice, or that cannot be a tenant", e.Name))
		}
		tenants[e.Name] = true
		if err := f.checkObjects(e); err != nil {
			return nil, damaged(tenantPath(e.Name), err)
		}
		for id, sum := range e.Archives {
			if err := f.checkArchive(e.Name, id, sum, archives); err != nil {
				return nil, damaged(archivePath(id), err)
			}
		}
	}
	if err := f.eachRecord(func(records.Line, []byte) error { return nil }); err != nil {
		return nil, damaged(recordsName, err)
	}
	return f, f.checkListed(tenants, archives)
}

// checkListed refuses a tenant or an archive that the manifest leaves out, because an import would silently skip it.
func (f *exportFile) checkListed(tenants map[string]bool, archives map[string]string) error {
	for name := range f.entries {
		base := strings.TrimSuffix(path.Base(name), ".jsonl")
		unlistedTenant := name == tenantPath(base) && canBeTenant(base) && !tenants[base]
		unlistedArchive := name == archivePath(base) && blobs.ValidID(base) && archives[base] == ""
		if unlistedTenant || unlistedArchive {
			return damaged(manifestName, fmt.Errorf("it does not list %s", name))
		}
	}
	return nil
}

func canBeTenant(name string) bool {
	return len(validation.IsDNS1123Label(name)) == 0 && !strings.HasPrefix(name, "kube-")
}

func damaged(part string, err error) error {
	return fmt.Errorf("the export is damaged or was edited, in %.120s: %w; use another copy", part, err)
}

// notAZip guesses from a file's first bytes what went wrong with it.
func notAZip(from io.ReaderAt) error {
	head := make([]byte, 4)
	n, _ := from.ReadAt(head, 0)
	head = head[:n]
	switch {
	case n == 0:
		return errors.New("the file is empty; the export that wrote it has failed")
	case bytes.HasPrefix(head, []byte("PK")):
		return errors.New("the export is cut short, or was copied as text; use another copy")
	case bytes.HasPrefix(head, []byte("\xff\xfeP")):
		return errors.New("the export was saved as text, as PowerShell's > does; export again, " +
			"and name the file in the command")
	}
	return errors.New("this is no export, which is a zip; if it is compressed or encrypted, undo that first")
}

func (f *exportFile) index(all []*zip.File) error {
	name := func(z *zip.File) string { return path.Clean(strings.ReplaceAll(z.Name, `\`, "/")) }
	manifests := slices.DeleteFunc(slices.Clone(all), func(z *zip.File) bool {
		return path.Base(name(z)) != manifestName
	})
	if len(manifests) != 1 {
		return fmt.Errorf("this zip is no export: it holds %d files %s, and an export has one",
			len(manifests), manifestName)
	}
	folder := strings.TrimSuffix(name(manifests[0]), manifestName)
	for _, z := range all {
		if below, ok := strings.CutPrefix(name(z), folder); ok {
			f.entries[below] = z
		}
	}
	return nil
}

func (f *exportFile) open(path string) (io.ReadCloser, error) {
	z := f.entries[path]
	if z == nil {
		return nil, errors.New("it is missing")
	}
	if z.Flags&1 != 0 {
		return nil, errors.New("it has a password")
	}
	return z.Open()
}

// asUTF8 drops a byte order mark and decodes UTF-16, either of which an editor on Windows may have introduced.
func asUTF8(text io.Reader) io.Reader {
	return transform.NewReader(text, unicode.BOMOverride(transform.Nop))
}

func (f *exportFile) readManifest() error {
	text, err := f.open(manifestName)
	if err != nil {
		return damaged(manifestName, err)
	}
	defer text.Close()
	if f.entries[manifestName].UncompressedSize64 > maxManifest {
		return damaged(manifestName, fmt.Errorf("it is over the limit of %d MiB", maxManifest>>20))
	}
	data, err := io.ReadAll(asUTF8(text))
	if err != nil {
		return damaged(manifestName, err)
	}
	// Check the version before the error, because a newer format may give the other fields other types.
	err = json.Unmarshal(data, &f.manifest)
	if f.Format > formatVersion {
		return fmt.Errorf("the export has format version %d and this Tenon reads up to version %d; "+
			"use the release that wrote it, or a newer one", f.Format, formatVersion)
	}
	if err == nil && f.Format < 1 {
		err = errors.New("it has no format version")
	}
	if err != nil {
		return damaged(manifestName, err)
	}
	return nil
}

// eachObject calls visit for a tenant's Namespace, and then for each of its objects. It verifies their checksum last.
func (f *exportFile) eachObject(e tenantEntry, visit func(*object) error) error {
	text, err := f.open(tenantPath(e.Name))
	if err != nil {
		return err
	}
	defer text.Close()
	hash := sha256.New()
	count := 0
	lines := bufio.NewScanner(asUTF8(text))
	lines.Buffer(nil, maxLine)
	for number := 1; lines.Scan(); number++ {
		if number > maxObjects {
			return fmt.Errorf("it has over %d lines", maxObjects)
		}
		line := bytes.TrimSpace(lines.Bytes())
		if len(line) == 0 {
			continue
		}
		hash.Write(line)
		obj := &object{}
		if obj.UnmarshalJSON(line) != nil { // its error would quote the line, which may hold a secret
			return fmt.Errorf("line %d is no object", number)
		}
		if err := visit(obj); err != nil {
			return err
		}
		count++
	}
	if err := lines.Err(); err != nil {
		return err
	}
	if count == 0 || count != e.Objects || hex.EncodeToString(hash.Sum(nil)) != e.SHA256 {
		return errChanged
	}
	return nil
}

// checkObjects makes sure that a tenant's part of the file holds only exportable kinds, in that tenant's namespace.
func (f *exportFile) checkObjects(e tenantEntry) error {
	seen := map[string]bool{}
	return f.eachObject(e, func(obj *object) error {
		switch name := obj.GetName(); {
		case len(seen) == 0:
			if obj.GroupVersionKind() != namespaceKind() || name != e.Name {
				return errors.New("it does not start with its Namespace")
			}
		case !slices.Contains(kinds(), obj.GroupVersionKind()), !exportable(obj):
			return fmt.Errorf("%.120q is nothing that an export holds", objectKey(obj))
		case obj.GetNamespace() != e.Name:
			return fmt.Errorf("%.120q is of another namespace", objectKey(obj))
		case name == "" || len(content.IsPathSegmentName(name)) > 0 || seen[objectKey(obj)]:
			return fmt.Errorf("%.120q has no name of its own", objectKey(obj))
		}
		seen[objectKey(obj)] = true
		return nil
	})
}

// checkArchive verifies an archive's SHA-256. known caches the sums by id, so that a shared archive is read once.
func (f *exportFile) checkArchive(tenant, id, want string, known map[string]string) error {
	if !blobs.ValidIn(tenant, id) {
		return fmt.Errorf("that is no id of an archive of %s", tenant)
	}
	if known[id] == "" {
		data, err := f.open(archivePath(id))
		if err != nil {
			return err
		}
		defer data.Close()
		if known[id], err = blobs.Copy(io.Discard, data); err != nil {
			return err
		}
	}
	if known[id] != want {
		return errChanged
	}
	return nil
}

// pick returns the named tenants, or all tenants if names is empty.
func (f *exportFile) pick(names []string) ([]tenantEntry, error) {
	for _, name := range names {
		if !slices.ContainsFunc(f.Tenants, func(e tenantEntry) bool { return e.Name == name }) {
			return nil, fmt.Errorf("the export has no tenant %q; --check lists those that it has", name)
		}
	}
	unwanted := func(e tenantEntry) bool { return len(names) > 0 && !slices.Contains(names, e.Name) }
	return slices.DeleteFunc(slices.Clone(f.Tenants), unwanted), nil
}
