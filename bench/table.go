package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime/debug"
	"strings"
	"text/tabwriter"
	"time"
)

// row is one line of the table. A row with no target states a figure, and has no result.
type row struct {
	name, measured, target string
	met                    bool
}

// unmeasurable is the error of a benchmark that this platform cannot run. It is reported as a row, not as a failure.
type unmeasurable string

func (u unmeasurable) Error() string { return string(u) }

const (
	errNoMetrics    unmeasurable = "it needs Tenon's own metrics"
	errOneNamespace unmeasurable = "it needs more namespaces than the one of -namespace"
)

func notMeasured(name, why string) row { return row{name: name, measured: "not measured: " + why} }

func (r row) String() string {
	result := ""
	if r.met {
		result = "met"
	} else if r.target != "" {
		result = "MISSED"
	}
	cells := []string{r.name, r.measured, r.target, result}
	for i, cell := range cells {
		cells[i] = strings.Join(strings.Fields(cell), " ")
	}
	return strings.Join(cells, "\t")
}

// table collects rows. With a file, the rows accumulate over several runs, and survive a run that is killed.
type table struct {
	file  string
	lines []byte
}

func openTable(file string) (*table, error) {
	if file == "" {
		return &table{}, nil
	}
	lines, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return &table{file, lines}, os.WriteFile(file, lines, 0o644)
}

// measure runs one measurement, and adds its rows. An error or a panic becomes a row too, so the
// other measurements still run.
func (t *table) measure(name string, run func() ([]row, error)) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			progress("%s", debug.Stack())
			err = fmt.Errorf("panic: %v", cause)
		}
		if why, ok := errors.AsType[unmeasurable](err); ok {
			t.add(notMeasured(name, why.Error()))
			err = nil
		} else if err != nil {
			progress("%s: %v", name, err)
			t.add(row{name: name, measured: "FAILED", target: "to run"})
			err = fmt.Errorf("%s: %w", name, err)
		}
	}()
	progress("measuring %s", name)
	rows, err := run()
	t.add(rows...)
	return err
}

// add adds rows, and also prints them at once, because the table may be printed many minutes later.
func (t *table) add(rows ...row) {
	for _, r := range rows {
		progress("%s", strings.TrimRight(strings.ReplaceAll(r.String(), "\t", " | "), " |"))
		t.lines = fmt.Appendln(t.lines, r)
	}
	if t.file == "" {
		return
	}
	if err := os.WriteFile(t.file, t.lines, 0o644); err != nil {
		progress("%v", err)
	}
}

func (t *table) print(to io.Writer) error {
	var aligned bytes.Buffer
	columns := tabwriter.NewWriter(&aligned, 0, 0, 3, ' ', 0)
	_, _ = fmt.Fprintf(columns, "BENCHMARK\tMEASURED\tTARGET\tRESULT\n%s", t.lines) // writing to a buffer cannot fail
	_ = columns.Flush()
	for line := range strings.Lines(aligned.String()) {
		if _, err := fmt.Fprintln(to, strings.TrimRight(line, " \n")); err != nil {
			return err
		}
	}
	return nil
}

// progress prints to standard error, which leaves standard output to the table.
func progress(format string, args ...any) {
	fmt.Fprintln(os.Stderr, time.Now().Format(time.TimeOnly), fmt.Sprintf(format, args...))
}
