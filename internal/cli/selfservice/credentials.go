package selfservice

import (
	"cmp"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/internal/console/api"
)

func secretCommand() *cobra.Command {
	names := complete("/secrets", func(all []api.Secret) []string { return each(all, func(s api.Secret) string { return s.Name }) })
	return group("secret", "Keep values that functions get as variables, and that nobody reads back",
		define(&cobra.Command{
			Use: "set NAME", Short: "Set a secret to what is typed, or to standard input", Args: cobra.ExactArgs(1), ValidArgsFunction: names,
			Example: "  tenon secret set API_TOKEN <token.txt\n  tenon set hello --secrets API_TOKEN",
		}, setSecret),
		define(&cobra.Command{Use: "list", Short: "List the secrets, and who gets each", Args: cobra.NoArgs}, listSecrets),
		define(&cobra.Command{Use: "delete NAME", Short: "Delete a secret", Args: cobra.ExactArgs(1), ValidArgsFunction: names}, func(s *session, args []string) error {
			return s.delete("/secrets/"+url.PathEscape(args[0]), "Deleted the secret "+args[0]+".")
		}))
}

func setSecret(s *session, args []string) error {
	value, err := s.readSecret("Value: ")
	if err != nil {
		return err
	}
	if value == "" || !utf8.ValidString(value) {
		return fail(cli.ExitUsage, "the value is empty, or not UTF-8; type or pipe in a text, and encode binary data as base64")
	}
	var set api.SecretSet
	answer, err := s.call(s.ctx, "PUT", "/secrets/"+url.PathEscape(args[0]), api.SecretValue{Value: &value}, &set)
	if err != nil {
		return err
	}
	return s.result(answer, func() {
		if s.print("Set the secret %s.", set.Name); set.Created {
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

func keyCommand() *cobra.Command {
	ids := complete("/keys", func(all []api.Key) []string {
		return each(all, func(k api.Key) string { return cobra.CompletionWithDesc(k.ID, k.Name) })
	})
	return group("key", "Manage API keys, for scripts and other programs", createKeyCommand(),
		define(&cobra.Command{Use: "list", Short: "List the keys", Args: cobra.NoArgs}, listKeys),
		define(&cobra.Command{Use: "revoke ID", Aliases: []string{"delete"}, Short: "Revoke a key, at once", Args: cobra.ExactArgs(1), ValidArgsFunction: ids},
			func(s *session, args []string) error {
				return s.delete("/keys/"+url.PathEscape(args[0]), "Revoked the key "+args[0]+".")
			}))
}

func createKeyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "create NAME", Short: "Make a key, and print it this once", Args: cobra.ExactArgs(1), Example: "  tenon key create ci --scopes deploy,invoke --ttl 90d",
	}
	scopes := cmd.Flags().StringSlice("scopes", []string{"invoke"}, "any of: "+strings.Join(account.Scopes(), ", "))
	_ = cmd.RegisterFlagCompletionFunc("scopes", cobra.FixedCompletions(account.Scopes(), cobra.ShellCompDirectiveNoFileComp))
	ttl := cmd.Flags().String("ttl", "", "when it expires, such as 90d (default never)")
	return define(cmd, func(s *session, args []string) error {
		var key api.Key
		answer, err := s.call(s.ctx, "POST", "/keys", api.NewKey{Name: args[0], Scopes: *scopes, TTL: *ttl}, &key)
		if err != nil {
			return err
		}
		return s.result(answer, func() {
			s.note("Made the key %s, which may %s. It is not shown again:", key.ID, strings.Join(key.Scopes, " and "))
			s.print("%s", key.Key)
		})
	})
}

func listKeys(s *session, _ []string) error {
	var keys []api.Key
	answer, err := s.call(s.ctx, "GET", "/keys", nil, &keys)
	if err != nil {
		return err
	}
	return s.result(answer, func() {
		s.table("ID,NAME,SCOPES,CREATED,EXPIRES", each(keys, func(k api.Key) []string {
			return []string{k.ID, k.Name, strings.Join(k.Scopes, ","), relative(&k.CreatedAt), relative(k.ExpiresAt)}
		}), "There is no key yet; tenon key create NAME makes one.")
	})
}
