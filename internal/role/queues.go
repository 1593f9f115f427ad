package role

import "github.com/tenon-faas/tenon/internal/egress"

func (*Controller) wireQueues(*process, *controllers, *egress.Policies) {}
