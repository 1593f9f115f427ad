package codecache_test

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/store/codecache"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

// writing is a compiler whose tar has these entries, with zeros for content.
func writing(headers ...tar.Header) codecache.Compiler {
	return func(_ context.Context, out io.Writer) error {
		archive := tar.NewWriter(out)
		for _, header := range headers {
			if err := archive.WriteHeader(&header); err != nil {
				return err
			}
			if _, err := archive.Write(make([]byte, header.Size)); err != nil {
				return err
			}
		}
		return archive.Close()
	}
}

// waiting is a compiler that reports its start, and then runs until it is cancelled.
func waiting(started chan<- struct{}) codecache.Compiler {
	return func(ctx context.Context, _ io.Writer) error {
		started <- struct{}{}
		<-ctx.Done()
		return ctx.Err()
	}
}

func (z *zips) mustNotFail(err error) { z.t.Errorf("a compilation failed: %v", err) }

// mustCompile returns the path of the compiled form.
func (z *zips) mustCompile(e *codecache.Entry, variant string, compiler codecache.Compiler) string {
	z.t.Helper()
	e.Compile(variant, compiler, z.mustNotFail)
	testenv.Eventually(z.t, func() error {
		if e.Compiled(variant) == "" {
			return errors.New("it is not compiled")
		}
		return nil
	})
	return filepath.Join(z.cache.Dir(), e.Compiled(variant))
}

func (z *zips) directories() int {
	entries, err := os.ReadDir(z.cache.Dir())
	testenv.Must(z.t, err)
	return len(entries)
}

func TestCodeIsCompiledOnceForEachTenantAndVariant(t *testing.T) {
	z := newZips(t, t.TempDir(), "plans: {}")
	mine, theirs := z.mustAcquire("mine", "same", 1), z.mustAcquire("theirs", "same", 1)
	var runs atomic.Int64
	compiler := func(ctx context.Context, out io.Writer) error {
		runs.Add(1)
		return writing(tar.Header{Name: "./"}, tar.Header{Name: "./a/"}, tar.Header{Name: "./a/b", Size: 3})(ctx, out)
	}
	for range 100 {
		mine.Compile("v1", compiler, z.mustNotFail)
	}
	content, err := os.ReadFile(filepath.Join(z.mustCompile(mine, "v1", compiler), "a", "b"))
	testenv.Must(t, err)
	testenv.Equal(t, "the size of the compiled file", len(content), 3)
	testenv.Equal(t, "the compilations", runs.Load(), 1)
	testenv.Equal(t, "another variant", mine.Compiled("v2"), "")
	testenv.Equal(t, "another tenant's equal archive", theirs.Compiled("v1"), "")

	z.cache.Release(mine)
	z.cache.Forget(tenant.Tenant{UID: "mine"})
	testenv.Equal(t, "the directories that are left", z.directories(), 1)
}

func TestABadCompilationLeavesNothing(t *testing.T) {
	outside := t.TempDir()
	z := newZips(t, outside, "plans: {standard: {quotas: {storage: 1Mi}, archives: {unpackedSize: 2Mi}}}")
	then := func(last func(io.Writer) error) codecache.Compiler {
		return func(ctx context.Context, out io.Writer) error {
			return errors.Join(writing(tar.Header{Name: "a"})(ctx, out), last(out))
		}
	}
	for want, compiler := range map[string]codecache.Compiler{
		"escapes":        writing(tar.Header{Name: "../../escaped"}),
		"neither a file": writing(tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: outside}),
		"exists":         writing(tar.Header{Name: "a"}, tar.Header{Name: "a"}),
		"no room":        writing(tar.Header{Name: "a", Size: 4 << 20}),
		"files":          writing(slices.Repeat([]tar.Header{{Name: "./"}}, 20_001)...),
		"MiB": func(_ context.Context, out io.Writer) error {
			return tar.NewWriter(out).WriteHeader(&tar.Header{Name: "a", Size: codecache.MaxCompiled})
		},
		"crashed": then(func(io.Writer) error { return errors.New("it crashed") }),
		"goes on": then(func(out io.Writer) error {
			_, err := io.Copy(out, bytes.NewReader(make([]byte, 2<<20)))
			return err
		}),
	} {
		before := z.directories()
		entry := z.mustAcquire(want, "p", 1)
		failed := make(chan error, 1)
		entry.Compile("v", compiler, func(err error) { failed <- err })
		if err := <-failed; !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		entry.Compile("v", compiler, z.mustNotFail) // which is too soon for another attempt
		testenv.Equal(t, want+": the compiled form", entry.Compiled("v"), "")
		testenv.Equal(t, want+": the directories", z.directories(), before+1)
	}
	if _, err := os.Stat(filepath.Join(outside, "escaped")); err == nil {
		t.Error("a file was written outside the cache")
	}
}

func TestCompiledCodeCountsButKeepsNoCodeOut(t *testing.T) {
	z := newZips(t, t.TempDir(), "plans: {standard: {quotas: {storage: 5Mi}, archives: {unpackedSize: 5Mi}}}")
	large := writing(tar.Header{Name: "a", Size: 5 << 20})
	idle := z.mustAcquire("t", "a", 3)
	compiled := z.mustCompile(idle, "v", large)
	z.cache.Release(idle)
	running := z.mustAcquire("t", "b", 3)
	if _, err := os.Stat(compiled); err == nil || z.has(idle) {
		t.Error("idle code stays, though with its compiled form it passes the tenant's share")
	}
	z.mustCompile(running, "v", large)
	z.mustAcquire("t", "c", 3)
}

func TestCompilationsTakeTurnsAndEndWithTheirCodeOrTheCache(t *testing.T) {
	z := newZips(t, t.TempDir(), "plans: {}")
	stop := lifecycle.Start(t.Context(), z.cache.Run)
	started := make(chan struct{}, 20)
	first := z.mustAcquire("greedy", "first", 1)
	first.Compile("v", waiting(started), z.mustNotFail)
	<-started
	for i := range 10 {
		z.mustAcquire("greedy", fmt.Sprint(i), 1).Compile("v", waiting(started), z.mustNotFail)
	}
	z.cache.Release(first)
	z.cache.Forget(tenant.Tenant{UID: "greedy"}) // which cancels the first
	<-started
	testenv.Equal(t, "the further compilers of one tenant", len(started), 0)

	stop()
	late := z.mustAcquire("modest", "late", 1)
	late.Compile("v", waiting(started), z.mustNotFail)
	testenv.Equal(t, "the directories, which are those of the code", z.directories(), 11)
}
