package selfservice

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/internal/console/api"
)

// A roll-out is polled ten times in an interval, but within these bounds. A console that is away for less than
// maxAbsence, as during an upgrade, does not end the wait.
const (
	minRolloutPoll, maxRolloutPoll = 250 * time.Millisecond, 3 * time.Second
	maxAbsence                     = 5 * time.Minute
)

const waitUsage = "wait for the roll-out's end, and exit with 6 if it rolls back"

// gradual is what the flags of a roll-out ask for.
type gradual struct {
	// plan is nil without --gradual.
	plan *api.RolloutPlan
	wait bool
}

// rolloutFlags defines --gradual and the flags that go with it, and returns a function that reads them after parsing.
func rolloutFlags(flags *pflag.FlagSet) func() (gradual, error) {
	plan := &api.RolloutPlan{}
	on := flags.Bool("gradual", false, "move production's calls in steps, and back if too many fail")
	flags.IntVar(&plan.Share, "share", api.DefaultShare, "the percentage of the calls that it gets at once")
	flags.IntVar(&plan.Step, "step", 0, "the percentage that each step adds (default: the share)")
	flags.StringVar(&plan.Interval, "interval", api.DefaultInterval, "the time between steps")
	plan.MaxErrors = flags.Int("max-errors", api.DefaultMaxErrors,
		"the percentage of failed calls above which all go back")
	wait := flags.Bool("wait", false, waitUsage)
	return func() (gradual, error) {
		for _, name := range []string{"share", "step", "interval", "max-errors", "wait"} {
			if flags.Changed(name) && !*on {
				return gradual{}, fail(cli.ExitUsage, "--%s is about a roll-out; add --gradual", name)
			}
		}
		if !*on {
			return gradual{}, nil
		}
		if plan.Share == 0 { // the API would take that for the default
			return gradual{}, fail(cli.ExitUsage, "--share is 0; use a percentage from 1 to 100")
		}
		if _, err := plan.Complete(); err != nil {
			return gradual{}, fail(cli.ExitUsage, "%v", err)
		}
		return gradual{plan: plan, wait: *wait}, nil
	}
}

func rolloutCommand() *cobra.Command {
	about := func(use, short string) *cobra.Command {
		return &cobra.Command{Use: use, Short: short, Args: cobra.ExactArgs(1), ValidArgsFunction: completeFunctions()}
	}
	status := about("status NAME", "Show the roll-out that is under way, or else the last")
	wait := status.Flags().Bool("wait", false, waitUsage)
	return group("rollout", "Follow or end a gradual roll-out",
		define(status, func(s *session, args []string) error { return s.showRollout("GET", args[0], *wait) }),
		define(about("cancel NAME", "Give all calls back to the old revision"), cancelRollout),
		define(about("finish NAME", "Give all calls to the new revision now"), finishRollout))
}

func rolloutPath(name string) string { return functionPath(name) + "/rollout" }

func cancelRollout(s *session, args []string) error { return s.showRollout("DELETE", args[0], false) }

// showRollout prints the roll-out that a request answers with.
func (s *session) showRollout(method, name string, wait bool) error {
	var r api.Rollout
	answer, err := s.call(s.ctx, method, rolloutPath(name), nil, &r)
	if err != nil {
		return err
	}
	if !wait {
		return s.result(answer, func() { s.print("%s\n  %s", rolloutLine(name, r), r.Message) })
	}
	if r.State == api.RolloutRunning {
		s.note("%s", rolloutLine(name, r))
	}
	return s.awaitRollout(name, r)
}

func finishRollout(s *session, args []string) error {
	var r api.Rollout
	if _, err := s.call(s.ctx, "GET", rolloutPath(args[0]), nil, &r); err != nil {
		return err
	}
	if r.State != api.RolloutRunning {
		return fail(exitRefused, "no roll-out is under way. %s", rolloutLine(args[0], r))
	}
	return s.promote(args[0], api.Promotion{Revision: r.To}, gradual{})
}

func rolloutLine(name string, r api.Rollout) string {
	switch r.State {
	case api.RolloutRunning:
		return fmt.Sprintf("Rolling out %s: revision %d has %d%% of the calls, and revision %d the rest.",
			name, r.To, r.Share, r.From)
	case api.RolloutSucceeded:
		return fmt.Sprintf("The roll-out of revision %d of %s has succeeded.", r.To, name)
	case api.RolloutRolledBack:
		return fmt.Sprintf("The roll-out of revision %d of %s has rolled back to revision %d.", r.To, name, r.From)
	}
	return fmt.Sprintf("The roll-out of revision %d of %s was cancelled.", r.To, name)
}

// awaitRollout notes each step of a roll-out, and prints its end. It fails unless the roll-out succeeds.
func (s *session) awaitRollout(name string, last api.Rollout) error {
	interval, _ := time.ParseDuration(last.Interval)
	answered := time.Now()
	for lifecycle.Sleep(s.ctx, min(max(interval/10, minRolloutPoll), maxRolloutPoll)) {
		var now api.Rollout
		answer, err := s.call(s.ctx, "GET", rolloutPath(name), nil, &now)
		switch {
		case exitsWith(err, exitUnavailable) && time.Since(answered) < maxAbsence:
			continue
		case err != nil:
			return err
		case now.To != last.To || !now.StartedAt.Equal(last.StartedAt):
			return fail(exitRefused, "another roll-out has followed that of revision %d; tenon revisions %s shows "+
				"what production has", last.To, name)
		case now.State != api.RolloutRunning:
			return s.endRollout(name, answer, now)
		case now.Share != last.Share:
			s.note("%s", rolloutLine(name, now))
		case now.Message != last.Message:
			s.note("  %s", now.Message)
		}
		last = now
		answered = time.Now()
	}
	return fail(cli.ExitFailure, "stopped waiting; the roll-out goes on, and tenon rollout status %s shows it", name)
}

func (s *session) endRollout(name string, answer []byte, r api.Rollout) error {
	err := s.result(answer, func() { s.print("%s", rolloutLine(name, r)) })
	switch {
	case err != nil, r.State == api.RolloutSucceeded:
		return err
	case r.State == api.RolloutRolledBack:
		return fail(exitFunction, "%s To see those calls: tenon requests %s --failed", r.Message, name)
	}
	return fail(exitRefused, "%s", r.Message)
}
