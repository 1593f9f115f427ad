package executor

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing/synctest"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/store/blobs"
)

// fakeStorage holds the code of versions.
type fakeStorage struct {
	contents sync.Map
	down     atomic.Bool
}

func sumOf(code string) string {
	sum := sha256.Sum256([]byte(code))
	return hex.EncodeToString(sum[:])
}

func (s *fakeStorage) put(code string) *fissionv1.Blob {
	id := strings.NewReplacer("0", "w", "1", "x", "8", "y", "9", "z").Replace(sumOf(code)[:26])
	s.contents.Store(id, code)
	return &fissionv1.Blob{URL: blobs.URL(id), SHA256: sumOf(code)}
}

func (s *fakeStorage) Open(_ context.Context, id string) (io.ReadCloser, error) {
	if s.down.Load() {
		return nil, errors.New("storage is down")
	}
	code, ok := s.contents.Load(id)
	if !ok {
		return nil, blobs.ErrNotFound
	}
	return io.NopCloser(strings.NewReader(code.(string))), nil
}

// version returns the version f-v<n>. Its code is "code <n>", and its variable V is n.
func (w *world) version(n int64, options ...functionOption) *fissionv1.FunctionVersion {
	return &fissionv1.FunctionVersion{ObjectMeta: objectMeta(fissionv1.VersionName("f", n)), Spec: fissionv1.FunctionVersionSpec{
		FunctionName: "f", FunctionUID: "f", Sequence: n, Snapshot: functionNamed("f", options...).Spec,
		Code:     &fissionv1.VersionCode{Deployment: w.storage.put(fmt.Sprint("code ", n))},
		Settings: &fissionv1.VersionSettings{Variables: []fissionv1.Variable{{Name: "V", Value: fmt.Sprint(n)}}},
	}}
}

// deployVersions creates f, with no Package, and its versions 1 and 2. It publishes the first.
func (w *world) deployVersions(options ...functionOption) {
	w.t.Helper()
	w.create(w.version(1, options...), w.version(2, options...), functionNamed("f", options...))
	w.publish("f-v1")
}

// publish points production at a version whose snapshot is the Function's spec.
func (w *world) publish(version string) {
	w.t.Helper()
	editObject(w, functionNamed("f"), func(fn *fissionv1.Function) {
		fn.Annotations = map[string]string{tenonv1.VersionAnnotation: version}
	})
}

func staging(version string) *fissionv1.FunctionAlias {
	spec := fissionv1.FunctionAliasSpec{FunctionName: "f", Version: version}
	return &fissionv1.FunctionAlias{ObjectMeta: objectMeta("f-staging"), Spec: spec}
}

// stagingSettings give the stage its own value of V.
func stagingSettings(value string) *tenonv1.FunctionSettings {
	stage := tenonv1.Stage{Alias: "f-staging", Variables: []fissionv1.Variable{{Name: "V", Value: value}}}
	return &tenonv1.FunctionSettings{ObjectMeta: objectMeta("f"), Spec: tenonv1.FunctionSettingsSpec{Stages: []tenonv1.Stage{stage}}}
}

// wantRuns checks the code that an instance was loaded with, and its variable V.
func (w *world) wantRuns(i *fakeInstance, code, variable string) {
	w.t.Helper()
	payload := read(w.backend, &i.payload)
	equal(w, "the instance runs "+code, payload.Code.Ref().Digest, sumOf(code))
	equal(w, "the instance's variable", payload.Env["V"], variable)
}

// wantKeys checks the keys of f for which the executor holds anything, production's first.
func (w *world) wantKeys(want string) {
	w.t.Helper()
	synctest.Wait()
	t := w.tenants.Get("shop")
	var names []string
	for _, f := range t.family("f") {
		names = append(names, f.key.String())
	}
	equal(w, "the keys", strings.Join(names, " "), want)
	t.functionsMu.RLock()
	defer t.functionsMu.RUnlock()
	equal(w, "the size of the table", len(t.functions), len(names))
}

// beginLoad runs a Load in the background. The result has no lease.
func (w *world) beginLoad(key string) *call {
	c := &call{t: w.t, done: make(chan struct{})}
	go func() {
		defer close(c.done)
		c.err = w.Load(w.t.Context(), "shop", versions.ParseKey(key))
	}()
	synctest.Wait()
	return c
}

func (c *call) wantLoaded() {
	c.t.Helper()
	if c.waiting() || c.err != nil {
		c.t.Fatalf("the load waits, or has failed with %v", c.err)
	}
}

// wantBlamed checks that a Load has failed with the text, and whether it has blamed the function.
func (c *call) wantBlamed(want bool, text string) {
	c.t.Helper()
	c.wantRefused(nil, text)
	if _, blamed := errors.AsType[*lease.Error](c.err); blamed != want {
		c.t.Fatalf("the error %v blames the function: %t, want %t", c.err, blamed, want)
	}
}
