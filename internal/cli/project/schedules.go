package project

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/tenon-faas/tenon/internal/console/api"
)

func schedulePath(name string) string { return "/timetriggers/" + url.PathEscape(name) }

// schedules plans the schedules of some functions. With a stage, it plans only those that call this stage.
func (pl *planner) schedules(functions []*function) {
	for _, f := range functions {
		for _, name := range sortedKeys(f.Schedules) {
			if pl.Stage == "" || pl.Stage == f.Schedules[name].Stage {
				pl.schedule(f, name)
			}
		}
	}
}

func (pl *planner) schedule(f *function, name string) {
	s := f.Schedules[name]
	want := api.NewSchedule{
		Name: name, FunctionName: f.name, Cron: oneSpace(s.Cron), Subpath: &s.Path,
		Method: new(cmp.Or(strings.ToUpper(strings.TrimSpace(s.Method)), http.MethodPost)),
		Stage:  new(stageOrProduction(s.Stage)),
	}
	c := &Change{Action: Create, Kind: KindSchedule, Name: name, Function: f.name}
	c.Line = f.at.at("schedules", name).line
	method, path := "POST", "/timetriggers"
	have := api.Schedule{Function: f.name, Method: http.MethodPost}
	if at := slices.IndexFunc(pl.tenant.Schedules, func(s api.Schedule) bool { return s.Name == name }); at >= 0 {
		have = pl.tenant.Schedules[at]
		c.Action = Update
		method, path = "PUT", schedulePath(name)
	}
	if c.Action == Update && pl.Stage != "" && have.Stage != pl.Stage {
		pl.note("The schedule %s calls %s now, and waits for an apply without --stage.",
			name, stageOrProduction(have.Stage))
		return
	}
	c.Differences = appendIfChanged(c.Differences, "function", have.Function, want.FunctionName)
	c.Differences = appendIfChanged(c.Differences, "cron", oneSpace(have.Cron), want.Cron)
	c.Differences = appendIfChanged(c.Differences, "method", have.Method, *want.Method)
	c.Differences = appendIfChanged(c.Differences, "path", have.Subpath, *want.Subpath)
	c.Differences = appendIfChanged(c.Differences, "stage", stageOrProduction(have.Stage), *want.Stage)
	if len(c.Differences) == 0 {
		return
	}
	c.needs = []*Change{pl.planned(KindFunction, f.name, f.name), pl.planned(KindStage, s.Stage, f.name)}
	c.do = func(ctx context.Context, console Console) error {
		return console.Call(ctx, method, path, want, &struct{}{})
	}
	pl.add(c)
}

func oneSpace(text string) string { return strings.Join(strings.Fields(text), " ") }
