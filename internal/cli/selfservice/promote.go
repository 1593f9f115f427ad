package selfservice

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/internal/console/api"
)

// defaultStage is the stage that is promoted if none is named.
const defaultStage = "staging"

func promoteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "promote NAME", Short: "Move a tested revision to production or another stage, with no new build",
		Args: cobra.ExactArgs(1), ValidArgsFunction: completeFunctions(),
		Example: "  tenon promote api\n  tenon promote api --revision 7 --to staging\n" +
			"  tenon promote api --gradual --share 5 --step 20 --interval 2m --wait",
	}
	var p api.Promotion
	flags := cmd.Flags()
	flags.StringVar(&p.From, "from", "", "the stage whose revision moves on (default: "+defaultStage+")")
	flags.IntVar(&p.Revision, "revision", 0, "the revision that moves on; with --from, the one that this must have")
	flags.StringVar(&p.To, "to", tenonv1.Production, "the stage that gets it")
	flags.BoolVar(&p.NoCheck, "no-check", false, "switch without loading the revision first")
	read := rolloutFlags(flags)
	return define(cmd, func(s *session, args []string) error {
		how, err := read()
		if err != nil {
			return err
		}
		if flags.Changed("revision") && p.Revision < 1 {
			return fail(cli.ExitUsage, "--revision is %d; write one of the numbers that tenon revisions %s lists",
				p.Revision, args[0])
		}
		if p.Revision == 0 {
			p.From = cmp.Or(p.From, defaultStage)
		}
		return s.promote(args[0], p, how)
	})
}

// promote prints which settings a promotion changes, and makes it. With a plan, that starts a roll-out.
func (s *session) promote(name string, p api.Promotion, how gradual) error {
	p.To = cmp.Or(p.To, tenonv1.Production)
	p.Rollout = how.plan
	var revisions []api.Revision
	if _, err := s.call(s.ctx, "GET", functionPath(name)+"/revisions", nil, &revisions); err != nil {
		return err
	}
	var old, next api.Revision
	for _, r := range revisions {
		if slices.Contains(r.Stages, p.To) {
			old = r
		}
		if r.Revision == p.Revision || p.Revision == 0 && slices.Contains(r.Stages, p.From) {
			next = r
		}
	}
	// The request names the revision, so that it is refused if the stage has moved since the comparison.
	p.Revision = cmp.Or(p.Revision, next.Revision)
	var f api.Updated
	answer, err := s.call(s.ctx, "POST", functionPath(name)+"/promote", p, &f)
	if err != nil {
		return err
	}
	rolling := how.plan != nil && !f.Unchanged && f.Rollout != nil
	if !s.json {
		s.describePromotion(f, p.To, rolling)
		s.printSettingChanges(old, next)
		s.noteUnchecked(f.Unchecked)
	}
	if rolling && how.wait {
		return s.awaitRollout(name, *f.Rollout)
	}
	return s.result(answer, func() {
		if rolling {
			s.note("Follow it with: tenon rollout status %s --wait", name)
		}
	})
}

func (s *session) describePromotion(f api.Updated, to string, rolling bool) {
	at := slices.IndexFunc(f.Stages, func(stage api.FunctionStage) bool { return stage.Name == to })
	switch {
	case at >= 0:
		s.describeStage(f.Name, f.Stages[at], f.Live)
	case rolling:
		s.print("%s", rolloutLine(f.Name, *f.Rollout))
	case f.Unchanged:
		s.print("%s has revision %d in production already.", f.Name, f.Revision)
	default:
		s.describe("Promoted", f.Summary, f.Live)
	}
}

func (s *session) printSettingChanges(old, next api.Revision) {
	if old.Revision == 0 || next.Revision == 0 || old.Revision == next.Revision {
		return
	}
	changes := settingChanges(old, next)
	if len(changes) == 0 {
		s.print("The settings are those of revision %d.", old.Revision)
		return
	}
	s.print("Settings that differ from revision %d:", old.Revision)
	for _, change := range changes {
		s.print("  %s", change)
	}
}

// settingChanges returns a line for each setting in which two revisions differ. It leaves out the variables' values,
// since the lines end up in the logs of CI.
func settingChanges(old, next api.Revision) (lines []string) {
	for _, setting := range [][3]string{
		{"entrypoint", old.Entrypoint, next.Entrypoint},
		{"timeout", strconv.Itoa(old.Timeout), strconv.Itoa(next.Timeout)},
		{"memory", old.Memory, next.Memory},
	} {
		if name, from, to := setting[0], setting[1], setting[2]; from != to {
			lines = append(lines, fmt.Sprintf("~ %s: %s → %s", name, cmp.Or(from, "default"), cmp.Or(to, "default")))
		}
	}
	before, after := variablesOf(old), variablesOf(next)
	either := maps.Clone(before)
	maps.Copy(either, after)
	for _, name := range slices.Sorted(maps.Keys(either)) {
		from, had := before[name]
		to, has := after[name]
		line := "variable " + name
		if to.secret != "" {
			line += ", from the secret " + to.secret
		}
		switch {
		case !had:
			lines = append(lines, "+ "+line)
		case !has:
			lines = append(lines, "- "+line)
		case from != to:
			lines = append(lines, "~ "+line)
		}
	}
	return lines
}

// variable has either a value or the name of a secret.
type variable struct{ value, secret string }

func variablesOf(r api.Revision) map[string]variable {
	all := map[string]variable{}
	for name, value := range r.Env {
		all[name] = variable{value: value}
	}
	for _, name := range r.Secrets {
		all[name] = variable{secret: name}
	}
	for name, secret := range r.SecretEnv {
		all[name] = variable{secret: secret}
	}
	return all
}
