package selfservice

import (
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

// A request that is told to wait up to maxRetryPause is sent again, for up to maxRetryTime.
const maxRetryPause, maxRetryTime = 10 * time.Second, time.Minute

// send returns the answer to a request. While the console refuses it for a short time only, send waits and sends it
// again.
func (c *client) send(request *http.Request) (*http.Response, error) {
	deadline := time.Now().Add(maxRetryTime)
	for {
		response, err := c.sendOnce(request)
		if err != nil {
			return nil, err
		}
		pause := c.retryPause(request, response)
		if pause == 0 || time.Until(deadline) < pause || !lifecycle.Sleep(request.Context(), pause) {
			return response, nil
		}
		_ = response.Body.Close()
		request = request.Clone(request.Context())
		if request.GetBody == nil {
			continue
		}
		request.Body, err = request.GetBody()
		if err != nil {
			return nil, err
		}
	}
}

// retryPause returns how long to wait before a request is sent again, or 0 if it must not be. A call of a function is
// never sent again, since its caller wants to see the refusal.
func (c *client) retryPause(request *http.Request, response *http.Response) time.Duration {
	isCall := c.base != "" || request.Method == http.MethodPost && strings.HasSuffix(request.URL.Path, "/invoke")
	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	pause := time.Duration(seconds) * time.Second
	if isCall || response.StatusCode != http.StatusTooManyRequests || pause <= 0 || pause > maxRetryPause {
		return 0
	}
	return pause + rand.N(pause/2) // so that commands which were refused together do not come back together
}
