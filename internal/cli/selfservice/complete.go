package selfservice

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/console/api"
)

// complete offers, for the first argument, the names that the console has at path.
func complete[T any](path string, names func(T) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
		var answer T
		if c, err := savedClient(); err == nil && len(args) == 0 {
			ctx, cancel := context.WithTimeout(cmd.Context(), 3*time.Second)
			defer cancel()
			_, _ = c.call(ctx, "GET", path, nil, &answer)
		}
		return names(answer), cobra.ShellCompDirectiveNoFileComp
	}
}

// completeFlag offers a fixed list of values for a flag.
func completeFlag(cmd *cobra.Command, flag string, values []string) {
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
}

func completeFunctions() cobra.CompletionFunc {
	return complete("/overview", func(o api.Overview) []string {
		return each(o.Functions, func(f api.Summary) string { return f.Name })
	})
}
