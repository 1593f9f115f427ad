package main

import (
	"fmt"

	"github.com/tenon-faas/tenon/internal/executor/standby"
)

func (f *flags) standby(into *standby.Bounds, most int) {
	f.IntVar(&into.Min, "standby-min", 2, "the fewest standby instances of each language in use")
	f.IntVar(&into.Max, "standby-max", most, "the most that demand can raise that to; 0 is no standby pool")
	f.check(func() error {
		switch {
		case into.Min < 0 || into.Max < 0 || into.Max > standby.MaxSize:
			return fmt.Errorf("--standby-min and --standby-max must be from 0 to %d", standby.MaxSize)
		case into.Max > 0 && into.Min > into.Max:
			return fmt.Errorf("--standby-min is %d, above --standby-max; lower it to %d or less", into.Min, into.Max)
		}
		return nil
	})
}
