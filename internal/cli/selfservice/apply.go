package selfservice

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/internal/cli/project"
	"github.com/tenon-faas/tenon/internal/cli/source"
	"github.com/tenon-faas/tenon/internal/console/api"
)

// application is one run of tenon apply, with its flags.
type application struct {
	*session
	project.Options
	file        string
	dryRun, yes bool
}

func applyCommand() *cobra.Command {
	a := &application{}
	cmd := &cobra.Command{
		Use: "apply", Short: "Make your functions match " + source.ProjectFile, Args: cobra.NoArgs,
		Long: "Show how your functions differ from " + source.ProjectFile + ", and change them to match it.\n" +
			"A setting that the file leaves out goes back to its default. A second run changes nothing.",
		Example: "  tenon apply --dry-run\n  tenon apply --stage staging\n  tenon apply --prune --yes",
	}
	flags := cmd.Flags()
	flags.StringVarP(&a.file, "file", "f", source.ProjectFile, "the project file, or its folder")
	flags.BoolVar(&a.dryRun, "dry-run", false, "show what differs, and change nothing")
	flags.StringVar(&a.Stage, "stage", "", "deploy to this stage, and leave production alone")
	flags.BoolVar(&a.Prune, "prune", false, "delete the functions, stages and schedules that the file lacks")
	flags.BoolVarP(&a.yes, "yes", "y", false, "do not ask before deleting, as when the input is no terminal")
	flags.BoolVar(&a.NoCheck, "no-check", false, noCheckUsage)
	return define(cmd, func(s *session, _ []string) (err error) {
		a.session = s
		if a.Stage, err = stageFlag(cmd, a.Stage); err != nil {
			return err
		}
		return a.run()
	})
}

func (a *application) run() error {
	p, err := project.Load(a.file)
	if err != nil {
		return a.refuse(err)
	}
	console := projectConsole{a.session}
	tenant, err := project.Observe(a.ctx, console, p, a.Options)
	if err != nil {
		return err
	}
	plan, err := p.Plan(tenant, a.Options)
	if err != nil {
		return a.refuse(err)
	}
	a.showPlan(plan)
	if !a.dryRun {
		deletions := plan.Count(func(c *project.Change) bool { return c.Action == project.Delete })
		question := fmt.Sprintf("Go on, with %s? A function's revisions and logs go with it.",
			cli.Counted(deletions, "deletion"))
		if err := a.confirm(a.yes || deletions == 0, question); err != nil {
			return err
		}
		plan.Run(a.ctx, console, func(c *project.Change) { a.showOutcome(p.Path, c) })
	}
	return a.conclude(p.Path, plan)
}

// refuse returns the error for a project that cannot be applied.
func (a *application) refuse(err error) error {
	mistakes, ok := errors.AsType[*project.Mistakes](err)
	if !ok {
		return fail(cli.ExitUsage, "%v", err)
	}
	if a.json {
		_ = cli.WriteJSON(a.out, mistakes)
	}
	a.note("%v", mistakes)
	return fail(exitRefused, "nothing was changed, since %s has %s", mistakes.File,
		cli.Counted(len(mistakes.All), "mistake"))
}

// show prints a line of the result. With --output json it is a note, so that a person sees what they are asked about.
func (a *application) show(format string, args ...any) {
	if a.json {
		a.note(format, args...)
	} else {
		a.print(format, args...)
	}
}

func (a *application) showPlan(plan *project.Plan) {
	signs := map[string]string{project.Create: "+", project.Update: "~", project.Delete: "-"}
	for _, c := range plan.Changes {
		a.show("%s %s", signs[c.Action], c.Subject())
		for _, d := range c.Differences {
			if c.Action == project.Create || d.From == "" {
				a.show("    %s: %s", d.Field, cmp.Or(d.To, "none"))
			} else {
				a.show("    %s: %s → %s", d.Field, d.From, cmp.Or(d.To, "none"))
			}
		}
	}
	for _, note := range plan.Notes {
		a.note("%s", note)
	}
}

func (a *application) showOutcome(file string, c *project.Change) {
	switch c.Outcome {
	case project.Failed:
		if c.Line != 0 {
			file += ":" + strconv.Itoa(c.Line)
		}
		a.note("Could not %s the %s (%s):\n  %v", c.Action, c.Subject(), file,
			strings.ReplaceAll(c.Err.Error(), "\n", "\n  "))
	case project.Skipped:
		a.note("Did not %s the %s.", c.Action, c.Subject())
	default:
		verbs := map[string]string{project.Create: "Created", project.Update: "Updated", project.Delete: "Deleted"}
		line := verbs[c.Action] + " the " + c.Subject()
		if c.Revision != 0 {
			line += ": revision " + strconv.Itoa(c.Revision)
		}
		a.show("%s", strings.TrimSpace(line+". "+c.URL))
		if c.Warning != "" {
			a.note("  %s", c.Warning)
		}
	}
}

// conclude prints the result. If something has failed, the exit code is that of code which has, or else of the first.
func (a *application) conclude(file string, plan *project.Plan) error {
	if a.json {
		if err := cli.WriteJSON(a.out, plan); err != nil {
			return err
		}
	}
	counts, code := map[string]int{}, 0
	for _, c := range plan.Changes {
		counts[c.Outcome]++
		exit, ok := errors.AsType[cli.Exit](c.Err)
		if ok && (code == 0 || exit.Code == exitFunction) {
			code = exit.Code
		}
	}
	all := cli.Counted(len(plan.Changes), "change")
	switch {
	case len(plan.Changes) == 0:
		a.show("Nothing to change: %s as in %s.", cli.Counted(len(plan.Unchanged), "function"), file)
	case a.dryRun:
		a.show("%s to make; this was a dry run.", all)
	case counts[project.Done] == len(plan.Changes):
		a.show("Made %s.", all)
	default:
		return fail(cmp.Or(code, cli.ExitFailure), "of %s, %d made, %d failed and %d skipped; apply again for the rest",
			all, counts[project.Done], counts[project.Failed], counts[project.Skipped])
	}
	return nil
}

// projectConsole implements [project.Console].
type projectConsole struct{ *session }

func (c projectConsole) Call(ctx context.Context, method, path string, in, answer any) error {
	_, err := c.call(ctx, method, path, in, answer)
	return err
}

func (c projectConsole) Deploy(ctx context.Context, d project.Deployment) (api.Updated, error) {
	f, _, err := c.sendCode(ctx, d, false)
	return f, err
}

func (c projectConsole) Download(ctx context.Context, function string, revision int, to io.Writer) error {
	path := functionPath(function) + "/archive"
	if revision != 0 {
		path += "?revision=" + strconv.Itoa(revision)
	}
	request, err := c.request(ctx, "GET", path, nil)
	if err != nil {
		return err
	}
	body, err := c.open(request)
	if err != nil {
		return err
	}
	defer body.Close()
	if _, err := io.Copy(to, body); err != nil {
		return fail(exitUnavailable, "the download of %s was cut short (%v); try again", function, err)
	}
	return nil
}
