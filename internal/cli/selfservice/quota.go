package selfservice

import (
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/tenon-faas/tenon/internal/console/api"
)

func quotaCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "quota", Short: "Show the plan's limits, and what is used of each", Args: cobra.NoArgs}
	return define(cmd, func(s *session, _ []string) error {
		var q api.Quota
		answer, err := s.call(s.ctx, "GET", "/quota", nil, &q)
		if err != nil {
			return err
		}
		return s.result(answer, func() { s.printQuota(q) })
	})
}

func (s *session) printQuota(q api.Quota) {
	var rows [][]string
	add := func(prefix string, all []api.Allowance) {
		for _, a := range all {
			rows = append(rows, []string{prefix + a.Name, amount(a.Used, a.Unit, "-"), amount(a.Limit, a.Unit, "none")})
		}
	}
	add("", q.Quotas)
	for _, other := range q.ResourceQuotas {
		add(other.Name+": ", other.Quotas)
	}
	add("monthly.", q.Monthly)
	add("", q.Limits)
	s.note("The plan is %s.", q.Plan)
	s.table("NAME,USED,LIMIT", rows, "")
	if q.Suspended {
		s.note("The tenant is suspended: it runs nothing, and keeps all that it has.")
	}
	if q.Capped != "" {
		s.note("Calls are refused: %s", q.Capped)
	}
}

// amount formats a number as the operator's plans write it. For nil it returns otherwise.
func amount(n *int64, unit, otherwise string) string {
	switch {
	case n == nil:
		return otherwise
	case unit == api.UnitBytes:
		return resource.NewQuantity(*n, resource.BinarySI).String()
	case unit == api.UnitMillicores:
		return resource.NewMilliQuantity(*n, resource.DecimalSI).String()
	case unit == api.UnitSeconds:
		return duration.HumanDuration(time.Duration(*n) * time.Second)
	}
	return strconv.FormatInt(*n, 10)
}
