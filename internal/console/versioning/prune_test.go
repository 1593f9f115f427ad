package versioning

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/test/testenv"
)

func (w *world) deployMany(count int) {
	for n := range count {
		w.deploy(fmt.Sprint("code ", n+1))
	}
}

func (w *world) prune() string {
	w.t.Helper()
	testenv.Must(w.t, w.store.Prune(w.t.Context(), shop, "f"))
	return w.versionNames()
}

func (w *world) retain(count int) {
	w.change(w.fn, func() { w.fn.Spec.Versioning = &fissionv1.Versioning{Retain: &count} })
}

func TestRetentionKeepsTheNewestAndAllInUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		w.deployMany(12)
		time.Sleep(holdTime)
		testenv.Equal(t, "with neither versioning nor the console", len(w.read().Versions), 12)
		testenv.Equal(t, "what is pruned then", w.prune(), w.versionNames())

		split, byDigest := aliasTo("f-v2"), aliasTo("")
		split.Spec.SecondaryVersion = "f-v3"
		byDigest.Name, byDigest.Spec.PackageDigest = "pinned", w.read().Version("f-v5").Spec.PackageDigest
		trigger := &fissionv1.MessageQueueTrigger{ObjectMeta: named("orders")}
		trigger.Spec.FunctionReference = fissionv1.FunctionReference{Name: "f", Version: "f-v6"}
		w.create(split, byDigest, trigger)
		w.publish("f-v8")
		w.retain(2)
		testenv.Equal(t, "the versions", w.prune(), "v2 v3 v5 v6 v8 v11 v12")
		testenv.Equal(t, "the archives that are freed", len(w.archives.released), 5)
	})
}

func TestAVersionThatIsBeingLoadedIsKeptAndPushesOutNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		w.retain(2)
		w.deployMany(3)
		w.publish("f-v3")
		time.Sleep(holdTime)
		o := w.read()
		testenv.Must(t, w.store.Hold(t.Context(), o, o.Version("f-v1")))
		w.deployMany(3)
		testenv.Equal(t, "during a rollback and three deploys", w.prune(), "v1 v2 v3 v4 v5 v6")

		o = w.read()
		_, next := surplus(o, usedBy(o, nil), time.Now())
		time.Sleep(time.Until(next))
		testenv.Equal(t, "once those must have ended", w.prune(), "v3 v5 v6")
	})
}

func TestAVersionThatGetsAnAliasWhileItIsDeletedComesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		w.retain(1)
		w.deployMany(2)
		time.Sleep(holdTime)
		w.api.AfterWrite = func() {
			w.api.AfterWrite = nil
			w.create(aliasTo("f-v1"))
		}
		testenv.Equal(t, "the versions", w.prune(), "v1 v2")
		testenv.Equal(t, "the archives that are freed", len(w.archives.released), 0)
	})
}

func TestAVersionOfFissionsCLITakesItsPackageAlong(t *testing.T) {
	w := newWorld(t)
	draft := Draft{Snapshot: w.fn.Spec, auto: true}
	draft.Snapshot.Package.PackageRef.Name = "f-v1-pkg"
	v, err := w.store.Create(t.Context(), w.read(), draft)
	testenv.Must(t, err)
	snapshot := &fissionv1.Package{ObjectMeta: named("f-v1-pkg")}
	snapshot.OwnerReferences = []metav1.OwnerReference{fissionv1.OwnerReference("FunctionVersion", v.Name, v.UID)}
	w.create(snapshot)
	testenv.Equal(t, "whose snapshot it is", functionsOfSnapshot(snapshot), []string{"f"})
	testenv.Must(t, w.store.Delete(t.Context(), v))
	if err := w.api.Get(t.Context(), client.ObjectKeyFromObject(snapshot), snapshot); !apierrors.IsNotFound(err) {
		t.Errorf("the Package: %v", err)
	}
}
