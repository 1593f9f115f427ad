package selfservice

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/auth/identity"
	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/internal/console/api"
)

const (
	urlVariable, tokenVariable, fileVariable = "TENON_CONSOLE_URL", "TENON_TOKEN", "TENON_CONFIG"
	defaultURL                               = "http://127.0.0.1:8080"
	loginsVersion                            = 1
)

type login struct {
	Token string `json:"token"`
	Env   string `json:"env,omitempty"`
	Team  string `json:"team,omitempty"`
}

// logins is the file of saved logins. They are kept by URL, so that no console is ever sent another's token.
type logins struct {
	Version int              `json:"version"`
	Current string           `json:"current"`
	Logins  map[string]login `json:"logins"`
	path    string
}

func loadLogins() (*logins, error) {
	l := &logins{Version: loginsVersion, path: os.Getenv(fileVariable)}
	if dir, err := os.UserConfigDir(); l.path == "" && err == nil {
		l.path = filepath.Join(dir, "tenon", "logins.json")
	}
	data, err := os.ReadFile(l.path)
	if err == nil {
		err = json.Unmarshal([]byte(cli.AsText(data)), l)
	}
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s cannot be read (%w); delete it, and run tenon login", l.path, err)
	case l.Version > loginsVersion:
		return nil, fmt.Errorf("%s is of a later tenon; use that one", l.path)
	case l.Logins == nil:
		l.Logins = map[string]login{}
	}
	return l, nil
}

func (l *logins) save() error {
	if l.path == "" {
		return fmt.Errorf("there is no home directory to keep the login in; set %s to a file, or %s to the token",
			fileVariable, tokenVariable)
	}
	if err := os.MkdirAll(filepath.Dir(l.path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(l.path), ".logins")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(json.NewEncoder(file).Encode(l), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), l.path)
}

// consoleURL returns the URL that is given, else the one in the environment, else that of the last login.
func (l *logins) consoleURL(given string) (string, error) {
	text := cmp.Or(given, os.Getenv(urlVariable), l.Current, defaultURL)
	text = strings.TrimSuffix(strings.TrimRight(text, "/"), api.BasePath)
	if u, err := url.Parse(text); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return "", fail(cli.ExitUsage, "the console's URL is %q; write one such as https://console.example.com", text)
	}
	return text, nil
}

// savedClient returns a client with the saved login, or with the token in the environment.
func savedClient() (*client, error) {
	l, err := loadLogins()
	if err != nil {
		return nil, err
	}
	address, err := l.consoleURL("")
	if err != nil {
		return nil, err
	}
	c := &client{url: address, login: l.Logins[address]}
	if token := strings.TrimSpace(os.Getenv(tokenVariable)); token != "" {
		c.login = login{Token: token}
	}
	if c.Token == "" {
		return nil, fail(exitDenied, "not signed in at %s; run tenon login, or set %s", address, tokenVariable)
	}
	return c, nil
}

func loginCommand() *cobra.Command {
	var address string
	var given login
	cmd := &cobra.Command{
		Use: "login", Short: "Sign in to a console, and remember that", Args: cobra.NoArgs,
		Long: "Sign in to a console, and remember that.\n\n" +
			"The token is a JWT from your identity provider, an API key, or a demo login. Without --token it is\n" +
			"asked for, or read from standard input. A script needs no login: it sets $" +
			urlVariable + " and $" + tokenVariable + ".",
	}
	cmd.Flags().StringVar(&address, "url", "",
		"the console (default $"+urlVariable+", the last one, or "+defaultURL+")")
	cmd.Flags().StringVar(&given.Token, "token", "", "the token")
	cmd.Flags().StringVar(&given.Env, "provider", "", "the identity provider's name, where the token does not tell")
	cmd.Flags().StringVar(&given.Team, "team", "", "the team to work in, if you are in several")
	return defineSignedOut(cmd, func(s *session, _ []string) error { return s.signIn(address, given) })
}

func (s *session) signIn(address string, given login) error {
	l, err := loadLogins()
	if err != nil {
		return err
	}
	if address, err = l.consoleURL(address); err != nil {
		return err
	}
	if u, _ := url.Parse(address); u.Scheme == "http" && !identity.IsLoopback(u.Hostname()) {
		s.note("Warning: %s has no TLS, so others on the network can read the token.", address)
	}
	given.Token = cmp.Or(given.Token, os.Getenv(tokenVariable))
	if given.Token == "" {
		if given.Token, err = s.readSecret("Token: "); err != nil {
			return err
		}
	}
	given.Token = strings.TrimSpace(given.Token)
	var who api.SignedIn
	signedOut := &client{url: address}
	credential := api.SignIn{Token: given.Token, Env: given.Env, Team: given.Team}
	answer, err := signedOut.call(s.ctx, "POST", "/auth", credential, &who)
	if err != nil {
		return err
	}
	given.Team = who.Team // pinned, so that joining another team later does not change the tenant
	l.Current = address
	l.Logins[address] = given
	if err := l.save(); err != nil {
		return err
	}
	return s.result(answer, func() { s.print("Signed in at %s, to the tenant %s.", address, who.Namespace) })
}

func logoutCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "logout", Short: "Forget the token", Args: cobra.NoArgs}
	return defineSignedOut(cmd, func(s *session, _ []string) error {
		l, err := loadLogins()
		if err != nil {
			return err
		}
		address, err := l.consoleURL("")
		if err != nil {
			return err
		}
		delete(l.Logins, address)
		if err := l.save(); err != nil {
			return err
		}
		s.note("Signed out of %s.", address)
		return nil
	})
}
