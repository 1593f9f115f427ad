package plan

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	// unlimited lifts a limit. The file has no 0 for that, which a reader would take for "none allowed".
	unlimited = "unlimited"
	// never is the time of something that does not happen. A reader would take 0 for "at once".
	never = "never"
	// maxAmount is low enough that amounts can be summed and scaled without an overflow.
	maxAmount = 1 << 52
	day       = 24 * time.Hour

	standbyField = "instances.standby"
)

// field sets one of a plan's values from its text. Its error says what to write.
type field func(text string) error

// fields returns the setters of p's values by their names in the file, except for the network and the lists.
func (p *Plan) fields() map[string]field {
	q, i, c, a := &p.Quotas, &p.Instances, &p.Calls, &p.Async
	return map[string]field{
		"quotas.functions":      count(&q.Functions),
		"quotas.packages":       count(&q.Packages),
		"quotas.httpTriggers":   count(&q.HTTPTriggers),
		"quotas.timeTriggers":   count(&q.TimeTriggers),
		"quotas.pods":           count(&q.Pods),
		"quotas.requestsCPU":    cpu(&q.RequestsCPU),
		"quotas.limitsCPU":      cpu(&q.LimitsCPU),
		"quotas.requestsMemory": size(&q.RequestsMemory),
		"quotas.limitsMemory":   size(&q.LimitsMemory),
		"quotas.storage":        size(&q.Storage),

		"archives.size":         size(&p.Archives.Size),
		"archives.unpackedSize": size(&p.Archives.UnpackedSize),
		"archives.files":        count(&p.Archives.Files),

		"instances.requestCPU":    cpu(&i.RequestCPU),
		"instances.limitCPU":      cpu(&i.LimitCPU),
		"instances.requestMemory": size(&i.RequestMemory),
		"instances.limitMemory":   size(&i.LimitMemory),
		"instances.longestIdle":   limitedTime(&i.LongestIdle),
		"instances.poolIdle":      duration(&i.PoolIdle, 0),
		standbyField:              boolean(&i.Standby),

		"instances.pauseAfter":        timeOrNever(&i.PauseAfter, 10*time.Millisecond),
		"instances.freshInterpreters": boolean(&i.FreshInterpreters),
		"instances.workers":           boolean(&i.Workers),

		"calls.perSecond":      count(&c.PerSecond),
		"calls.burst":          count(&c.Burst),
		"calls.inFlight":       count(&c.InFlight),
		"calls.longestTimeout": limitedTime(&c.LongestTimeout),
		"calls.bodySize":       size(&c.BodySize),

		"console.readsPerSecond":   count(&p.Console.ReadsPerSecond),
		"console.changesPerSecond": count(&p.Console.ChangesPerSecond),

		"async.calls":         count(&a.Calls),
		"async.size":          size(&a.Size),
		"async.results":       count(&a.Results),
		"async.resultSize":    size(&a.ResultSize),
		"async.atOnce":        count(&a.AtOnce),
		"async.tries":         count(&a.Tries),
		"async.backoff":       duration(&a.Backoff, 10*time.Millisecond),
		"async.retention":     limitedTime(&a.Retention),
		"async.deadRetention": limitedTime(&a.DeadRetention),

		"shortestSchedule": limitedTime(&p.ShortestSchedule),
		"logRetention":     limitedTime(&p.LogRetention),
		"sharedRoutes":     boolean(&p.SharedRoutes),

		"queues.triggers":    count(&p.Queues.Triggers),
		"queues.concurrency": count(&p.Queues.Concurrency),
		"queues.messageSize": size(&p.Queues.MessageSize),

		"monthly.calls":      count(&p.Monthly.Calls),
		"monthly.gbSeconds":  count(&p.Monthly.GBSeconds),
		"monthly.cpuSeconds": count(&p.Monthly.CPUSeconds),
		"monthly.bytesOut":   size(&p.Monthly.BytesOut),

		"prices.currency":     currency(&p.Prices.Currency),
		"prices.millionCalls": price(&p.Prices.MillionCalls),
		"prices.gbSecond":     price(&p.Prices.GBSecond),
		"prices.cpuSecond":    price(&p.Prices.CPUSecond),
		"prices.gbOut":        price(&p.Prices.GBOut),
	}
}

func count(into *int64) field { return amount(into, 0, "a whole number above 0, such as 20") }

func size(into *int64) field { return amount(into, 0, "a size above 0, such as 50Mi") }

func cpu(into *int64) field { return amount(into, resource.Milli, "cores above 0, such as 2 or 500m") }

// amountShape keeps out exponents, which can take minutes to expand.
var amountShape = regexp.MustCompile(`^[0-9]{1,16}(\.[0-9]{1,9})?(m|k|[MGT]|[KMGT]i)?$`)

func amount(into *int64, scale resource.Scale, wanted string) field {
	return func(text string) error {
		if text == unlimited {
			*into = 0
			return nil
		}
		if amountShape.MatchString(text) {
			q, err := resource.ParseQuantity(text)
			*into = q.ScaledValue(scale)
			whole := scale != 0 || strings.HasSuffix(text, "i") || q.CmpInt64(*into) == 0
			if err == nil && whole && *into > 0 && q.Cmp(*resource.NewScaledQuantity(maxAmount, scale)) <= 0 {
				return nil
			}
		}
		return fmt.Errorf("write %s, or %s", wanted, unlimited)
	}
}

// limitedTime is a duration of at least a second, or unlimited.
func limitedTime(into *time.Duration) field {
	return func(text string) error {
		if text == unlimited {
			*into = 0
		} else if err := duration(into, time.Second)(text); err != nil {
			return fmt.Errorf("%w, or %s", err, unlimited)
		}
		return nil
	}
}

// timeOrNever is the time after which something happens. It reads never, and unlimited too, as 0.
func timeOrNever(into *time.Duration, least time.Duration) field {
	return func(text string) error {
		if text == never || text == unlimited {
			*into = 0
		} else if err := duration(into, least)(text); err != nil {
			return fmt.Errorf("%w, or %s", err, never)
		}
		return nil
	}
}

func duration(into *time.Duration, least time.Duration) field {
	return func(text string) (err error) {
		if days, ok := strings.CutSuffix(text, "d"); ok {
			var n uint64
			n, err = strconv.ParseUint(days, 10, 16)
			*into = time.Duration(n) * day
		} else {
			*into, err = time.ParseDuration(text)
		}
		if err != nil || *into < least {
			return fmt.Errorf("write a time of %s or more, such as 90s, 15m or 7d", least)
		}
		return nil
	}
}

func boolean(into *bool) field {
	return func(text string) error {
		*into = strings.EqualFold(text, "true")
		if !*into && !strings.EqualFold(text, "false") {
			return errors.New("write true or false")
		}
		return nil
	}
}

var currencyCode = regexp.MustCompile(`^[A-Z]{3}$`)

func currency(into *string) field {
	return func(text string) error {
		*into = text
		if !currencyCode.MatchString(text) {
			return errors.New("write a code of three capitals, such as EUR")
		}
		return nil
	}
}

func price(into *float64) field {
	return func(text string) (err error) {
		*into, err = strconv.ParseFloat(text, 64)
		inRange := *into >= 0 && *into <= 1e9 // false of NaN
		if err != nil || !inRange {
			return errors.New("write a number of 0 or more, with a point, such as 0.20")
		}
		return nil
	}
}
