package selfservice

import (
	"cmp"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/internal/console/api"
)

func secretCommand() *cobra.Command {
	names := complete("/secrets", func(all []api.Secret) []string {
		return each(all, func(s api.Secret) string { return s.Name })
	})
	set := &cobra.Command{
		Use: "set NAME", Short: "Set a secret to what is typed, or to standard input",
		Args: cobra.ExactArgs(1), ValidArgsFunction: names,
		Example: "  tenon secret set API_TOKEN <token.txt\n  tenon set hello --secrets API_TOKEN",
	}
	list := &cobra.Command{Use: "list", Short: "List the secrets, and who gets each", Args: cobra.NoArgs}
	remove := &cobra.Command{
		Use: "delete NAME", Short: "Delete a secret",
		Args: cobra.ExactArgs(1), ValidArgsFunction: names,
	}
	return group("secret", "Keep values that functions get as variables, and that nobody reads back",
		define(set, setSecret), define(list, listSecrets), define(remove, deleteSecret))
}

func deleteSecret(s *session, args []string) error {
	return s.delete("/secrets/"+url.PathEscape(args[0]), "Deleted the secret "+args[0]+".")
}

func setSecret(s *session, args []string) error {
	value, err := s.readSecret("Value: ")
	if err != nil {
		return err
	}
	if value == "" || !utf8.ValidString(value) {
		return fail(cli.ExitUsage,
			"the value is empty, or not UTF-8; type or pipe in a text, and encode binary data as base64")
	}
	var set api.SecretSet
	answer, err := s.call(s.ctx, "PUT", "/secrets/"+url.PathEscape(args[0]), api.SecretValue{Value: &value}, &set)
	if err != nil {
		return err
	}
	return s.result(answer, func() {
		s.print("Set the secret %s.", set.Name)
		if set.Created {
			s.note("A function gets it with: tenon set FUNCTION --secrets %s", set.Name)
		}
	})
}

func listSecrets(s *session, _ []string) error {
	var secrets []api.Secret
	answer, err := s.call(s.ctx, "GET", "/secrets", nil, &secrets)
	if err != nil {
		return err
	}
	return s.result(answer, func() {
		s.table("NAME,FUNCTIONS", each(secrets, func(secret api.Secret) []string {
			return []string{secret.Name, cmp.Or(strings.Join(secret.Functions, ","), "-")}
		}), "There is no secret yet; tenon secret set NAME makes one.")
	})
}
