package billing

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

func namespace(uid types.UID, phase string) *corev1.Namespace {
	return &corev1.Namespace{
		ObjectMeta: metav1.ObjectMeta{Name: "a", UID: uid},
		Status:     corev1.NamespaceStatus{Conditions: []corev1.NamespaceCondition{{Type: tenant.ConditionType, Reason: phase}}},
	}
}

// oneNamespace is a cluster whose cache may be behind.
type oneNamespace struct{ cache, api *corev1.Namespace }

func (o oneNamespace) cached(string) *corev1.Namespace { return o.cache }

func (o oneNamespace) current(context.Context, string) (*corev1.Namespace, error) { return o.api, nil }

func (oneNamespace) objects(tenant.Tenant) []quotaUse { return nil }

// eventsIn lists the events in an outbox, each as type:UID.
func eventsIn(t *testing.T, o *outbox) string {
	var all []string
	testenv.Must(t, o.events.Each(t.Context(), "event", func(message stream.Message) error {
		var e struct {
			Type string
			Data struct {
				UID string `json:"tenant_uid"`
			}
		}
		err := stream.UnpackJSON(message.Data, &e)
		all = append(all, strings.TrimPrefix(e.Type, typePrefix)+":"+e.Data.UID)
		return err
	}))
	return strings.Join(all, " ")
}

func newTestOutbox(t *testing.T) *outbox {
	conn, _ := connect(t, t.TempDir())
	return newOutbox(conn, settings(), prometheus.NewRegistry(), quiet())
}

// reconcileTwice has a new leader reconcile the namespace twice.
func reconcileTwice(t *testing.T, o *outbox, w oneNamespace) error {
	h := &publisher{outbox: o, cluster: w}
	if err := h.update(t.Context(), "a", nil); err != nil {
		return err
	}
	return h.update(t.Context(), "a", nil)
}

func TestRestartsNeitherLoseNorInventAnEvent(t *testing.T) {
	t.Parallel()
	o, want := newTestOutbox(t), ""
	for _, step := range []struct {
		ns   *corev1.Namespace
		want string
	}{
		{namespace("0", "Removed"), ""}, {namespace("1", ""), ""}, {namespace("1", "Registering"), ""},
		{namespace("1", "Active"), " tenant.active:1"}, {namespace("1", "Failed"), " tenant.failed:1"},
		{namespace("1", "Suspended"), " tenant.suspended:1"}, {namespace("1", "Deregistering"), ""},
		{namespace("1", "Removed"), " tenant.removed:1"}, {namespace("1", "Active"), " tenant.active:1"},
		{namespace("2", "Active"), " tenant.removed:1 tenant.active:2"}, {namespace("2", "Removed"), " tenant.removed:2"}, {nil, ""},
	} {
		testenv.Must(t, reconcileTwice(t, o, oneNamespace{step.ns, step.ns}))
		testenv.Must(t, reconcileTwice(t, o, oneNamespace{namespace("1", "Active"), step.ns}))
		want += step.want
		testenv.Must(t, same("the events", eventsIn(t, o), strings.TrimSpace(want)))
	}
}

func TestANamespaceThatWentWhileNobodyLed(t *testing.T) {
	t.Parallel()
	o, ns := newTestOutbox(t), namespace("1", "Active")
	testenv.Must(t, reconcileTwice(t, o, oneNamespace{ns, ns}))
	defer lifecycle.Start(t.Context(), newPublisher(o, oneNamespace{}).run)()
	testenv.Eventually(t, func() error {
		left, _ := o.state.Last(t.Context(), recordPrefix+"a")
		return same("the events, and no record", fmt.Sprint(eventsIn(t, o), " ", left == nil), "tenant.active:1 tenant.removed:1 true")
	})
}

func TestAnEventThatWasDecidedOutlastsItsLeader(t *testing.T) {
	t.Parallel()
	o, ns := newTestOutbox(t), namespace("1", "Active")
	gone, disconnect := connect(t, t.TempDir())
	disconnect()
	dying := &outbox{state: o.state, events: gone.Stream(stream.Config{Name: "hooks"})}
	testenv.Must(t, same("it fails", reconcileTwice(t, dying, oneNamespace{ns, ns}) != nil, true))
	decided, _, err := (&publisher{outbox: o}).load(t.Context(), "a")
	testenv.Must(t, err)
	testenv.Must(t, reconcileTwice(t, o, oneNamespace{}))
	testenv.Must(t, same("the events", eventsIn(t, o), "tenant.active:1 tenant.removed:1"))
	first, err := o.events.Next(t.Context(), "event", 1)
	testenv.Must(t, err)
	testenv.Must(t, same("the event", string(first.Data), string(stream.Pack(decided.Unsent[0].Body))))
}

func TestPhasesDoNotFlood(t *testing.T) {
	start, rec := time.Unix(0, 0).UTC(), record{}
	for second := range 3600 {
		phase := []string{"Active", "Failed"}[second%2]
		rec.syncPhase("a", namespace("1", phase), start.Add(time.Duration(second)*time.Second))
	}
	testenv.Must(t, same("events in an hour", len(rec.Unsent), phaseBurst+int(time.Hour/phasePeriod)-1))
}

func TestAPhaseThatWasHeldBackIsPublishedLater(t *testing.T) {
	t.Parallel()
	o, ns := newTestOutbox(t), namespace("1", "Suspended")
	spent := record{UID: "1", Phase: tenant.Active, PhasesUntil: time.Now().Add((phaseBurst-1)*phasePeriod + time.Second)}
	_, err := o.state.Append(t.Context(), recordPrefix+"a", "", stream.PackJSON(spent))
	testenv.Must(t, err)
	defer lifecycle.Start(t.Context(), newPublisher(o, oneNamespace{ns, ns}).run)()
	testenv.Eventually(t, func() error { return same("the events", eventsIn(t, o), "tenant.suspended:1") })
}

func TestQuotasDoNotFlood(t *testing.T) {
	ns, now, rec := namespace("1", "Active"), time.Unix(0, 0).UTC(), record{}
	objects := func(limit, used int64) quotaUse { return quotaUse{"functions", limit, used, used >= limit, "full"} }
	refused := quotaUse{Quota: "pods", Limit: 3, Used: 3, full: true}
	month := func(name string) quotaUse { return quotaUse{"calls", 10, 12, true, name} }
	for i, step := range []struct {
		after time.Duration
		quotaUse
		published bool
	}{
		{0, objects(2, 1), false}, {0, objects(2, 2), true}, {48 * time.Hour, objects(2, 2), false},
		{0, objects(2, 1), false}, {0, objects(2, 2), true}, {0, objects(2, 1), false}, {time.Minute, objects(2, 2), false},
		{2 * time.Hour, objects(2, 2), false}, {0, objects(1, 2), true},
		{0, refused, true}, {59 * time.Minute, refused, false}, {time.Minute, refused, true},
		{0, month("2026-03"), true}, {48 * time.Hour, month("2026-03"), false}, {time.Minute, month("2026-04"), true},
	} {
		now = now.Add(step.after)
		stored := rec
		if rec.syncQuotas(ns, []quotaUse{step.quotaUse}, now) {
			stored = rec
		}
		testenv.Must(t, same(fmt.Sprint("published in step ", i), len(stored.Unsent) == 1, step.published))
		stored.Unsent, rec = nil, record{}
		data, _ := json.Marshal(stored)
		testenv.Must(t, json.Unmarshal(data, &rec))
	}
}
