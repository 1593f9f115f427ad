package queue

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/egress"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
	"github.com/tenon-faas/tenon/test/testenv/broker"
)

func TestAnswersAndHeadersGoToTheResponseTopic(t *testing.T) {
	onBoth(t, func(t *testing.T, r *fixture) {
		const trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
		r.function = func(w http.ResponseWriter, _ *http.Request, body string) {
			w.Header()["X-Answer"], w.Header()["Nats-Msg-Id"] = []string{"1", "2"}, []string{"the same"}
			w.WriteHeader(http.StatusCreated)
			_, _ = io.WriteString(w, strings.ToUpper(body))
		}
		r.start("Consuming")
		r.Send("in", "a", "traceparent", trace, "x-own", "1", "x-own", "2", "binary", "a\x00b", "Prefer", "respond-async",
			"Content-Length", "9", idHeader, "forged")
		r.Send("in", "b", "content-type", "text/csv")
		r.Send("in", "")
		out, calls := broker.Await(t, r, "out", 3), r.called()
		testenv.Equal(t, "answers", bodies(out), "A B ")
		testenv.Equal(t, "their headers", fmt.Sprint(out[0].Header["X-Answer"], out[0].Header["Traceparent"]), "[1 2] ["+trace+"]")
		testenv.Equal(t, "the request's headers", fmt.Sprint(calls[0].Header), map[string]string{
			typeKafka: "map[Content-Type:[text/plain] Keda-Error-Topic:[errors] Keda-Response-Topic:[out] " +
				"Keda-Source-Name:[orders] Keda-Topic:[in] " +
				"Traceparent:[" + trace + "] X-Own:[1 2] X-Tenon-Message-Id:[in/0/0]]",
			typeJetStream: "map[Content-Type:[text/plain] Errortopic:[errors] Resptopic:[out] Source-Name:[orders] Topic:[in] " +
				"Traceparent:[" + trace + "] X-Own:[1 2] X-Tenon-Message-Id:[in/1]]",
		}[r.Type()])
		testenv.Equal(t, "a message's own type", calls[1].Header.Get("Content-Type"), "text/csv")
		r.awaitAcknowledged(3)
	})
}

func TestAFailureIsRetriedInPlaceAndThenReported(t *testing.T) {
	onBoth(t, func(t *testing.T, r *fixture) {
		r.spec.MaxRetries = 2
		r.function = func(w http.ResponseWriter, req *http.Request, body string) {
			if body == "crash" {
				w.Header().Set(invoke.ReachedHeader, "true")
				invoke.Refuse(w, apierror.New(http.StatusBadGateway, "it crashed"))
			} else {
				echo(w, req, body)
			}
		}
		r.start("Consuming")
		for _, body := range []string{"429", "crash", "fine"} {
			r.Send("in", body)
		}
		testenv.Equal(t, "answers", bodies(broker.Await(t, r, "out", 1)), "fine")
		testenv.Equal(t, "calls", bodies(r.called()), "429 429 429 crash crash crash fine")
		wantReports := []string{
			"{{429 http://router.fission/fission-function/acme/fn} {429 429}}",
			"{{crash http://router.fission/fission-function/acme/fn} {it crashed 502}}",
		}
		for i, want := range wantReports {
			var report struct {
				FunctionHTTPRequest  struct{ Message, HTTPEndpoint string }
				FunctionHTTPResponse struct {
					ResponseBody string
					StatusCode   int
				}
			}
			m := r.Read("errors")[i]
			testenv.Must(t, json.Unmarshal([]byte(m.Body), &report))
			testenv.Equal(t, "the report", fmt.Sprint(report), want)
			testenv.Equal(t, "its id", m.Header.Get(idHeader), r.called()[3*i].Header.Get(idHeader))
		}
		r.awaitMetric("fission_mqt_messages_processed_total", 3)
		r.awaitMetric("tenon_mqt_messages_failed_total", 2)
		r.stop()
		testenv.Must(t, lacks(r.warnings[0], "MessageFailed", "failed with 429, on try 3", "reported on errors"))
	})
}

func TestTheKindFissionTakesOnly200(t *testing.T) {
	onBoth(t, func(t *testing.T, r *fixture) {
		r.spec.Kind = kindFission
		r.start("Consuming")
		r.Send("in", "201", "Content-Type", "text/csv")
		r.Send("in", "201")
		report, header := broker.Await(t, r, "errors", 2)[1], r.called()[0].Header
		testenv.Equal(t, "the report", fmt.Sprint(report.Body, report.Header["Messagesource"], report.Header["Recyclecounter"]),
			"request returned failure: 201[in] [2]")
		for name, want := range map[string]string{
			"Content-Type":                   "text/plain",
			"X-Fission-MQTrigger-Topic":      "in",
			"X-Fission-MQTrigger-RespTopic":  "out",
			"X-Fission-MQTrigger-ErrorTopic": "errors",
		} {
			testenv.Equal(t, name, header.Get(name), want)
		}
	})
}

func TestTenonsOwnRefusalsCostNoRetry(t *testing.T) {
	onBoth(t, func(t *testing.T, r *fixture) {
		var status atomic.Int64
		r.function = func(w http.ResponseWriter, req *http.Request, body string) {
			if status := int(status.Load()); status != 0 {
				invoke.Refuse(w, apierror.New(status, "refused with %d", status))
			} else if body == "huge" {
				invoke.Refuse(w, apierror.New(http.StatusRequestEntityTooLarge, "over the limit"))
			} else {
				echo(w, req, body)
			}
		}
		r.start("Consuming")
		status.Store(http.StatusNotFound)
		for _, body := range []string{"first", "huge", "last"} {
			r.Send("in", body)
		}
		r.await("FunctionUnavailable", "refused with 404")
		status.Store(http.StatusTooManyRequests)
		r.await("Throttled")
		for _, next := range []int64{http.StatusForbidden, http.StatusBadGateway} {
			status.Store(next)
			r.awaitCalls(len(r.called()) + 2)
		}
		r.awaitMetric("fission_mqt_message_lag", 3)
		testenv.Equal(t, "acknowledged", r.Acknowledged(), 0)
		status.Store(0)
		testenv.Equal(t, "answers", bodies(broker.Await(t, r, "out", 2)), "first last")
		testenv.Equal(t, "reports", len(r.Read("errors")), 1)
		r.await("Consuming")
		r.awaitMetric("fission_mqt_message_lag", 0)
	})
}

func TestAnAnswerWaitsForItsTopic(t *testing.T) {
	onBoth(t, func(t *testing.T, r *fixture) {
		r.spec.ResponseTopic = "later"
		r.start("Consuming")
		r.Send("in", "a")
		r.await("PublishFailed", "later", "create")
		testenv.Equal(t, "acknowledged", r.Acknowledged(), 0)
		addTopic(r, "later")
		testenv.Equal(t, "answers", bodies(broker.Await(t, r, "later", 1)), "a")
		testenv.Equal(t, "calls", len(r.called()), 1)
		r.await("Consuming")
	})
}

func addTopic(r *fixture, topic string) {
	switch b := r.Broker.(type) {
	case *broker.Kafka:
		testenv.Must(r.t, b.CreateTopic(topic, 1, nil))
	case *broker.NATS:
		b.AddStream(topic)
	}
}

func TestATopicThatComesLateIsReadFromItsStart(t *testing.T) {
	onBoth(t, func(t *testing.T, r *fixture) {
		r.spec.Topic = "later"
		r.deps.timings.firstBackoff, r.deps.timings.maxBackoff = 100*time.Millisecond, time.Second
		r.start(map[string]string{typeKafka: "TopicNotFound", typeJetStream: "StreamNotFound"}[r.Type()], "later")
		addTopic(r, "later")
		r.Send("later", "a")
		testenv.Equal(t, "answers", bodies(broker.Await(t, r, "out", 1)), "a")
	})
}

func TestAnswersThatAreTooLargeAreFailures(t *testing.T) {
	onBoth(t, func(t *testing.T, r *fixture) {
		r.plan.Queues.MessageSize = 2 << 20 // both brokers take about half of that
		r.function = func(w http.ResponseWriter, _ *http.Request, body string) {
			if strings.HasPrefix(body, "\x01") { // which JSON makes six times as long
				w.WriteHeader(http.StatusTeapot)
			}
			_, _ = w.Write(make([]byte, map[string]int{"for the plan": 2<<20 + 1, "for the broker": 3 << 19}[body]))
		}
		r.start("Consuming")
		for _, body := range []string{"for the plan", "for the broker", strings.Repeat("\x01", 300<<10)} {
			r.Send("in", body)
		}
		reports := broker.Await(t, r, "errors", 3)
		for i, want := range []string{"over the plan's queues.messageSize", "larger than the broker takes", `"Message":""`} {
			testenv.Must(t, lacks(reports[i].Body, want))
		}
		r.awaitAcknowledged(3)
	})
}

func TestHeadersThatNoRouterTakesHoldUpNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, r *fixture) {
		r.spec.MaxRetries = 1 << 20
		r.start("Consuming")
		r.Send("in", "a", "X-Long", strings.Repeat("x", maxHeaders))
		r.passes("b")
		testenv.Equal(t, "calls", bodies(r.called()), "b")
		testenv.Must(t, lacks(bodies(r.Read("errors")), `"StatusCode":431`))
	})
}

func TestAStopLetsAQuickCallFinishAndLeavesTheRest(t *testing.T) {
	onBoth(t, func(t *testing.T, r *fixture) {
		r.spec.Metadata["ackwait"] = "2s"
		held := make(gate)
		r.function = func(w http.ResponseWriter, req *http.Request, body string) {
			if body == "b" {
				<-held // like the router, which does not notice that its caller has gone
			}
			echo(w, req, body)
		}
		r.deps.timings.grace = 0
		r.start("Consuming")
		for _, body := range []string{"a", "b", "c"} {
			r.Send("in", body)
		}
		r.awaitCalls(2)
		r.stop()
		testenv.Equal(t, "acknowledged, with a call given up", r.Acknowledged(), 1)

		r.deps.timings.grace = time.Minute
		r.start("Consuming")
		r.awaitCalls(3)
		time.AfterFunc(100*time.Millisecond, func() { close(held) }) // any order of this and the stop ends the same way
		r.stop()
		r.start("Consuming")
		testenv.Equal(t, "answers", bodies(broker.Await(t, r, "out", 3)), "a b c")
		testenv.Equal(t, "calls", bodies(r.called()), "a b b c")
	})
}

func TestATriggersSeriesGoWithIt(t *testing.T) {
	onBoth(t, func(t *testing.T, r *fixture) {
		r.start("Consuming")
		r.passes("a")
		names := []string{
			"fission_mqt_subscriptions", "fission_mqt_inprocess", "fission_mqt_status", "fission_mqt_messages_processed_total",
		}
		for _, name := range names {
			r.awaitMetric(name, 1)
		}
		testenv.Eventually(t, func() error {
			_, series := r.metric("fission_mqt_message_lag")
			return same("partitions", series, map[string]int{typeKafka: 3, typeJetStream: 1}[r.Type()])
		})
		r.stop()
		families, err := r.registry.Gather()
		testenv.Must(t, err)
		testenv.Equal(t, "metrics", len(families), 2)
		r.awaitMetric("fission_mqt_subscriptions", 0)
		r.awaitMetric("fission_mqt_inprocess", 0)
	})
}

func TestOnlyTheBrokersOfThePlanAreReached(t *testing.T) {
	onBoth(t, func(_ *testing.T, r *fixture) {
		r.plan.Queues.Brokers = []string{"*.example.com:1-65535"}
		r.start("BrokerNotAllowed", "does not list it")
		r.stop()
		r.plan.Queues.Brokers, r.deps.brokers.JetStream = r.Addrs(), "tls://user:secret@"+strings.Join(r.Addrs(), ", ")
		r.start("BrokerNotAllowed", "Tenon's own streams")
	})
}

func TestABrokerThatIsCutOffIsReportedAndFoundAgain(t *testing.T) {
	onBoth(t, func(t *testing.T, r *fixture) {
		network, cut := context.WithCancel(t.Context())
		var fixed atomic.Bool
		r.deps.brokers.Network = func(tenant.Tenant) egress.Dial {
			return func(ctx context.Context, kind, address string) (net.Conn, error) {
				if fixed.Load() {
					return new(net.Dialer).DialContext(ctx, kind, address)
				}
				conn, err := new(net.Dialer).DialContext(network, kind, address)
				if err != nil {
					return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
				}
				context.AfterFunc(network, func() { _ = conn.Close() })
				return conn, nil
			}
		}
		r.plan.Queues.Brokers, r.spec.Metadata["ackwait"] = []string{plan.ByNetwork}, "1s"
		r.start("Consuming")
		r.passes("before")
		cut()
		r.await("BrokerUnreachable")
		r.awaitMetric("fission_mqt_status", 0)
		r.Send("in", "meanwhile")
		fixed.Store(true)
		testenv.Eventually(t, func() error { return lacks(bodies(r.Read("out")), "meanwhile") })
		r.await("Consuming")
	})
}

func TestBackoffDoublesUpToItsLimit(t *testing.T) {
	for earlier, want := range map[int]time.Duration{
		0: 250 * time.Millisecond, 3: 2 * time.Second, 7: 30 * time.Second, 1 << 30: 30 * time.Second,
	} {
		if got := defaultTimings().backoff(earlier, 30*time.Second); got > want || got < want*4/5 {
			t.Errorf("after %d failures: got %s, want nearly %s", earlier, got, want)
		}
	}
}
