package selfservice

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/cli"
	"github.com/tenon-faas/tenon/internal/console/api"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/internal/store/unzip"
)

// How often a build, and with --watch the files, are looked at.
const buildPeriod, watchPeriod = 250 * time.Millisecond, 150 * time.Millisecond

// deployment is what the command line asks for.
type deployment struct {
	*session
	name, language string
	settings       settings
}

func deployCommand() *cobra.Command {
	d, watch := &deployment{}, false
	cmd := &cobra.Command{
		Use: "deploy [FILE | FOLDER | ZIP]", Short: "Create a function, or give it new code", Args: cobra.MaximumNArgs(1),
		Long: "Create a function, or give it new code, and wait for its build.\n\nOf a folder it leaves out .git, .env files, caches, node_modules beside a package.json,\n" +
			"and what " + ignoreFile + " lists. Settings that are not given stay as they are.",
		Example: "  tenon deploy hello.py\n  tenon deploy ./api --route '/api/*' --methods GET,POST --public --watch",
	}
	cmd.Flags().StringVar(&d.name, "name", "", "the function's name (default: the file's or folder's)")
	cmd.Flags().StringVar(&d.language, "language", "", "python, nodejs, go, php or ruby (default: what the files say)")
	_ = cmd.RegisterFlagCompletionFunc("language", cobra.FixedCompletions(each(runtimes.Languages(), func(l runtimes.Language) string { return string(l) }), cobra.ShellCompDirectiveNoFileComp))
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "go on, and deploy again after each save")
	read := settingFlags(cmd.Flags())
	return define(cmd, func(s *session, args []string) (err error) {
		d.session = s
		if d.settings, err = read(); err != nil {
			return err
		}
		src, err := look(cmp.Or(append(args, ".")...))
		if err != nil {
			return err
		}
		if d.name = cmp.Or(d.name, src.name()); d.name == "" {
			return fail(cli.ExitUsage, "no name can be made of %s; give one with --name", src.path)
		}
		if watch {
			return d.watch(src)
		}
		return d.deploy(src)
	})
}

// watch deploys once the files have changed and then kept still, so that it takes no half of a save.
func (d *deployment) watch(src *source) error {
	for {
		err := d.deploy(src)
		if d.ctx.Err() != nil {
			return nil
		}
		if exitsWith(err, exitDenied) || exitsWith(err, cli.ExitUsage) {
			return err
		}
		if err != nil {
			d.note("tenon: %v", err)
		}
		d.note("Watching %s. Ctrl-C ends that.", src.path)
		for deployed, still := src, false; !still || src.same(deployed); {
			if !lifecycle.Sleep(d.ctx, watchPeriod) {
				return nil
			}
			now, err := look(src.path)
			if still = err == nil && now.same(src); err == nil {
				src = now
			}
		}
	}
}

func (d *deployment) deploy(src *source) error {
	names, err := src.names()
	if err != nil {
		return fail(exitRefused, "%s: %v", src.path, err)
	}
	var existing api.Function
	_, err = d.call(d.ctx, "GET", functionPath(d.name), nil, &existing)
	if err != nil && !exitsWith(err, exitNotFound) {
		return err
	}
	fields, language := maps.Clone(d.settings), cmp.Or(d.language, string(languageOf(names)))
	switch {
	case existing.Name == "" && language == "":
		return fail(cli.ExitUsage, "the files of %s do not tell which language it is in; give that with --language", src.path)
	case existing.Name == "":
		fields["name"], fields["language"] = d.name, language
		if guess := entrypointOf(runtimes.Language(language), names); guess != "" && fields["entrypoint"] == nil && (src.folder || src.isZip()) {
			fields["entrypoint"] = guess
		}
	case language != "" && existing.Language != "" && language != existing.Language:
		return fail(exitRefused, "the function %s is in %s, and this is %s; delete it first, or choose another --name", d.name, existing.Language, language)
	}
	var f api.Updated
	answer, err := d.send(src, fields, existing.Name == "", &f)
	if err != nil {
		return err
	}
	return d.finish("Deployed", answer, f)
}

// finish waits for the build of new code, if there is one, and says how all has ended.
func (s *session) finish(what string, answer []byte, f api.Updated) (err error) {
	if f.State == "building" {
		if answer, err = s.awaitBuild(&f.Summary); err != nil {
			return err
		}
	}
	if f.State != "build-failed" {
		return s.result(answer, func() { s.describe(what, f.Summary, f.Live) })
	}
	return cmp.Or(s.result(answer, func() {}), fail(exitFunction, "the build of %s failed; its earlier code, if it has any, goes on serving with its own route, access and variables", f.Name))
}

// send has one text file go as code, which the console can then show.
func (d *deployment) send(src *source, fields settings, create bool, answer any) ([]byte, error) {
	method, codePath, archivePath := "PUT", functionPath(d.name)+"/code", functionPath(d.name)+"/archive"
	if create {
		method, codePath, archivePath = "POST", "/functions", "/functions"
	}
	if src.folder || src.isZip() {
		return d.upload(method, archivePath, src, fields, answer)
	}
	if src.files[0].size > 2*unzip.MaxText {
		return nil, fail(exitRefused, "%s is over the limit of 1 MiB for one file; put it in a folder, and deploy that", src.path)
	}
	data, err := os.ReadFile(src.path)
	if err != nil {
		return nil, err
	}
	if fields["code"] = asText(data); !utf8.ValidString(asText(data)) {
		return nil, fail(exitRefused, "%s is not UTF-8; save it as that, or put it in a folder, and deploy that", filepath.Base(src.path))
	}
	return d.call(d.ctx, method, codePath, fields, answer)
}

// awaitBuild shows the log as it grows, and leaves in f the function as it is at the end.
func (s *session) awaitBuild(f *api.Summary) ([]byte, error) {
	s.note("Building %s…", f.Name)
	began, shown := time.Now(), ""
	for lifecycle.Sleep(s.ctx, min(buildPeriod, 20*time.Millisecond+time.Since(began)/4)) {
		var now api.Function
		answer, err := s.call(s.ctx, "GET", functionPath(f.Name), nil, &now)
		if exitsWith(err, exitUnavailable) && time.Since(began) < time.Hour {
			continue // the build goes on
		}
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(strings.TrimPrefix(now.Build.Log, shown)) {
			if line = strings.TrimRight(line, "\r\n"); line != "" {
				s.note("  %s", line)
			}
		}
		if shown, *f = now.Build.Log, now.Summary; now.State != "building" {
			if now.Build.Status == fissionv1.BuildSucceeded {
				s.note("Built in %s.", time.Since(began).Round(100*time.Millisecond))
			}
			return answer, nil
		}
	}
	return nil, fail(cli.ExitFailure, "stopped waiting; the build goes on, and tenon list shows its end")
}
