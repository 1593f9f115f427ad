package console

import (
	"errors"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/call/async"
	"github.com/tenon-faas/tenon/internal/console/api"
	"github.com/tenon-faas/tenon/internal/console/deploy"
)

// waitMemory is what a deploy keeps reserved, beside its JSON body, while it waits for a build or a load.
const waitMemory = 64 << 10

func (s *Server) addBuilds() {
	addJSON(s, operation{
		id: "getBuild", method: http.MethodGet, path: functionPath + "/builds/{package}", needs: needRead,
		summary: "Get the state and the log of a deploy's build",
	}, s.getBuild)
}

func (s *Server) getBuild(r *request, _ *none) (api.Building, error) {
	pkg, err := s.Functions.Build(r.ctx, r.tenant, r.name(), r.PathValue("package"))
	if err != nil {
		return api.Building{}, err
	}
	return api.Building{Package: pkg.Name, Build: buildOf(pkg)}, nil
}

// waitPreference matches the preference wait of RFC 7240.
var waitPreference = regexp.MustCompile(`(?i)(?:^|,)\s*wait\s*=\s*"?(\d{1,9})"?\s*(?:$|[,;])`)

// preferredWait returns how long the request wants to wait for a build, or nil if it does not say.
func (r *request) preferredWait() *time.Duration {
	match := waitPreference.FindStringSubmatch(strings.Join(r.Header.Values(async.PreferHeader), ","))
	if match == nil {
		return nil
	}
	seconds, _ := strconv.Atoi(match[1])
	return new(time.Duration(seconds) * time.Second)
}

// deployable returns code with what the request says about the wait for it. Before that wait the request gives back
// its upload and most of its memory, so that a slow build holds up none of the tenant's other requests.
func (r *request) deployable(code deploy.Code) deploy.Code {
	code.Wait = r.preferredWait()
	code.Done = func() {
		r.endUpload()
		_ = r.reserveWithin(waitMemory+int64(len(code.Text)), 0) // if that is more than it has, it keeps what it has
	}
	return code
}

// answerBuilding answers a deploy whose build has outlasted its wait. It returns any other error as it is.
func (r *request) answerBuilding(err error) error {
	building, ok := errors.AsType[*deploy.BuildingError](err)
	if !ok {
		return err
	}
	if r.preferredWait() == nil { // such a client would take a 202 for success
		return &apierror.Error{
			Status: http.StatusServiceUnavailable, RetryAfter: retryPause,
			Message: "the build is still running, so the code is not published; " +
				"send it again with PUT to go on waiting",
		}
	}
	r.status = http.StatusAccepted
	return r.answer(api.Building{Package: building.Package.Name, Build: buildOf(building.Package)})
}
