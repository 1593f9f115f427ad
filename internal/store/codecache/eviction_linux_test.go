package codecache_test

import (
	"archive/zip"
	"bytes"
	"compress/flate"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/datadir"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/store/codecache"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

// zips is a cache, and an API server whose Packages are small zips that unpack to much more.
type zips struct {
	client.Reader
	t     *testing.T
	cache *codecache.Cache
	made  map[string]fissionv1.Archive
}

func newZips(t *testing.T, dir, plans string) *zips {
	z, all := &zips{t: t, made: map[string]fissionv1.Archive{}}, tenant.NewPlans(plan.Builtin(0))
	testenv.Must(t, all.Load([]byte(plans)))
	var err error
	fetcher := &codecache.Fetcher{Plans: all, Scratch: dir}
	z.cache, err = codecache.NewCache(codecache.Options{Dir: filepath.Join(dir, "code"), Reader: z, Fetcher: fetcher})
	testenv.Must(t, err)
	return z
}

func (z *zips) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	into.(*fissionv1.Package).Spec.Deployment = z.made[key.Name]
	return nil
}

// zipOfZeros returns a zip of one file. It compresses a single mebibyte and repeats the result, because compressing
// them all takes seconds under the race detector.
func zipOfZeros(t *testing.T, name string, mebibytes int) []byte {
	zeros := make([]byte, 1<<20)
	var block bytes.Buffer
	compressor, err := flate.NewWriter(&block, flate.BestSpeed)
	testenv.Must(t, err)
	_, err = compressor.Write(zeros)
	testenv.Must(t, errors.Join(err, compressor.Flush()))
	repeated := bytes.Repeat(block.Bytes(), mebibytes-1)
	testenv.Must(t, compressor.Close())
	compressed := append(repeated, block.Bytes()...)

	header := &zip.FileHeader{
		Name: name, Method: zip.Deflate, CompressedSize64: uint64(len(compressed)), UncompressedSize64: uint64(mebibytes) << 20,
	}
	for range mebibytes {
		header.CRC32 = crc32.Update(header.CRC32, crc32.IEEETable, zeros)
	}
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	file, err := archive.CreateRaw(header)
	testenv.Must(t, err)
	_, err = file.Write(compressed)
	testenv.Must(t, errors.Join(err, archive.Close()))
	return out.Bytes()
}

func (z *zips) acquire(owner, name string, mebibytes int) (*codecache.Entry, error) {
	archive := fissionv1.Archive{Literal: zipOfZeros(z.t, name, mebibytes)}
	z.made[name] = archive
	t := tenant.Tenant{Name: owner, UID: types.UID(owner), Plan: plan.Standard}
	return z.cache.Acquire(z.t.Context(), t, codecache.Ref{Package: name, Digest: archive.Digest()})
}

func (z *zips) mustAcquire(owner, name string, mebibytes int) *codecache.Entry {
	z.t.Helper()
	entry, err := z.acquire(owner, name, mebibytes)
	testenv.Must(z.t, err)
	return entry
}

func (z *zips) has(e *codecache.Entry) bool {
	_, err := os.Stat(filepath.Join(z.cache.Dir(), e.Dir))
	return err == nil
}

func TestATenantsUnpackedCodeIsBounded(t *testing.T) {
	z := newZips(t, t.TempDir(), "plans: {standard: {quotas: {storage: 5Mi}, archives: {unpackedSize: 5Mi}}}")
	neighbour := z.mustAcquire("modest", "m", 4)
	z.cache.Release(neighbour)
	first, second := z.mustAcquire("greedy", "a", 4), z.mustAcquire("greedy", "b", 4)
	if _, err := z.acquire("greedy", "c", 4); err == nil || !strings.Contains(err.Error(), "limit of 10 MiB") {
		t.Fatalf("a third archive in use gave %v", err)
	}
	z.cache.Release(first)
	third := z.mustAcquire("greedy", "c", 4)
	if z.has(first) || !z.has(second) || !z.has(third) || !z.has(neighbour) {
		t.Error("only the tenant's own idle code should have been evicted")
	}
}

func TestTheLargestUserOfAFillingDiskIsEvicted(t *testing.T) {
	testenv.OnOwnDisk(t, 320, func(disk string) {
		z := newZips(t, disk, "plans: {}")
		older := z.mustAcquire("modest", "m", 2)
		z.cache.Release(older)
		running := z.mustAcquire("greedy", "a", 70)
		if _, err := z.acquire("greedy", "b", 70); !errors.Is(err, datadir.ErrDiskFull) {
			t.Fatalf("code that would leave too little free gave %v", err)
		}
		testenv.Must(t, datadir.CheckTenantSpace(disk))
		z.cache.Release(z.mustAcquire("modest", "n", 2))

		z.cache.Release(running)
		next := z.mustAcquire("greedy", "b", 70)
		if z.has(running) || !z.has(older) {
			t.Error("the largest user's idle code should have been evicted, and not the oldest")
		}

		z.cache.Release(next)
		testenv.FillDisk(t, disk, 200<<20)
		defer lifecycle.Start(t.Context(), z.cache.Run)()
		testenv.Eventually(t, func() error {
			if z.has(next) {
				return fmt.Errorf("idle code stays, though the disk lacks %d bytes", datadir.Shortfall(disk))
			}
			return nil
		})
		if !z.has(older) {
			t.Error("more was evicted than the disk needed")
		}
	})
}
