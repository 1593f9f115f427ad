package serve

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

const (
	// goodPlans holds the last file that was accepted.
	goodPlans = "plans-last-good.yaml"
	// plansPeriod is how often the file is read. A change counts once it has been read twice, so that half of one does not.
	plansPeriod = 200 * time.Millisecond
)

// plansFile keeps the plans in step with the operator's file.
type plansFile struct {
	*server
	// tried is what was last loaded, or refused.
	tried reading
}

type reading struct {
	data []byte
	err  error
}

func (r reading) equal(other reading) bool {
	return bytes.Equal(r.data, other.data) && (r.err == nil) == (other.err == nil)
}

// loadPlans falls back to the last good plans, so that a restart does not turn a typing error into an outage.
func (s *server) loadPlans() (*plansFile, error) {
	f, plans := &plansFile{server: s}, s.cfg.Policy.Plans
	if s.cfg.PlansFile == "" {
		return f, nil
	}
	err := f.load(f.read())
	if err == nil {
		return f, nil
	}
	if good, readErr := os.ReadFile(s.dir.Path(goodPlans)); readErr != nil || plans.Load(good) != nil {
		return nil, fmt.Errorf("--plans-config: %w", err)
	}
	f.refuse(err)
	return f, nil
}

func (f *plansFile) read() (r reading) {
	r.data, r.err = plan.ReadFile(f.cfg.PlansFile)
	return r
}

func (f *plansFile) load(r reading) error {
	if f.tried = r; r.err != nil {
		return r.err
	}
	if err := f.cfg.Policy.Plans.Load(r.data); err != nil {
		return fmt.Errorf("%s: %w", f.cfg.PlansFile, err)
	}
	if err := f.dir.WriteFile(goodPlans, r.data); err != nil {
		f.cfg.Log.Warn("could not keep a copy of the plans", "error", err)
	}
	return nil
}

func (f *plansFile) refuse(err error) {
	f.cfg.Policy.Plans.Refuse(err)
	f.cfg.Log.Warn("refused the plans; the last good ones stay", "error", err)
}

func (f *plansFile) follow(ctx context.Context) {
	if f.cfg.PlansFile == "" {
		return
	}
	for last, ticks := f.tried, time.Tick(plansPeriod); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		now := f.read()
		if now.equal(last) && !now.equal(f.tried) {
			if err := f.load(now); err != nil {
				f.refuse(err)
			} else {
				f.cfg.Log.Info("loaded the plans", "plans", f.cfg.Policy.Plans.Names())
			}
		}
		last = now
	}
}
