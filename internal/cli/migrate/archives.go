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

// use is one Package's naming of an archive by a URL of Fission's form.
type use struct {
	space   *space
	pkg     *fissionv1.Package
	archive *fissionv1.Archive
	// id is that of the namespace's copy.
	id, bucket string
	// shared is set if another namespace names the archive too.
	shared bool
}

func (u use) object() string { return "Package/" + u.pkg.Name }

// unproven is set where a URL alone would claim what may be another tenant's.
func (u use) unproven() bool { return u.shared && u.archive.Checksum.Sum == "" }

// elsewhere is set if the URL may well lead to another place than Fission's storage.
func (u use) elsewhere() bool {
	a, _ := addressOf(u.archive.URL)
	return u.bucket != "" || !strings.HasPrefix(a.host+".", storagesvc+".")
}

const unprovenMessage = "Another namespace names the same archive, and this one gives no checksum to show that it is its own."

// uses returns them by Fission's id.
func (m *migration) uses() map[string][]use {
	all := map[string][]use{}
	m.eachURL(func(s *space, pkg *fissionv1.Package, a *fissionv1.Archive) {
		if fissionID, bucket, ok := blobs.FissionID(a.URL); ok {
			id, _ := blobs.InheritedID(s.Name, a.URL)
			all[fissionID] = append(all[fissionID], use{space: s, pkg: pkg, archive: a, id: id, bucket: bucket})
		}
	})
	for _, uses := range all {
		shared := slices.ContainsFunc(uses, func(u use) bool { return u.space != uses[0].space })
		for i := range uses {
			uses[i].shared = shared
		}
	}
	return all
}

func (m *migration) eachURL(visit func(*space, *fissionv1.Package, *fissionv1.Archive)) {
	for _, s := range m.spaces {
		for _, pkg := range s.packages {
			for _, a := range []*fissionv1.Archive{&pkg.Spec.Source, &pkg.Spec.Deployment} {
				if a.URL != "" {
					visit(s, pkg, a)
				}
			}
		}
	}
}

// uncopied returns the uses whose archive Tenon's storage lacks.
func (m *migration) uncopied(ctx context.Context) (all map[string][]use, to blobs.Remote, err error) {
	if all = m.uses(); len(all) == 0 {
		return nil, to, nil
	}
	if to, err = m.cluster.Storage(ctx); err != nil {
		return all, to, err
	}
	left := map[string][]use{}
	for fissionID, uses := range all {
		for _, u := range uses {
			if _, err := to.Sum(ctx, u.id); errors.Is(err, blobs.ErrNotFound) {
				left[fissionID] = append(left[fissionID], u)
			} else if err != nil {
				return all, to, fmt.Errorf("ask Tenon's storage: %w", err)
			}
		}
	}
	return left, to, nil
}

// held sorts the uses of one archive by whether Fission's storage has what they name.
func held(ctx context.Context, from blobs.Remote, fissionID string, uses []use) (there, absent []use, err error) {
	stat, err := from.Stat(ctx, fissionID)
	if err != nil && !errors.Is(err, blobs.ErrNotFound) {
		return nil, nil, fmt.Errorf("ask Fission's storage: %w", err)
	}
	for _, u := range uses {
		if err == nil && (u.bucket == "" || u.bucket == stat.Bucket) {
			there = append(there, u)
		} else {
			absent = append(absent, u)
		}
	}
	return there, absent, nil
}

// checkArchives returns how many are left to copy.
func (m *migration) checkArchives(ctx context.Context) (count int) {
	m.eachURL(func(s *space, pkg *fissionv1.Package, a *fissionv1.Archive) {
		if _, stored := blobs.IDIn(s.Name, a.URL); !stored {
			m.checkDownload(s, pkg, a)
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
		var there, absent []use
		if err == nil {
			there, absent, err = held(ctx, from, fissionID, left[fissionID])
		}
		if err != nil {
			m.findings.add(fails, "archives", "", "Packages name archives that Tenon lacks, and Fission's storage cannot be read: "+err.Error(), "")
			return len(left)
		}
		for _, u := range there {
			if u.unproven() {
				u.lacks(unprovenMessage, "Set its checksum.sum, or upload it again.")
			}
		}
		for _, u := range absent {
			if u.elsewhere() {
				u.space.findings.add(warning, "archives", u.object(), "Its archive is not in Fission's storage, so Tenon will download it from its URL.", "")
				m.checkDownload(u.space, u.pkg, u.archive)
			} else {
				u.lacks("Its archive is no longer in Fission's storage.", "Upload it again.")
			}
		}
		if slices.ContainsFunc(there, func(u use) bool { return !u.unproven() }) {
			count++
		}
	}
	return count
}

func (u use) lacks(message, fix string) { lacks(u.space, u.pkg, u.archive, "archives", message, fix) }

// lacks records that an archive is out of reach. A Package that is built runs without its source.
func lacks(s *space, pkg *fissionv1.Package, a *fissionv1.Archive, check, message, fix string) {
	if a == &pkg.Spec.Source && pkg.Spec.Deployment.Digest() != "" {
		s.findings.add(warning, check, "Package/"+pkg.Name, "It runs, but could not be built again. "+message, fix)
	} else {
		s.breaks(check, "Package/"+pkg.Name, message, fix)
	}
}

// checkDownload is for an archive that Tenon fetches under the tenant's network rules.
func (m *migration) checkDownload(s *space, pkg *fissionv1.Package, a *fissionv1.Archive) {
	at, ok := addressOf(a.URL)
	if !ok {
		return
	}
	if why, fix := m.blocked(s, at); why != "" {
		lacks(s, pkg, a, "egress", fmt.Sprintf("Its archive is at %s, %s.", at, why), fix)
	}
}
