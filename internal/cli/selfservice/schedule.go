package selfservice

import (
	"cmp"
	"net/url"

	"github.com/spf13/cobra"

	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/console/api"
)

const runFormat = "Mon 2006-01-02 15:04:05"

func scheduleCommand() *cobra.Command {
	names := complete("/overview", func(o api.Overview) []string {
		return each(o.Schedules, func(s api.Schedule) string { return s.Name })
	})
	list := &cobra.Command{Use: "list", Short: "List the schedules, with their last and next runs", Args: cobra.NoArgs}
	remove := &cobra.Command{
		Use: "delete NAME", Short: "Delete a schedule",
		Args: cobra.ExactArgs(1), ValidArgsFunction: names,
	}
	return group("schedule", "Call functions at set times",
		setScheduleCommand(), define(list, listSchedules), define(remove, deleteSchedule))
}

func deleteSchedule(s *session, args []string) error {
	return s.delete("/timetriggers/"+url.PathEscape(args[0]), "Deleted the schedule "+args[0]+".")
}

func setScheduleCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "set FUNCTION CRON", Short: "Make or change a schedule",
		Args: cobra.ExactArgs(2), ValidArgsFunction: completeFunctions(),
		Example: "  tenon schedule set report 'CRON_TZ=Europe/Paris 0 9 * * 1-5'\n" +
			"  tenon schedule set poll '@every 30s'",
	}
	name := cmd.Flags().String("name", "", "the schedule's name, for a function with several (default: the function's)")
	method := cmd.Flags().String("method", "", "the calls' method (POST at first)")
	path := cmd.Flags().String("path", "", "the calls' path and query")
	stage := cmd.Flags().String("stage", "", "the stage that it calls (production at first)")
	return define(cmd, func(s *session, args []string) error {
		fields := api.NewSchedule{Name: cmp.Or(*name, args[0]), FunctionName: args[0], Cron: args[1], Method: method}
		if cmd.Flags().Changed("path") {
			fields.Subpath = path
		}
		if cmd.Flags().Changed("stage") {
			fields.Stage = stage
		}
		own := "/timetriggers/" + url.PathEscape(fields.Name)
		var schedule api.Schedule
		_, err := s.call(s.ctx, "PUT", own, fields, &api.UpdatedSchedule{})
		if exitsWith(err, exitNotFound) {
			_, err = s.call(s.ctx, "POST", "/timetriggers", fields, &schedule)
		}
		if err != nil {
			return err
		}
		answer, err := s.call(s.ctx, "GET", own, nil, &schedule)
		if err != nil {
			return err
		}
		return s.result(answer, func() {
			s.print("The schedule %s calls %s next at:", schedule.Name, calledBy(schedule))
			for _, next := range schedule.NextRuns {
				s.print("  %s %s", next.Format(runFormat), schedule.Timezone)
			}
		})
	})
}

// calledBy returns a schedule's function, with its stage unless that is production.
func calledBy(schedule api.Schedule) string {
	if schedule.Stage == "" || schedule.Stage == tenonv1.Production {
		return schedule.Function
	}
	return schedule.Function + ":" + schedule.Stage
}

func listSchedules(s *session, _ []string) error {
	var schedules []api.Schedule
	answer, err := s.overview("schedules", &schedules)
	if err != nil {
		return err
	}
	return s.result(answer, func() {
		s.table("NAME,FUNCTION,CRON,NEXT,LAST,RESULT", each(schedules, func(t api.Schedule) []string {
			next := "-"
			if t.NextRun != nil {
				next = t.NextRun.Format(runFormat) + " " + t.Timezone
			}
			result := cmp.Or(t.Message, t.LastResult, "-")
			return []string{t.Name, calledBy(t), t.Cron, next, relative(t.LastRun), result}
		}), "There is no schedule yet; tenon schedule set FUNCTION CRON makes one.")
	})
}
