package executor

import (
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/tenant"
)

func TestATenantOverAMonthlyCapKeepsInstancesOnlyForAdmittedCalls(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deploy("scaled", newdeploy(1, 1))
		w.deploy("idle")
		w.deploy("f", poolmgr(1, 1))
		w.call("idle")
		running, waiting := w.begin("f"), w.begin("f")
		w.sleep(time.Second)
		w.wantRunning(3)

		w.changeTenant(func(t *tenant.Tenant) { t.Capped = "monthly.cpuSeconds" })
		w.sleep(stopTime + time.Second)
		w.wantRunning(1)
		running.finish()
		waiting.finish()
		w.call("idle") // a router has admitted it before it saw the cap
		w.sleep(stopTime + time.Second)
		w.wantRunning(0)

		w.changeTenant(func(t *tenant.Tenant) { t.Capped = "" })
		w.sleep(time.Second)
		w.wantRunning(1)
	})
}
