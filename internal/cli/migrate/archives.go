package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/cli/connect"
	"github.com/tenon-faas/tenon/internal/store/blobs"
)

// archiveRef is one Package's reference to an archive, by a URL that has the form of Fission's storage.
type archiveRef struct {
	namespace *inventory
	pkg       *fissionv1.Package
	archive   *fissionv1.Archive
	// id is the id of the namespace's own copy in Tenon's storage.
	id string
	// bucket is the S3 bucket that the URL names, if it names one.
	bucket string
	// shared is set if another namespace names the archive too.
	shared bool
}

func (ref archiveRef) object() string { return "Package/" + ref.pkg.Name }

// unproven reports whether the archive may be another tenant's: several namespaces name it, and this reference has no
// checksum to show that its tenant knows the content.
func (ref archiveRef) unproven() bool { return ref.shared && ref.archive.Checksum.Sum == "" }

// maybeExternal reports whether the URL may lead to a server other than Fission's storage service.
func (ref archiveRef) maybeExternal() bool {
	a, _ := addressOf(ref.archive.URL)
	return ref.bucket != "" || !strings.HasPrefix(a.host+".", storagesvc+".")
}

const unprovenMessage = "Another namespace names the same archive, " +
	"and this one gives no checksum to show that it is its own."

// archiveRefs returns every reference to an archive of Fission's, grouped by the id that Fission gave the archive.
func (m *migration) archiveRefs() map[string][]archiveRef {
	all := map[string][]archiveRef{}
	m.eachURL(func(inv *inventory, pkg *fissionv1.Package, a *fissionv1.Archive) {
		if fissionID, bucket, ok := blobs.FissionID(a.URL); ok {
			id, _ := blobs.InheritedID(inv.Name, a.URL)
			all[fissionID] = append(all[fissionID],
				archiveRef{namespace: inv, pkg: pkg, archive: a, id: id, bucket: bucket})
		}
	})
	for _, refs := range all {
		shared := slices.ContainsFunc(refs, func(ref archiveRef) bool { return ref.namespace != refs[0].namespace })
		for i := range refs {
			refs[i].shared = shared
		}
	}
	return all
}

func (m *migration) eachURL(visit func(*inventory, *fissionv1.Package, *fissionv1.Archive)) {
	for _, inv := range m.inventories {
		for _, pkg := range inv.packages {
			for _, a := range []*fissionv1.Archive{&pkg.Spec.Source, &pkg.Spec.Deployment} {
				if a.URL != "" {
					visit(inv, pkg, a)
				}
			}
		}
	}
}

// uncopied returns the references whose archive Tenon's storage lacks, by Fission's id, and a client for that storage.
func (m *migration) uncopied(ctx context.Context) (all map[string][]archiveRef, to blobs.Remote, err error) {
	all = m.archiveRefs()
	if len(all) == 0 {
		return nil, to, nil
	}
	if to, err = m.cluster.Storage(ctx); err != nil {
		return all, to, err
	}
	left := map[string][]archiveRef{}
	for fissionID, refs := range all {
		for _, ref := range refs {
			if _, err := to.Sum(ctx, ref.id); errors.Is(err, blobs.ErrNotFound) {
				left[fissionID] = append(left[fissionID], ref)
			} else if err != nil {
				return all, to, fmt.Errorf("ask Tenon's storage: %w", err)
			}
		}
	}
	return left, to, nil
}

// splitByPresence splits the references to one archive by whether Fission's storage has what they name.
func splitByPresence(
	ctx context.Context, from blobs.Remote, fissionID string, refs []archiveRef,
) (there, absent []archiveRef, err error) {
	stat, err := from.Stat(ctx, fissionID)
	if err != nil && !errors.Is(err, blobs.ErrNotFound) {
		return nil, nil, fmt.Errorf("ask Fission's storage: %w", err)
	}
	for _, ref := range refs {
		if err == nil && (ref.bucket == "" || ref.bucket == stat.Bucket) {
			there = append(there, ref)
		} else {
			absent = append(absent, ref)
		}
	}
	return there, absent, nil
}

// checkArchives reports the archives that cannot be copied or fetched. It returns how many are left to copy.
func (m *migration) checkArchives(ctx context.Context) (count int) {
	m.eachURL(func(inv *inventory, pkg *fissionv1.Package, a *fissionv1.Archive) {
		if _, stored := blobs.IDIn(inv.Name, a.URL); !stored {
			m.checkDownload(inv, pkg, a)
		}
	})
	left, _, err := m.uncopied(ctx)
	if err != nil && !errors.Is(err, connect.ErrNotInstalled) {
		m.unseen = append(m.unseen, "which archives Tenon has already: "+err.Error())
	}
	if len(left) == 0 {
		return 0
	}
	from, err := m.fissionStorage(ctx)
	for _, fissionID := range slices.Sorted(maps.Keys(left)) {
		var there, absent []archiveRef
		if err == nil {
			there, absent, err = splitByPresence(ctx, from, fissionID, left[fissionID])
		}
		if err != nil {
			m.findings.add(fails, "archives", "",
				"Packages name archives that Tenon lacks, and Fission's storage cannot be read: "+err.Error(), "")
			return len(left)
		}
		for _, ref := range there {
			if ref.unproven() {
				ref.reportUnavailable(unprovenMessage, "Set its checksum.sum, or upload it again.")
			}
		}
		for _, ref := range absent {
			if ref.maybeExternal() {
				ref.namespace.findings.add(warning, "archives", ref.object(),
					"Its archive is not in Fission's storage, so Tenon will download it from its URL.", "")
				m.checkDownload(ref.namespace, ref.pkg, ref.archive)
			} else {
				ref.reportUnavailable("Its archive is no longer in Fission's storage.", "Upload it again.")
			}
		}
		if slices.ContainsFunc(there, func(ref archiveRef) bool { return !ref.unproven() }) {
			count++
		}
	}
	return count
}

func (ref archiveRef) reportUnavailable(message, fix string) {
	reportUnavailable(ref.namespace, ref.pkg, ref.archive, "archives", message, fix)
}

// reportUnavailable records that Tenon cannot get an archive. For the source of a Package that is already built this
// is only a warning, because the function runs without its source.
func reportUnavailable(inv *inventory, pkg *fissionv1.Package, a *fissionv1.Archive, check, message, fix string) {
	if a == &pkg.Spec.Source && pkg.Spec.Deployment.Digest() != "" {
		inv.findings.add(warning, check, "Package/"+pkg.Name, "It runs, but could not be built again. "+message, fix)
	} else {
		inv.markBroken(check, "Package/"+pkg.Name, message, fix)
	}
}

// checkDownload checks that the tenant's network rules allow Tenon to fetch an archive from its URL.
func (m *migration) checkDownload(inv *inventory, pkg *fissionv1.Package, a *fissionv1.Archive) {
	at, ok := addressOf(a.URL)
	if !ok {
		return
	}
	if why, fix := m.blocked(inv, at); why != "" {
		reportUnavailable(inv, pkg, a, "egress", fmt.Sprintf("Its archive is at %s, %s.", at, why), fix)
	}
}
