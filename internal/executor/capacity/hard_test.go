package capacity

import (
	"testing"
	"time"
)

// underHardLimit is onComputer for a worker, whose starts end at 192 MiB available.
func underHardLimit(t *testing.T, name string, headroom int64, test func(*computer)) {
	onComputer(t, name, headroom, 0, func(c *computer) {
		c.Ledger = NewLedger(10_000, Memory{Read: c.read, Hard: true})
		test(c)
	})
}

func TestAHardLimit(t *testing.T) {
	underHardLimit(t, "starts end before anybody is evicted", 64+100, func(c *computer) {
		a := c.Open()
		grows := c.start(a, 20, Paused, Paused, Paused, Paused, Busy)
		c.want(".....")
		if a.TryReserve(onePod()) != nil || c.MemoryUse().ForStarts != 0 {
			c.t.Errorf("there is room for a start: %+v", c.MemoryUse())
		}
		grows.grow(60)
		c.want(".....")
		grows.grow(10)
		c.want("x....")
	})
	underHardLimit(t, "the largest tenant's idle instances go first", 64+200, func(c *computer) {
		c.start(c.Open(), 20, Paused)
		c.start(c.Open(), 20, Paused, Paused)
		grows := c.start(c.Open(), 20, Idle, Paused, Busy)
		c.want("......")
		grows.grow(144 + 30)
		c.want("...xx.")
		grows.grow(20)
		c.want(".x.xx.")
	})
	underHardLimit(t, "the largest tenant is killed within a short period", 64+100, func(c *computer) {
		c.start(c.Open(), 20, Busy)
		grows := c.start(c.Open(), 20, Busy)
		grows.grow(64 + 60 + 50)
		c.want("..")
		grows.grow(20)
		time.Sleep(hardMeasurePeriod + time.Microsecond)
		if !grows.killed.Load() {
			c.t.Error("it runs on")
		}
		c.want(".k")
	})
	underHardLimit(t, "an empty ledger notices that memory is back", 0, func(c *computer) {
		if c.MemoryUse().ForStarts != 0 {
			c.t.Error("there is room at first")
		}
		c.available.Add(100 * mib)
		time.Sleep(time.Second)
		if got := c.MemoryUse().ForStarts; got != 36*mib {
			c.t.Errorf("starts may take %d bytes", got)
		}
	})
}
