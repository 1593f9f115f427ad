package selfservice

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/internal/cli/project"
	"github.com/tenon-faas/tenon/internal/console/api"
)

const noCheckUsage = "switch without loading the code first"

// settingFlags defines the flags for a function's settings, and returns a function that reads those that were given.
func settingFlags(flags *pflag.FlagSet) func() (project.Fields, error) {
	values := map[string]any{
		"entrypoint": flags.String("entrypoint", "", "the handler, such as app.main"),
		"route": flags.String("route", "",
			"the path under your prefix, such as /users/{id}; a final /* takes all below"),
		"methods": flags.StringSlice("methods", nil, "the route's methods (GET at first)"),
		"public":  flags.Bool("public", false, "serve it to anyone; --public=false makes it private again"),
		"timeout": flags.Int("timeout", 0, "the seconds that a call may take (60 at first)"),
		"memory":  flags.String("memory", "", "its memory limit, such as 512Mi"),
		"ttl":     flags.String("ttl", "", `when it is deleted, such as 30m or 7d; "" for never`),
		"secrets": flags.StringSlice("secrets", nil, `all the secrets that it gets, as variables; "" for none`),
	}
	values["public-async"] = flags.Bool("public-async", false,
		"let callers with no credential have their calls stored")
	variables := flags.StringArrayP("env", "e", nil, "a variable as NAME=VALUE, or NAME- to remove one")
	secrets := flags.StringArray("secret", nil, "a variable from a secret as NAME=SECRET, or NAME- to remove one")
	noCheck := flags.Bool("no-check", false, noCheckUsage)
	return func() (given project.Fields, err error) {
		given = project.Fields{}
		for name, value := range values {
			if flags.Changed(name) {
				given[strings.ReplaceAll(name, "-", "_")] = value
			}
		}
		if *noCheck {
			given["no_check"] = true
		}
		if flags.Changed("env") {
			given["env"], err = assignments("--env", "VALUE", *variables)
		}
		if flags.Changed("secret") && err == nil {
			given["secret_env"], err = assignments("--secret", "SECRET", *secrets)
		}
		return given, err
	}
}

func setCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "set NAME", Short: "Change a function's settings",
		Args: cobra.ExactArgs(1), ValidArgsFunction: completeFunctions(),
		Example: "  tenon set hello --public\n  tenon set hello --env MODE=fast --secrets API_TOKEN\n" +
			"  tenon set hello --secret DB_URL=DB_URL_LIVE",
	}
	read := settingFlags(cmd.Flags())
	return define(cmd, func(s *session, args []string) error {
		given, err := read()
		if err != nil {
			return err
		}
		if len(given) == 0 || len(given) == 1 && given["no_check"] != nil {
			return fail(cli.ExitUsage, "nothing to change; tenon set --help lists the settings")
		}
		var f api.Updated
		answer, err := s.call(s.ctx, "PATCH", functionPath(args[0]), given, &f)
		if err != nil {
			return s.failure(err)
		}
		return s.result(answer, func() { s.describeChange("Changed", "", f) })
	})
}

// describe prints a function's revision, and where it is served now.
func (s *session) describe(what string, f api.Summary, live bool) {
	s.print("%s %s: revision %d, %s.", what, f.Name, f.Revision, f.Language)
	if f.Public && f.URL != "" {
		s.print("  %s %s", strings.Join(f.Methods, ","), f.Address())
	} else if f.URL != "" {
		s.print(
			"  It is private. Call it with: tenon invoke %s\n  To serve it to anyone at %s: tenon set %[1]s --public",
			f.Name, f.Address())
	}
	if !live {
		s.note("Not every router has the change yet.")
	}
}
