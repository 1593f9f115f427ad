package serve

import (
	"github.com/tenon-faas/tenon/internal/egress"
	"github.com/tenon-faas/tenon/internal/trigger/queue"
)

func (s *server) wireQueues(r *roles) {
	triggers := queue.New(queue.Options{
		Settings: s.cfg.Queues, Cluster: r.cluster, Router: r.router, Plans: s.cfg.Policy.Plans, Metrics: r.metrics, Log: s.cfg.Log,
		Brokers: egress.Brokers{Network: r.policies.Dialer, JetStream: s.cfg.Streams.URL},
	})
	r.parts, r.triggers = append(r.parts, triggers), append(r.triggers, triggers.Run)
}
