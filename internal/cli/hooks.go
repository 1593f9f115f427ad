package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenon-faas/tenon/internal/console/admin"
	"github.com/tenon-faas/tenon/internal/record/billing"
)

// NewHooksCommand returns `tenon hooks`.
func NewHooksCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "hooks", Short: "List the events that a billing hook has rejected, and send them again"}
	connect := AdminClient(cmd)

	var to string
	post := func(number string) (string, string) {
		return http.MethodPost, number + "/resend?to=" + url.QueryEscape(to)
	}
	resend := changeParkedCommand(connect, "resend", "Send parked events again", "Delivered", post)
	resend.Flags().StringVar(&to, "to", "", "the number of the hook URL to send them to (default their own)")
	remove := func(number string) (string, string) { return http.MethodDelete, number }
	discard := changeParkedCommand(connect, "discard", "Delete parked events", "Discarded", remove)
	cmd.AddCommand(listParkedCommand(connect), resend, discard)
	return cmd
}

func listParkedCommand(connect func() (admin.Client, error)) *cobra.Command {
	cmd := &cobra.Command{Use: "parked", Short: "List the parked events", Args: cobra.NoArgs}
	output := cmd.Flags().StringP("output", "o", "table", "table, or json, which has the events' bodies")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *output != "table" && *output != "json" {
			return Exit{ExitUsage, fmt.Errorf("--output is %q; write table or json", *output)}
		}
		client, err := connect()
		if err != nil {
			return err
		}
		events, err := listParked(cmd.Context(), client)
		if err != nil {
			return err
		}
		if *output == "json" {
			return WriteJSON(cmd.OutOrStdout(), events)
		}
		table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 3, ' ', 0)
		_, _ = fmt.Fprintln(table, "NUMBER\tHOOK\tSTATUS\tPARKED\tEVENT") // Flush has the error
		for _, e := range events {
			_, _ = fmt.Fprintf(table, "%d\t%s\t%d\t%s\t%s\n",
				e.Number, e.Hook, e.Status, e.ParkedAt.Format(time.RFC3339), e.ID)
		}
		return table.Flush()
	}
	return cmd
}

// changeParkedCommand returns a command that sends one request for each parked event that the user selects. It
// continues after a request that fails, and reports all failures at the end.
func changeParkedCommand(
	connect func() (admin.Client, error), verb, short, done string, request func(number string) (method, path string),
) *cobra.Command {
	cmd := &cobra.Command{Use: verb + " (NUMBER... | --all)", Short: short}
	all := cmd.Flags().Bool("all", false, "all of them, the oldest first")
	cmd.RunE = func(cmd *cobra.Command, numbers []string) error {
		if *all == (len(numbers) > 0) {
			return Exit{ExitUsage, errors.New("give the numbers that tenon hooks parked shows, or --all")}
		}
		client, err := connect()
		if err != nil {
			return err
		}
		if *all {
			events, err := listParked(cmd.Context(), client)
			if err != nil {
				return err
			}
			for _, e := range events {
				numbers = append(numbers, strconv.FormatUint(e.Number, 10))
			}
		}
		var failures error
		for _, number := range numbers {
			if err := cmd.Context().Err(); err != nil {
				return err
			}
			var event billing.ParkedEvent
			method, path := request(url.PathEscape(number))
			err := requestParked(cmd.Context(), client, method, "/"+path, &event)
			if err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), done, event.ID)
			}
			failures = errors.Join(failures, err)
		}
		return failures
	}
	return cmd
}

// listParked returns all parked events, page by page.
func listParked(ctx context.Context, client admin.Client) ([]billing.ParkedEvent, error) {
	events := []billing.ParkedEvent{}
	for after := uint64(0); ; after = events[len(events)-1].Number {
		var page billing.ParkedPage
		err := requestParked(ctx, client, http.MethodGet, fmt.Sprint("?after=", after), &page)
		if err != nil || len(page.Events) == 0 {
			return events, err
		}
		events = append(events, page.Events...)
	}
}

func requestParked(ctx context.Context, client admin.Client, method, path string, into any) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	body, err := client.Open(ctx, method, billing.ParkedPath+path, nil)
	if err != nil {
		return err
	}
	defer body.Close()
	return json.NewDecoder(body).Decode(into)
}
