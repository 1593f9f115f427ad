package admin

import (
	"crypto/subtle"
	"net/http"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"

	"github.com/tenon-faas/tenon/internal/base/apierror"
)

// metricsHandler gives every series to the metrics token and the operator's. A request with no token
// gets those that name no tenant, function, route or host. A wrong token is refused, so that a scraper
// which has one fails visibly.
func (s *Server) metricsHandler() http.HandlerFunc {
	all := promhttp.HandlerFor(s.Metrics, promhttp.HandlerOpts{})
	nameless := promhttp.HandlerFor(prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		families, err := s.Metrics.Gather()
		return slices.DeleteFunc(families, mayHoldNames), err
	}), promhttp.HandlerOpts{})
	return func(w http.ResponseWriter, r *http.Request) {
		switch token := tokenOf(r); {
		case token == "", strings.EqualFold(token, "Bearer"): // the scheme alone is no token
			nameless.ServeHTTP(w, r)
		case subtle.ConstantTimeCompare([]byte(token), []byte(s.MetricsToken)) == 1, s.Tokens.Check(token).Operator:
			all.ServeHTTP(w, r)
		default:
			apierror.New(http.StatusUnauthorized, "send $TENON_METRICS_TOKEN as Authorization: Bearer").Write(w)
		}
	}
}

// mayHoldNames reports whether a metric has a label that could name a tenant or one of its objects. It lists the
// labels that are known to have fixed values, so a new label is private until it is added here.
func mayHoldNames(family *dto.MetricFamily) bool {
	for _, metric := range family.GetMetric() {
		for _, label := range metric.GetLabel() {
			switch label.GetName() {
			case "code", "direction", "instance_from", "of", "operation", "outcome",
				"phase", "result", "runtime", "source", "version":
			default:
				return true
			}
		}
	}
	return false
}
