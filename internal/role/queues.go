package role

import (
	"github.com/tenon-faas/tenon/internal/egress"
	"github.com/tenon-faas/tenon/internal/trigger/queue"
)

func (c *Controller) wireQueues(p *process, all *controllers, policies *egress.Policies) {
	triggers := queue.New(queue.Options{
		Settings: c.Queues, Cluster: all.cluster, Router: all.calls, Plans: c.Policy.Plans, Metrics: p.metrics, Log: c.Log,
		Brokers: egress.Brokers{Network: policies.Dialer, JetStream: c.StreamAddr + "," + c.Streams.URL},
	})
	all.parts, all.triggers = append(all.parts, triggers), append(all.triggers, triggers.Run)
}
