package versioning

import (
	"fmt"
	"sync"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestRacingCreatesTakeANumberEach(t *testing.T) {
	w := newWorld(t)
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			if _, err := w.store.Create(t.Context(), versions.Objects{Function: w.fn}, Draft{Snapshot: w.fn.Spec}); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	testenv.Equal(t, "the versions", w.versionNames(), "v1 v2 v3 v4 v5 v6 v7 v8")
}

func TestANumberThatProductionOrAStageHasHadIsNotGivenAgain(t *testing.T) {
	w := newWorld(t)
	testenv.Must(t, w.store.Delete(t.Context(), w.deploy("never served")))
	testenv.Equal(t, "after a version that nothing has had", w.deploy("a").Name, "f-v1")

	w.publish("f-v4")
	testenv.Equal(t, "after production's", w.deploy("b").Name, "f-v5")

	alias := aliasTo("f-v99")
	alias.Status.History = []fissionv1.AliasTarget{{Version: "f-v7"}, {Version: "f-v1-v50"}}
	w.create(alias)
	testenv.Equal(t, "after a stage's, and before one that it only awaits", w.deploy("c").Name, "f-v8")
}

func TestAFunctionMadeAgainStartsAtOne(t *testing.T) {
	w := newWorld(t)
	w.deploy("of the first")
	first := w.fn.DeepCopy()
	testenv.Must(t, w.api.Delete(t.Context(), w.fn))
	w.fn.ResourceVersion = ""
	w.create(w.fn)
	testenv.Equal(t, "the versions that it inherits", w.versionNames(), "")
	testenv.Equal(t, "its first", w.deploy("of the second").Name, "f-v1")

	if _, err := w.store.Create(t.Context(), versions.Objects{Function: first}, Draft{}); !apierrors.IsConflict(err) {
		t.Errorf("a late deploy of the first function: %v", err)
	}
	testenv.Equal(t, "the code", w.text(w.read().Versions[0].Spec.Code.Deployment), "of the second")
}

func TestTheDigestIsThatOfFissionsCLI(t *testing.T) {
	const ofABC = "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
	summed := fissionv1.Archive{URL: "http://a", Checksum: fissionv1.Checksum{Type: "sha256", Sum: "AB12"}}
	inline := fissionv1.Archive{Literal: []byte("abc")}
	for want, spec := range map[string]fissionv1.PackageSpec{
		ofABC:         {Source: summed, Deployment: inline},
		"sha256:AB12": {Source: summed, Deployment: fissionv1.Archive{URL: "http://b"}},
		"":            {Deployment: fissionv1.Archive{URL: "http://b"}},
	} {
		d := Draft{from: &fissionv1.Package{Spec: spec}}
		testenv.Equal(t, fmt.Sprint("the digest of ", spec), d.packageDigest(), want)
	}
	testenv.Equal(t, "the digest of a deploy", newWorld(t).deploy("abc").Spec.PackageDigest, ofABC)
}
