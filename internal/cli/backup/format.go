// Package backup exports tenants to a file, and imports them from one.
//
// The file is a zip, written in one pass:
//
//	tenants/<name>.jsonl   the Namespace and then its objects, one on each line, in the order of import
//	archives/<id>          the stored code that they name
//	records.jsonl          their usage, audit entries and stored calls; see the package records
//	tenon-export.json      the manifest: the format's version, and the SHA-256 of all the rest
package backup

import (
	"archive/zip"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/version"
	"github.com/tenon-faas/tenon/internal/store/blobs"
)

const (
	// Version 1 lacks the records, and the tenants' UIDs, claims and consumers. Version 2 lacks
	// FunctionVersions and FunctionAliases.
	formatVersion = 3
	manifestName  = "tenon-export.json"
)

type object = unstructured.Unstructured

type manifest struct {
	Format    int       `json:"format"`
	Tenon     string    `json:"tenon"`
	CreatedAt time.Time `json:"createdAt"`
	// Tenants is sorted by age, the oldest first.
	Tenants []tenantEntry `json:"tenants"`
	// Records is nil if the export was made with --no-records, or from a Tenon that cannot export them.
	Records *recordsEntry `json:"records,omitempty"`
}

// tenantEntry describes one tenant in the manifest.
type tenantEntry struct {
	Name      string    `json:"name"`
	UID       types.UID `json:"uid,omitempty"`
	CreatedAt time.Time `json:"createdAt"`
	// Served is set if the namespace was a tenant at the time of the export, by its label or by being listed.
	Served bool `json:"served"`
	// Objects counts the tenant's objects and its Namespace. SHA256 is the digest of their lines, without line ends.
	Objects int    `json:"objects"`
	SHA256  string `json:"sha256"`
	// Archives holds each archive's SHA-256, by the archive's id.
	Archives map[string]string `json:"archives,omitempty"`
	// Claims holds since when each HTTPTrigger has claimed its route, by name.
	Claims map[string]time.Time `json:"claims,omitempty"`
	// Consumers holds the UID by which each MessageQueueTrigger's broker knows it, by name.
	Consumers map[string]types.UID `json:"consumers,omitempty"`
}

func tenantPath(name string) string { return "tenants/" + name + ".jsonl" }

func archivePath(id string) string { return "archives/" + id }

// writer writes an export. Its method add is safe for concurrent use; the others run before or after all calls of add.
type writer struct {
	// mu guards the fields below while calls of add run.
	mu       sync.Mutex
	zip      *zip.Writer
	manifest manifest
	archives map[string]bool
}

func newWriter(to io.Writer) *writer {
	return &writer{
		zip: zip.NewWriter(to), archives: map[string]bool{},
		manifest: manifest{
			Format: formatVersion, Tenon: version.Get().Version, CreatedAt: time.Now().UTC().Truncate(time.Second),
		},
	}
}

func (w *writer) create(path string, method uint16) (io.Writer, error) {
	header := &zip.FileHeader{Name: path, Method: method, Modified: w.manifest.CreatedAt}
	header.SetMode(0o600)
	return w.zip.CreateHeader(header)
}

// add writes a tenant's objects, and the archives in its entry, which open supplies.
func (w *writer) add(e tenantEntry, objects []*object, open func(id string) (io.ReadCloser, error)) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	to, err := w.create(tenantPath(e.Name), zip.Deflate)
	if err != nil {
		return err
	}
	hash := sha256.New()
	for _, obj := range objects {
		line, err := json.Marshal(obj.Object)
		if err != nil {
			return err
		}
		hash.Write(line)
		if _, err := to.Write(append(line, '\n')); err != nil {
			return err
		}
	}
	e.Objects = len(objects)
	e.SHA256 = hex.EncodeToString(hash.Sum(nil))
	for id, sum := range e.Archives {
		if err := w.addArchive(id, sum, open); err != nil {
			return fmt.Errorf("the archive %s: %w", id, err)
		}
	}
	w.manifest.Tenants = append(w.manifest.Tenants, e)
	return nil
}

func (w *writer) addArchive(id, want string, open func(id string) (io.ReadCloser, error)) error {
	if w.archives[id] {
		return nil
	}
	w.archives[id] = true
	content, err := open(id)
	if err != nil {
		return err
	}
	defer content.Close()
	to, err := w.create(archivePath(id), zip.Store) // most are zips
	if err != nil {
		return err
	}
	sum, err := blobs.Copy(to, content)
	if err == nil && sum != want {
		err = fmt.Errorf("storage has other bytes than were uploaded; upload it again, or delete it with: "+
			"fission archive delete --id %s", id)
	}
	return err
}

// close writes the manifest and finishes the zip. An import refuses a file that has no manifest.
func (w *writer) close() error {
	slices.SortFunc(w.manifest.Tenants, func(a, b tenantEntry) int {
		if order := a.CreatedAt.Compare(b.CreatedAt); order != 0 {
			return order
		}
		return strings.Compare(a.Name, b.Name)
	})
	to, err := w.create(manifestName, zip.Deflate)
	if err != nil {
		return err
	}
	encoder := json.NewEncoder(to)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(w.manifest); err != nil {
		return err
	}
	return w.zip.Close()
}
