package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/tenon-faas/tenon/internal/console/api"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
)

const (
	logLineTarget   = 0.85
	loggingFunction = `module.exports = async () => {
	console.log("handled a call");
	return { status: 200, body: "hello" };
};`
	// largeBody is 1 MiB, as an expression in JavaScript.
	largeBody     = `Buffer.alloc(1 << 20, "hello")`
	largeFunction = "const body = " + largeBody + ";\nmodule.exports = async () => ({ status: 200, body });"
)

// callCase is a function, and the peer whose rate of warm calls it is compared with.
type callCase struct {
	// name is the benchmark's, and what is the row's.
	name, what string
	runtime    runtimes.Language
	code       string
	peer       peer
	// path picks nginx's settings.
	path   string
	target float64
}

func callCases() []callCase {
	small := func(runtime runtimes.Language, p peer, target float64) callCase {
		l := builtIn(runtime)
		return callCase{"calls-" + string(runtime), "warm calls, " + l.name, runtime, l.code, p, "/", target}
	}
	return []callCase{
		small(runtimes.Python, uvicorn(), 0.8),
		small(runtimes.Ruby, puma(), 0.8),
		small(runtimes.NodeJS, nodeHTTP(`"hello"`), 0.9),
		small(runtimes.PHP, phpFPM(), 1.2),
		{"large-answer", "answers of 1 MiB", runtimes.NodeJS, largeFunction, nodeHTTP(largeBody), "/large", 1},
	}
}

// calls alternates between a console function and its peer behind nginx.
func (b *instanceBench) calls(ctx context.Context, c callCase) ([]row, error) {
	theirs, stop, err := c.peer.start(ctx)
	if err != nil {
		return nil, err
	}
	defer stop()
	theirs += c.path
	ours, err := b.publicFunction(ctx, c.runtime, c.code)
	if err != nil {
		return nil, err
	}
	if err := checkSameAnswer(ctx, theirs, ours); err != nil {
		return nil, err
	}
	rates, ratios, err := measureRates(ctx, []string{theirs, ours}, b.rounds)
	if err != nil {
		return nil, err
	}
	detail := fmt.Sprintf("%.0f/s against %.0f/s of nginx with %s", rates[1], rates[0], c.peer.name)
	return []row{atLeast(c.what, ratios[1], detail, c.target)}, nil
}

// logLine alternates between a function that logs a line in each call, and one that logs nothing.
func (b *instanceBench) logLine(ctx context.Context) ([]row, error) {
	silent, silentErr := b.publicFunction(ctx, runtimes.NodeJS, nodeJS().code)
	logging, err := b.publicFunction(ctx, runtimes.NodeJS, loggingFunction)
	if err := cmp.Or(silentErr, err); err != nil {
		return nil, err
	}
	if err := checkSameAnswer(ctx, silent, logging); err != nil {
		return nil, err
	}
	rates, ratios, err := measureRates(ctx, []string{silent, logging}, b.rounds)
	if err != nil {
		return nil, err
	}
	detail := fmt.Sprintf("%.0f/s against %.0f/s with no line", rates[1], rates[0])
	return []row{atLeast("warm calls that log a line, Node.js", ratios[1], detail, logLineTarget)}, nil
}

// publicFunction deploys code as a new console user on the plan team, and returns the function's URL.
func (p *platform) publicFunction(ctx context.Context, runtime runtimes.Language, code string) (string, error) {
	u, err := p.userOn(ctx, "team")
	if err != nil {
		return "", err
	}
	answer, err := u.api(ctx, http.MethodPost, "/functions", map[string]any{
		"name":     "measured",
		"language": runtime,
		"code":     code,
		"public":   true,
	})
	var created api.Created
	err = cmp.Or(err, json.Unmarshal([]byte(answer), &created))
	return created.URL, err
}

// checkSameAnswer makes sure that the two sides of a comparison do the same work.
func checkSameAnswer(ctx context.Context, a, b string) error {
	_, first, firstErr := get(ctx, http.DefaultClient, a)
	_, second, err := get(ctx, http.DefaultClient, b)
	if err = cmp.Or(firstErr, err); err == nil && (first != second || !strings.HasPrefix(first, hello)) {
		err = fmt.Errorf("%s answers %.80q, and %s answers %.80q", a, first, b, second)
	}
	return err
}
