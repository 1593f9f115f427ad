package web

import (
	"net/url"
	"time"

	"github.com/tenon-faas/tenon/internal/record/usage"
)

// chart is a bar chart. The template draws each bar 10 units wide and up to 100 high.
type chart struct {
	Title, Summary string
	// Class is the CSS class that colours the bars.
	Class string
	// Top labels the highest bar, and First and Last the two ends.
	Top, First, Last string
	Bars             []bar
}

type bar struct {
	X, Y, Height float64
	Label        string
}

func (c chart) Width() int { return 10 * len(c.Bars) }

func newChart(title, class string, values []float64, label func(i int) string, format func(float64) string) chart {
	c := chart{Title: title, Class: class, First: label(0), Last: label(len(values) - 1)}
	most := 0.0
	for _, value := range values {
		most = max(most, value)
	}
	for i, value := range values {
		b := bar{X: float64(10*i + 1), Label: label(i) + ": " + format(value)}
		if value > 0 {
			b.Height = float64(int(max(1000*value/most, 30))) / 10 // at least 3, so that one call shows
		}
		b.Y = 100 - b.Height
		c.Bars = append(c.Bars, b)
	}
	if most > 0 {
		c.Top = format(most)
	}
	return c
}

func whole(x float64) string { return number(int64(x)) }

// window is a period of time, divided into equal steps.
type window struct {
	Name, Label string
	by          usage.Period
	step        time.Duration
	steps       int
	layout      string
	start       time.Time
}

func windows() []window {
	return []window{
		{Name: "1h", Label: "Last hour", by: usage.Minute, step: time.Minute, steps: 60, layout: "15:04"},
		{Name: "24h", Label: "24 hours", by: usage.Hour, step: time.Hour, steps: 24, layout: "Mon 15:04"},
		{Name: "30d", Label: "30 days", by: usage.Day, step: 24 * time.Hour, steps: 30, layout: "2 Jan"},
	}
}

// windowNamed returns the window with a name, ending now. For an unknown name it returns the last hour.
func windowNamed(name string) window {
	found := windows()[0]
	for _, w := range windows() {
		if w.Name == name {
			found = w
		}
	}
	found.start = time.Now().UTC().Truncate(found.step).Add(-time.Duration(found.steps-1) * found.step)
	return found
}

func (w window) at(step int) time.Time { return w.start.Add(time.Duration(step) * w.step) }

func (w window) query() url.Values {
	return url.Values{
		"from": {w.start.Format(time.RFC3339)},
		"to":   {w.at(w.steps).Format(time.RFC3339)},
		"by":   {string(w.by)},
	}
}

// series is usage in each step of a window.
type series struct {
	window
	Total  usage.Counts
	counts []usage.Counts
}

// series sums the rows of one function, or of all if function is blank.
func (w window) series(rows []usage.Row, function string) series {
	s := series{window: w, counts: make([]usage.Counts, w.steps)}
	for _, row := range rows {
		step := int(row.Start.Sub(w.start) / w.step)
		if (function == "" || row.Function == function) && step >= 0 && step < w.steps {
			s.counts[step].Add(row.Counts)
			s.Total.Add(row.Counts)
		}
	}
	return s
}

func (s series) chart(
	title, class, summary string, value func(usage.Counts) float64, format func(float64) string,
) chart {
	values := make([]float64, len(s.counts))
	for i, counts := range s.counts {
		values[i] = value(counts)
	}
	c := newChart(title, class, values, func(i int) string { return s.at(i).Format(s.layout) }, format)
	c.Summary = summary
	c.Last += " UTC"
	return c
}

func (s series) Calls() chart {
	calls := func(c usage.Counts) float64 { return float64(c.Calls) }
	return s.chart("Calls", "calls", number(s.Total.Calls), calls, whole)
}

func (s series) Errors() chart {
	errors := func(c usage.Counts) float64 { return float64(c.Errors) }
	return s.chart("Errors", "errors", number(s.Total.Errors), errors, whole)
}

func (s series) Latency() chart {
	return s.chart("Mean duration", "latency", meanTime(s.Total), meanMilliseconds, milliseconds)
}

func (s series) CPU() chart {
	return s.chart("CPU time", "cpu", cpuTime(s.Total.CPUSeconds()), usage.Counts.CPUSeconds, cpuTime)
}
