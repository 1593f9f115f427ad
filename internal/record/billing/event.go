package billing

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/tenon-faas/tenon/internal/record/usage"
)

const (
	typePrefix = "dev.tenon."
	// eventRows is the most rows in one usage event. It keeps an event near 64 KB, the size that
	// CloudEvents requires every intermediary to forward.
	eventRows = 150
)

// event is a CloudEvent in JSON. It is made once, and every attempt sends the same bytes.
type event struct {
	ID   string          `json:"id"`
	Body json.RawMessage `json:"body"`
}

func newEvent(id, kind, subject string, at time.Time, data any) event {
	body, _ := json.Marshal(struct { // plain data
		SpecVersion string    `json:"specversion"`
		ID          string    `json:"id"`
		Source      string    `json:"source"`
		Type        string    `json:"type"`
		Subject     string    `json:"subject,omitempty"`
		Time        time.Time `json:"time"`
		ContentType string    `json:"datacontenttype"`
		Data        any       `json:"data"`
	}{"1.0", id, "/tenon", typePrefix + kind, subject, at.UTC().Truncate(time.Millisecond), "application/json", data})
	return event{id, body}
}

// usageEvents returns the events that report a round of usage. They depend only on the round, so a
// round that is repeated gives the same events. An event holds the rows of many tenants, so the number
// of events grows with the rows, and there is no event for each tenant.
func usageEvents(round usage.Round) (events []event) {
	for rows := range slices.Chunk(round.Rows, eventRows) {
		id := fmt.Sprintf("usage-%d-%d", round.Number, len(events))
		events = append(events, newEvent(id, "usage", "", round.Time, map[string]any{"rows": rows}))
	}
	return events
}
