package queue

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/test/testenv"
	"github.com/tenon-faas/tenon/test/testenv/broker"
)

func TestAnswersThatAreTooLargeOnlyTogetherAreBothSent(t *testing.T) {
	r, k := onKafka(t)
	r.plan.Queues.MessageSize = 2 << 20
	r.function = func(w http.ResponseWriter, _ *http.Request, _ string) { _, _ = w.Write(make([]byte, 600<<10)) }
	// The responses end up in one batch while the client waits for their topic's metadata.
	var asked atomic.Bool
	k.ControlKey(kmsg.Metadata.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		for _, topic := range request.(*kmsg.MetadataRequest).Topics {
			if topic.Topic != nil && *topic.Topic == "out" && !asked.Swap(true) {
				k.SleepControl(func() { time.Sleep(200 * time.Millisecond) })
			}
		}
		return nil, nil, false
	})
	var both sync.WaitGroup
	both.Add(2)
	answer := r.function
	r.function = func(w http.ResponseWriter, req *http.Request, body string) {
		both.Done()
		both.Wait()
		answer(w, req, body)
	}
	r.start("Consuming")
	for partition := range int32(2) {
		k.Produce(records(partition, 1, func(int) string { return "a" })...)
	}
	r.awaitAcknowledged(2)
	testenv.Equal(t, "answers and reports", fmt.Sprint(len(r.Read("out")), len(r.Read("errors"))), "2 0")
}

func (r *fixture) awaitWarning(texts ...string) {
	r.t.Helper()
	testenv.Eventually(r.t, func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		return lacks(strings.Join(r.warnings, "\n"), texts...)
	})
}

// pause stops the trigger, with its status as the controller would have written it.
func (r *fixture) pause() {
	r.stop()
	r.trigger.Status.Consumed = r.running.health.consumedSoFar()
}

func TestAGroupWhoseOffsetsHaveExpiredSkipsNothing(t *testing.T) {
	r, k := onKafka(t)
	r.start("Consuming")
	r.pause()
	request := kmsg.NewPtrDeleteGroupsRequest()
	request.Groups = []string{broker.Group}
	response, err := request.RequestWith(t.Context(), k.Client())
	testenv.Must(t, err)
	testenv.Must(t, kerr.ErrorForCode(response.Groups[0].ErrorCode))
	r.passesAfter("during the pause")
	r.awaitWarning("OffsetsReset", "[0 1 2]", "oldest")

	r.pause()
	r.spec.Metadata["consumerGroup"] = "another" // which is new, and starts at the end
	r.start("Consuming")
	r.passes("later")
	testenv.Equal(t, "calls", bodies(r.called()), "during the pause later")
}

func TestAnOldTriggerWithNoRecordOfItsGroupGetsWhatCameSinceItWasMade(t *testing.T) {
	r, k := onKafka(t)
	created := time.Now().Add(-30 * 24 * time.Hour)
	r.trigger.CreationTimestamp = metav1.NewTime(created)
	r.trigger.Status.Conditions = []metav1.Condition{{Type: "Ready", Status: metav1.ConditionFalse, Reason: "Suspended"}}
	for partition := range int32(2) {
		older := records(partition, 1, func(int) string { return "older than the trigger" })
		older[0].Timestamp = created.Add(-time.Hour)
		k.Produce(older...)
	}
	k.Produce(records(0, 1, func(int) string { return "during the pause" })...)
	r.start("Consuming")
	r.awaitWarning("OffsetsReset", "partitions [0] of", "when the trigger was made")
	r.awaitCalls(1)
	k.Produce(records(1, 1, func(int) string { return "later" })...)
	testenv.Equal(t, "calls", bodies(r.awaitCalls(2)), "during the pause later")
}

func TestMessagesThatKafkaDeletedDuringAPauseAreReported(t *testing.T) {
	r, k := onKafka(t)
	r.start("Consuming")
	r.pause()
	k.Produce(records(0, 3, func(i int) string { return fmt.Sprint("m", i) })...)
	request := kmsg.NewPtrDeleteRecordsRequest()
	request.Topics = []kmsg.DeleteRecordsRequestTopic{{Topic: "in", Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 2}}}}
	_, err := request.RequestWith(t.Context(), k.Client())
	testenv.Must(t, err)
	r.start("Consuming")
	testenv.Equal(t, "calls", bodies(r.awaitCalls(1)), "m2")
	r.awaitWarning("MessagesLost", "up to 2 messages")
}

func TestAFailedMessageWithNoErrorTopicIsADeadLetter(t *testing.T) {
	onBoth(t, func(t *testing.T, r *fixture) {
		r.spec.ErrorTopic, r.spec.Kind = "", kindFission
		r.deadRefusal = apierror.TooManyRequests(time.Second, "there is no room")
		r.function = func(w http.ResponseWriter, req *http.Request, body string) {
			if body != "crash" {
				echo(w, req, body)
				return
			}
			w.Header().Set(invoke.ReachedHeader, "true")
			invoke.Refuse(w, apierror.New(http.StatusBadGateway, "it crashed"))
		}
		r.start("Consuming")
		r.Send("in", "crash", "X-Own", "kept")
		for _, body := range []string{"500", "204", "fine"} {
			r.Send("in", body)
		}
		r.await("DeadLetterRefused", "there is no room")
		testenv.Equal(t, "acknowledged", r.Acknowledged(), 0)
		r.mu.Lock()
		r.deadRefusal = nil
		r.mu.Unlock()
		r.awaitAcknowledged(4)
		r.await("Consuming")
		r.stop()
		testenv.Equal(t, "calls", bodies(r.called()), "crash 500 204 fine")
		var kept []string
		for _, letter := range r.dead {
			kept = append(kept, string(letter.Body)+letter.Header.Get("X-Own"))
		}
		testenv.Equal(t, "dead letters", strings.Join(kept, " "), "crashkept 500")
		testenv.Must(t, lacks(r.dead[0].Error, "trigger orders", "502", "it crashed"))
	})
}
