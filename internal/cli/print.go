package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/tenon-faas/tenon/internal/tenant"
)

type printer interface {
	print([]tenant.Status) error
}

// jsonPrinter writes tenants as one JSON array or, if lines is set, as one object on each line.
type jsonPrinter struct {
	out   io.Writer
	lines bool
}

func (p jsonPrinter) print(tenants []tenant.Status) error {
	if !p.lines {
		return WriteJSON(p.out, tenants)
	}
	encoder := json.NewEncoder(p.out)
	for _, t := range tenants {
		if err := encoder.Encode(t); err != nil {
			return err
		}
	}
	return nil
}

// tablePrinter remembers its column widths between calls, so that the rows of --watch line up under one header.
type tablePrinter struct {
	out       io.Writer
	nameWidth int
}

func (p *tablePrinter) print(tenants []tenant.Status) error {
	first := p.nameWidth == 0
	p.nameWidth = max(p.nameWidth, 12)
	for _, t := range tenants {
		p.nameWidth = max(p.nameWidth, len(t.Name))
	}
	var text strings.Builder
	row := func(cells ...any) {
		line := fmt.Sprintf("%-*s   %-13s   %-7s   %-8s   %-6s   %s", append([]any{p.nameWidth}, cells...)...)
		text.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	if first {
		row("NAME", "PHASE", "SOURCE", "PLAN", "FOR", "PROBLEM")
	}
	for _, t := range tenants {
		problem := strings.Join(strings.Fields(strings.Join(t.Problems(), "; ")), " ")
		row(t.Name, t.Phase, t.Source, t.Plan, duration.HumanDuration(time.Since(t.ChangedAt)), problem)
	}
	_, err := io.WriteString(p.out, text.String())
	return err
}
