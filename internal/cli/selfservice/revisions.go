package selfservice

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/internal/console/api"
)

func revisionsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "revisions NAME", Short: "List a function's kept revisions, with their stages and addresses",
		Args: cobra.ExactArgs(1), ValidArgsFunction: completeFunctions(),
	}
	return define(cmd, func(s *session, args []string) error {
		var revisions []api.Revision
		answer, err := s.call(s.ctx, "GET", functionPath(args[0])+"/revisions", nil, &revisions)
		if err != nil {
			return err
		}
		return s.result(answer, func() {
			s.table("REVISION,CREATED,SOURCE,STAGES,URL,NOTE", each(revisions, revisionRow),
				"It has no revision yet; its next change makes one.")
		})
	})
}

func revisionRow(r api.Revision) []string {
	var note string
	switch {
	case r.BuildFailed:
		note = "did not build"
	case r.Failure != "":
		note = "did not load"
	}
	return []string{
		strconv.Itoa(r.Revision), relative(&r.CreatedAt), cmp.Or(r.ArchiveFilename, r.SourceType),
		cmp.Or(strings.Join(r.Stages, ","), "-"), *cmp.Or(r.AppURL, new("-")), note,
	}
}

func rollbackCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "rollback NAME [REVISION]", Short: "Go back to an earlier revision, by default to the one before",
		Args: cobra.RangeArgs(1, 2), ValidArgsFunction: completeFunctions(),
	}
	var back api.Rollback
	cmd.Flags().StringVar(&back.Stage, "stage", "", "the stage that goes back (default: production)")
	cmd.Flags().BoolVar(&back.NoCheck, "no-check", false, noCheckUsage)
	return define(cmd, func(s *session, args []string) (err error) {
		back.Revision, err = strconv.Atoi(argOr(args, 1, "0"))
		if err != nil {
			return fail(cli.ExitUsage, "the revision is %q; write one of the numbers that tenon revisions %s lists",
				args[1], args[0])
		}
		if back.Stage, err = stageFlag(cmd, back.Stage); err != nil {
			return err
		}
		var f api.Updated
		answer, err := s.call(s.ctx, "POST", functionPath(args[0])+"/rollback", back, &f)
		if err != nil {
			return s.failure(err)
		}
		return s.result(answer, func() { s.describeChange("Rolled back", back.Stage, f) })
	})
}
