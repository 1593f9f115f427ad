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

// buildPeriod is the longest pause between two polls of a build, and watchPeriod that between two scans with --watch.
const buildPeriod, watchPeriod = 250 * time.Millisecond, 150 * time.Millisecond

// deployment is one run of tenon deploy, with its flags.
type deployment struct {
	*session
	name, language string
	settings       settings
}

func deployCommand() *cobra.Command {
	d := &deployment{}
	cmd := &cobra.Command{
		Use: "deploy [FILE | FOLDER | ZIP]", Short: "Create a function, or give it new code",
		Args: cobra.MaximumNArgs(1),
		Long: "Create a function, or give it new code, and wait for its build.\n\n" +
			"Of a folder it leaves out .git, .env files, caches, node_modules beside a package.json,\n" +
			"and what " + ignoreFile + " lists. Settings that are not given stay as they are.",
		Example: "  tenon deploy hello.py\n  tenon deploy ./api --route '/api/*' --methods GET,POST --public --watch",
	}
	cmd.Flags().StringVar(&d.name, "name", "", "the function's name (default: the file's or folder's)")
	cmd.Flags().StringVar(&d.language, "language", "", "python, nodejs, go, php or ruby (default: what the files say)")
	completeFlag(cmd, "language", each(runtimes.Languages(), func(l runtimes.Language) string { return string(l) }))
	watch := cmd.Flags().BoolP("watch", "w", false, "go on, and deploy again after each save")
	read := settingFlags(cmd.Flags())
	return define(cmd, func(s *session, args []string) (err error) {
		d.session = s
		if d.settings, err = read(); err != nil {
			return err
		}
		src, err := scan(cmp.Or(append(args, ".")...))
		if err != nil {
			return err
		}
		d.name = cmp.Or(d.name, src.name())
		if d.name == "" {
			return fail(cli.ExitUsage, "no name can be made of %s; give one with --name", src.path)
		}
		if *watch {
			return d.watch(src)
		}
		return d.deploy(src)
	})
}

// watch deploys, and deploys again after each change of the files, until it is interrupted.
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
		src = d.awaitChange(src)
		if src == nil {
			return nil
		}
	}
}

// awaitChange returns the files once they differ from those deployed, and two scans in a row have found the same. So
// it never returns a save that is half written. It returns nil if the command is interrupted.
func (d *deployment) awaitChange(deployed *source) *source {
	last := deployed
	for lifecycle.Sleep(d.ctx, watchPeriod) {
		now, err := scan(deployed.path)
		if err != nil {
			continue
		}
		if now.same(last) && !now.same(deployed) {
			return now
		}
		last = now
	}
	return nil
}

// deploy creates the function, or gives it new code if it exists.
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
	fields := maps.Clone(d.settings)
	language := cmp.Or(d.language, string(languageOf(names)))
	switch {
	case existing.Name == "" && language == "":
		return fail(cli.ExitUsage, "the files of %s do not tell which language it is in; give that with --language",
			src.path)
	case existing.Name == "":
		fields["name"] = d.name
		fields["language"] = language
		guess := entrypointOf(runtimes.Language(language), names)
		if guess != "" && fields["entrypoint"] == nil && (src.folder || src.isZip()) {
			fields["entrypoint"] = guess
		}
	case language != "" && existing.Language != "" && language != existing.Language:
		return fail(exitRefused, "the function %s is in %s, and this is %s; delete it first, or choose another --name",
			d.name, existing.Language, language)
	}
	var f api.Updated
	answer, err := d.send(src, fields, existing.Name == "", &f)
	if err != nil {
		return err
	}
	return d.finish("Deployed", answer, f)
}

// finish waits for the build of new code, if there is one, and prints the outcome.
func (s *session) finish(what string, answer []byte, f api.Updated) (err error) {
	if f.State == api.StateBuilding {
		if answer, err = s.awaitBuild(&f.Summary); err != nil {
			return err
		}
	}
	if f.State != api.StateBuildFailed {
		return s.result(answer, func() { s.describe(what, f.Summary, f.Live) })
	}
	if err := s.result(answer, func() {}); err != nil {
		return err
	}
	return fail(exitFunction,
		"the build of %s failed; "+
			"its earlier code, if it has any, goes on serving with its own route, access and variables", f.Name)
}

// send sends the source. A single file goes as text and not as a zip, so that the console can show it.
func (d *deployment) send(src *source, fields settings, create bool, answer any) ([]byte, error) {
	method, codePath, archivePath := "PUT", functionPath(d.name)+"/code", functionPath(d.name)+"/archive"
	if create {
		method, codePath, archivePath = "POST", "/functions", "/functions"
	}
	if src.folder || src.isZip() {
		return d.upload(method, archivePath, src, fields, answer)
	}
	// A file in UTF-16 can be twice the size of its text. The console checks the exact limit.
	if src.files[0].size > 2*unzip.MaxText {
		return nil, fail(exitRefused, "%s is over the limit of 1 MiB for one file; put it in a folder, and deploy that",
			src.path)
	}
	data, err := os.ReadFile(src.path)
	if err != nil {
		return nil, err
	}
	code := asText(data)
	if !utf8.ValidString(code) {
		return nil, fail(exitRefused, "%s is not UTF-8; save it as that, or put it in a folder, and deploy that",
			filepath.Base(src.path))
	}
	fields["code"] = code
	return d.call(d.ctx, method, codePath, fields, answer)
}

// awaitBuild prints the build's log as it grows, and leaves in f the function as it is when the build ends.
func (s *session) awaitBuild(f *api.Summary) ([]byte, error) {
	s.note("Building %s…", f.Name)
	began := time.Now()
	shown := ""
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
			line = strings.TrimRight(line, "\r\n")
			if line != "" {
				s.note("  %s", line)
			}
		}
		shown = now.Build.Log
		*f = now.Summary
		if now.State != api.StateBuilding {
			if now.Build.Status == fissionv1.BuildSucceeded {
				s.note("Built in %s.", time.Since(began).Round(100*time.Millisecond))
			}
			return answer, nil
		}
	}
	return nil, fail(cli.ExitFailure, "stopped waiting; the build goes on, and tenon list shows its end")
}
