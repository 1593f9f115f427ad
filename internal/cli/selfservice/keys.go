package selfservice

import (
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/internal/console/api"
)

func keyCommand() *cobra.Command {
	ids := complete("/keys", func(all []api.Key) []string {
		return each(all, func(k api.Key) string { return cobra.CompletionWithDesc(k.ID, k.Name) })
	})
	list := &cobra.Command{Use: "list", Short: "List the keys", Args: cobra.NoArgs}
	revoke := &cobra.Command{
		Use: "revoke ID", Aliases: []string{"delete"}, Short: "Revoke a key, at once",
		Args: cobra.ExactArgs(1), ValidArgsFunction: ids,
	}
	return group("key", "Manage API keys, for scripts and other programs",
		createKeyCommand(), define(list, listKeys), define(revoke, revokeKey))
}

func revokeKey(s *session, args []string) error {
	return s.delete("/keys/"+url.PathEscape(args[0]), "Revoked the key "+args[0]+".")
}

func createKeyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "create NAME", Short: "Make a key, and print it this once",
		Args:    cobra.ExactArgs(1),
		Example: "  tenon key create ci --scopes deploy,invoke --ttl 90d",
	}
	scopes := cmd.Flags().StringSlice("scopes", []string{"invoke"}, "any of: "+strings.Join(account.Scopes(), ", "))
	completeFlag(cmd, "scopes", account.Scopes())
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
