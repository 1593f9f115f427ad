package selfservice

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/internal/console/api"
)

func stageCommand() *cobra.Command {
	list := &cobra.Command{
		Use: "list FUNCTION", Short: "List a function's stages",
		Args: cobra.ExactArgs(1), ValidArgsFunction: completeFunctions(),
	}
	return group("stage", "Run revisions beside production, each with a host and variables of its own",
		define(list, listStages), setStageCommand(), deleteStageCommand())
}

func stagePath(function, stage string) string {
	return functionPath(function) + "/stages/" + url.PathEscape(stage)
}

func listStages(s *session, args []string) error {
	var stages []api.FunctionStage
	answer, err := s.call(s.ctx, "GET", functionPath(args[0])+"/stages", nil, &stages)
	if err != nil {
		return err
	}
	return s.result(answer, func() {
		s.table("STAGE,REVISION,ACCESS,VARIABLES,URL", each(stages, stageRow),
			"There is no stage but production; tenon stage set "+args[0]+" staging makes one.")
	})
}

func stageRow(stage api.FunctionStage) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(stage.Env)), maps.Keys(stage.SecretEnv))
	slices.Sort(names)
	return []string{
		stage.Name, strconv.Itoa(stage.Revision), accessWord(stage.Public),
		cmp.Or(strings.Join(names, ","), "-"), *cmp.Or(stage.AppURL, new("-")),
	}
}

func accessWord(public bool) string {
	if public {
		return "public"
	}
	return "private"
}

func setStageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "set FUNCTION STAGE", Short: "Make or change a stage",
		Args: cobra.ExactArgs(2), ValidArgsFunction: completeFunctions(),
		Example: "  tenon stage set api staging --secret DB_URL=DB_URL_STAGING --env MODE=test\n" +
			"  tenon stage set api pr-123 --revision 7 --public",
	}
	var changes api.StageChanges
	flags := cmd.Flags()
	flags.IntVar(&changes.Revision, "revision", 0, "the revision that it runs (at first, the one in production)")
	public := flags.Bool("public", false, "serve it to anyone; --public=false makes it private again")
	env := flags.StringArrayP("env", "e", nil, "a variable of its own as NAME=VALUE, or NAME- to remove one")
	secrets := flags.StringArray("secret", nil, "a variable from a secret as NAME=SECRET, or NAME- to remove one")
	flags.BoolVar(&changes.NoCheck, "no-check", false, "switch without loading the revision first")
	return define(cmd, func(s *session, args []string) (err error) {
		if flags.Changed("public") {
			changes.Public = public
		}
		if changes.Env, err = assignments("--env", "VALUE", *env); err != nil {
			return err
		}
		if changes.SecretEnv, err = assignments("--secret", "SECRET", *secrets); err != nil {
			return err
		}
		var stage api.UpdatedStage
		answer, err := s.call(s.ctx, "PUT", stagePath(args[0], args[1]), changes, &stage)
		if err != nil {
			return err
		}
		return s.result(answer, func() {
			s.describeStage(args[0], stage.FunctionStage, stage.Live)
			s.noteUnchecked(stage.Unchecked)
		})
	})
}

// assignments parses a flag's values, each NAME=VALUE, or NAME- for nil. what is the flag's word for VALUE.
func assignments(flag, what string, texts []string) (map[string]*string, error) {
	all := map[string]*string{}
	for _, text := range texts {
		if name, value, ok := strings.Cut(text, "="); ok {
			all[name] = &value
		} else if name, ok := strings.CutSuffix(text, "-"); ok {
			all[name] = nil
		} else {
			return nil, fail(cli.ExitUsage, "%s is %q; write NAME=%s, or NAME- to remove it", flag, text, what)
		}
	}
	return all, nil
}

// describeStage prints a stage's revision, and where it is served.
func (s *session) describeStage(function string, stage api.FunctionStage, live bool) {
	s.print("The stage %s of %s has revision %d, and is %s.",
		stage.Name, function, stage.Revision, accessWord(stage.Public))
	if stage.AppURL != nil {
		s.print("  %s", *stage.AppURL)
	}
	if !live {
		s.note("Not every router has the change yet.")
	}
}

// noteUnchecked passes on why the console has switched to code without loading it, if it has.
func (s *session) noteUnchecked(why string) {
	if why != "" {
		s.note("Warning: %s.", why)
	}
}

func deleteStageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "delete FUNCTION STAGE", Short: "Delete a stage, with its variables; its revision stays",
		Args: cobra.ExactArgs(2), ValidArgsFunction: completeFunctions(),
	}
	return define(cmd, func(s *session, args []string) error {
		return s.delete(stagePath(args[0], args[1]), "Deleted the stage "+args[1]+" of "+args[0]+".")
	})
}
