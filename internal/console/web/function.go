package web

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"golang.org/x/sync/errgroup"

	"github.com/tenon-faas/tenon/internal/base/shell"
	"github.com/tenon-faas/tenon/internal/console/api"
	"github.com/tenon-faas/tenon/internal/record/usage"
)

// maxDiffLines bounds what a page shows of a diff.
const maxDiffLines = 5000

type functionData struct {
	api.Function
	// Path is the function's path in the API.
	Path      string
	Revisions []api.Revision
	Schedules []api.Schedule
	// AllSecrets are all of the tenant's secrets, whether the function uses them or not.
	AllSecrets []api.Secret

	Windows      []window
	Usage        series
	UsageProblem error

	// Compared is the revision that Diff compares the current code with.
	Compared *api.Revision
	Diff     []diffLine
}

type diffLine struct{ Class, Text string }

// load starts a goroutine in a group, which reads one value from the API.
func load[T any](group *errgroup.Group, v *visit, into *T, target string) {
	group.Go(func() (err error) {
		*into, err = get[T](v, target)
		return err
	})
}

func (s *Site) function(v *visit) error {
	name := v.PathValue("name")
	query := v.URL.Query()
	data := functionData{Path: "/functions/" + url.PathEscape(name), Windows: windows()}
	var needed, optional errgroup.Group
	var overview api.Overview
	var report usage.Report
	load(&needed, v, &data.Function, data.Path)
	load(&needed, v, &data.Revisions, data.Path+"/revisions")
	load(&needed, v, &data.AllSecrets, "/secrets")
	load(&needed, v, &overview, "/overview")
	if revision, err := strconv.Atoi(query.Get("compare")); err == nil {
		load(&optional, v, &data.Compared, data.Path+"/revisions/"+strconv.Itoa(revision))
	}
	shown := windowNamed(query.Get("range"))
	usagePath := "/usage?" + shown.query().Encode() + "&function=" + url.QueryEscape(name)
	report, data.UsageProblem = get[usage.Report](v, usagePath)
	_ = optional.Wait() // a revision that is no longer kept is not compared
	if err := needed.Wait(); err != nil {
		return err
	}
	data.Usage = shown.series(report.Rows, name)
	data.Schedules = slices.DeleteFunc(overview.Schedules, func(s api.Schedule) bool { return s.Function != name })
	if data.Compared != nil {
		data.Diff = diff(data.Compared.Code, data.Code)
	}
	return v.render("function", name, data)
}

func diff(before, after string) (lines []diffLine) {
	unified := udiff.Unified("", "", strings.ReplaceAll(before, "\r\n", "\n"), strings.ReplaceAll(after, "\r\n", "\n"))
	classes := map[byte]string{'+': "added", '-': "taken", '@': "hunk", '\\': "hunk"}
	for line := range strings.Lines(unified[max(strings.Index(unified, "@@"), 0):]) {
		if len(lines) == maxDiffLines {
			return append(lines, diffLine{"hunk", "… and more"})
		}
		lines = append(lines, diffLine{classes[line[0]], strings.TrimSuffix(line, "\n")})
	}
	return lines
}

// Curl returns a command that calls the function.
func (d functionData) Curl() string {
	command := "curl"
	if len(d.Methods) > 0 && !slices.Contains(d.Methods, "GET") {
		command += " -X " + d.Methods[0]
	}
	if !d.Public {
		command += ` -H "Authorization: Bearer $TENON_KEY"`
	}
	return command + " " + shell.Quote(d.Address())
}

// TestMethod returns the method that the test panel starts with.
func (d functionData) TestMethod() string {
	if slices.Contains(d.Methods, "GET") {
		return "GET"
	}
	return cmp.Or(append(d.Methods, "GET")...)
}

// ScheduleName suggests a name for a new schedule, which none of the function's schedules has.
func (d functionData) ScheduleName() string {
	base := d.Name[:min(len(d.Name), 45)] + "-schedule"
	return freeName(base, func(name string) bool {
		return slices.ContainsFunc(d.Schedules, func(s api.Schedule) bool { return s.Name == name })
	})
}
