package serve

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/tenon-faas/tenon/internal/base/datadir"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

const (
	// lastGoodPlans is the copy, in the data directory, of the last file of plans that was accepted.
	lastGoodPlans = "plans-last-good.yaml"
	// plansPeriod is how often the operator's file is read.
	plansPeriod = 200 * time.Millisecond
)

// plansFile keeps the plans in step with the operator's file.
type plansFile struct {
	// path is blank if the operator has no file.
	path  string
	plans *tenant.Plans
	dir   *datadir.Dir
	log   *slog.Logger

	// lastTried is the content that was last loaded or refused.
	lastTried fileContent
}

// fileContent is the result of one read of the file.
type fileContent struct {
	data []byte
	err  error
}

func (c fileContent) equal(other fileContent) bool {
	return bytes.Equal(c.data, other.data) && (c.err == nil) == (other.err == nil)
}

// loadPlans puts the operator's file in force. If the file is bad, it falls back to the last good one, so that a
// restart does not turn a typing error into an outage.
func loadPlans(cfg *Config, dir *datadir.Dir) (*plansFile, error) {
	f := &plansFile{path: cfg.PlansFile, plans: cfg.Policy.Plans, dir: dir, log: cfg.Log}
	if f.path == "" {
		return f, nil
	}
	err := f.load(f.read())
	if err == nil {
		return f, nil
	}
	if f.loadLastGood() != nil {
		return nil, fmt.Errorf("--plans-config: %w", err)
	}
	f.refuse(err)
	return f, nil
}

func (f *plansFile) read() fileContent {
	data, err := plan.ReadFile(f.path)
	return fileContent{data, err}
}

func (f *plansFile) load(content fileContent) error {
	f.lastTried = content
	if content.err != nil {
		return content.err
	}
	if err := f.plans.Load(content.data); err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	if err := f.dir.WriteFile(lastGoodPlans, content.data); err != nil {
		f.log.Warn("could not keep a copy of the plans", "error", err)
	}
	return nil
}

func (f *plansFile) loadLastGood() error {
	data, err := os.ReadFile(f.dir.Path(lastGoodPlans))
	if err != nil {
		return err
	}
	return f.plans.Load(data)
}

func (f *plansFile) refuse(err error) {
	f.plans.Refuse(err)
	f.log.Warn("refused the plans; the last good ones stay", "error", err)
}

// watch loads each change of the file, until ctx ends. A change counts only once two reads in a row agree, so
// that a file that is half written is not loaded.
func (f *plansFile) watch(ctx context.Context) {
	if f.path == "" {
		return
	}
	previous := f.lastTried
	ticks := time.Tick(plansPeriod)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		current := f.read()
		if current.equal(previous) && !current.equal(f.lastTried) {
			if err := f.load(current); err != nil {
				f.refuse(err)
			} else {
				f.log.Info("loaded the plans", "plans", f.plans.Names())
			}
		}
		previous = current
	}
}
