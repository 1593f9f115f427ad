package e2e

import (
	"net/url"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/internal/console/records"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestRecordsAreTheOperatorsAlone(t *testing.T) {
	t.Parallel()
	s := shared(t)
	u := s.user(t)
	key := u.api("POST", "/keys", object{"scopes": []string{"read"}}).object(t, 201)["key"].(string)
	storage, err := url.Parse(s.env["FISSION_STORAGESVC_URL"])
	testenv.Must(t, err)
	storage.User = nil
	base := storage.String() + records.Path
	owner := "owners/" + u.name

	fetch(t.Context(), "GET", base+owner, nil, bearer(s.admin.Token)...).want(t, 200)
	others := [][]string{nil, bearer(u.token), bearer(key), bearer(u.testNamespace.token())}
	if !onCluster {
		others = append(others, bearer(s.env["TENON_METRICS_TOKEN"]))
	}
	for _, headers := range others {
		fetch(t.Context(), "GET", base+owner, nil, headers...).refused(t, 401)
		for _, path := range []string{"export", "import"} {
			fetch(t.Context(), "POST", base+path, strings.NewReader("{}"), headers...).refused(t, 401)
		}
	}
}
