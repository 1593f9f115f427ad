package queue

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// metrics has Fission's metric names. The count of failures has a Tenon name, because Fission had none.
type metrics struct {
	subscriptions, inProcess prometheus.Gauge
	processed, failed        *prometheus.CounterVec
	status, lag              *prometheus.GaugeVec
}

func newMetrics(reg prometheus.Registerer) *metrics {
	with := promauto.With(reg)
	labels := []string{"trigger_name", "trigger_namespace"}
	return &metrics{
		subscriptions: with.NewGauge(prometheus.GaugeOpts{
			Name: "fission_mqt_subscriptions",
			Help: "MessageQueueTriggers that consume, or try to.",
		}),
		inProcess: with.NewGauge(prometheus.GaugeOpts{
			Name: "fission_mqt_inprocess",
			Help: "Those that are connected to their broker.",
		}),
		processed: with.NewCounterVec(prometheus.CounterOpts{
			Name: "fission_mqt_messages_processed_total",
			Help: "Messages that a trigger is done with, failed ones too.",
		}, labels),
		failed: with.NewCounterVec(prometheus.CounterOpts{
			Name: "tenon_mqt_messages_failed_total",
			Help: "Messages that a trigger has given up on.",
		}, labels),
		status: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "fission_mqt_status",
			Help: "1 while a trigger is connected to its broker.",
		}, labels),
		lag: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "fission_mqt_message_lag",
			Help: "Messages that a trigger is not done with.",
		}, append(labels, "topic", "partition")),
	}
}

// series holds the metrics of one trigger.
type series struct {
	all               *metrics
	labels            prometheus.Labels
	processed, failed prometheus.Counter
	topic             string
	lags              map[int32]int64
}

func (m *metrics) open(namespace, name string) *series {
	labels := prometheus.Labels{"trigger_name": name, "trigger_namespace": namespace}
	m.subscriptions.Inc()
	m.status.With(labels).Set(0)
	return &series{all: m, labels: labels, processed: m.processed.With(labels), failed: m.failed.With(labels)}
}

func (s *series) connected() {
	s.all.inProcess.Inc()
	s.all.status.With(s.labels).Set(1)
}

func (s *series) disconnected() {
	s.all.inProcess.Dec()
	s.all.status.With(s.labels).Set(0)
}

// setLag replaces the trigger's lags, by partition. Calls must not overlap.
func (s *series) setLag(topic string, lags map[int32]int64) {
	vector := s.all.lag.MustCurryWith(s.labels)
	for partition := range s.lags {
		if _, stays := lags[partition]; !stays || topic != s.topic {
			vector.DeleteLabelValues(s.topic, strconv.Itoa(int(partition)))
		}
	}
	for partition, lag := range lags {
		vector.WithLabelValues(topic, strconv.Itoa(int(partition))).Set(float64(max(lag, 0)))
	}
	s.topic, s.lags = topic, lags
}

func (s *series) close() {
	s.all.subscriptions.Dec()
	s.all.processed.Delete(s.labels)
	s.all.failed.Delete(s.labels)
	s.all.status.Delete(s.labels)
	s.setLag("", nil)
}
