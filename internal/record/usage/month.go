package usage

import (
	"context"
	"maps"
	"strconv"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// months holds each tenant's sums, keyed by the start of the month.
type months struct {
	mu   sync.Mutex // guards sums
	sums map[int64]map[types.UID]Counts
}

func newMonths() *months { return &months{sums: map[int64]map[types.UID]Counts{}} }

func (m *months) of(tenant types.UID, now time.Time) Counts {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.sums[MonthOf(now).Unix()][tenant]
}

// add adds usage to the sums, and forgets the months that are over.
func (m *months) add(more tally, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for k, counts := range more {
		start := Month.start(k.Start)
		if m.sums[start] == nil {
			m.sums[start] = map[types.UID]Counts{}
		}
		counts.Add(m.sums[start][k.UID])
		m.sums[start][k.UID] = counts
	}
	maps.DeleteFunc(m.sums, func(start int64, _ map[types.UID]Counts) bool { return start < MonthOf(now).Unix() })
}

func (s *session) addToMonth(more tally) {
	s.month.add(more, time.Now())
	for k := range more {
		s.used[k.Tenant] = true
	}
}

// loadMonth adds the stored totals of the month of now to the session.
func (s *session) loadMonth(ctx context.Context, now time.Time) error {
	former, err := s.formerUIDs(ctx, "*")
	if err != nil {
		return err
	}
	heirs := map[types.UID][]types.UID{}
	for heir, uids := range former {
		for _, uid := range uids {
			heirs[uid] = append(heirs[uid], heir)
		}
	}
	for shard := range shards {
		messages, err := s.readTotals(ctx, byMonth().subject(now.Unix(), strconv.Itoa(shard))+".>")
		if err != nil {
			return err
		}
		for _, message := range messages {
			totals, err := decode(message.Data, "")
			if err != nil {
				return err
			}
			s.addToMonth(totals.tally)
			for k, counts := range totals.tally {
				for _, heir := range heirs[k.UID] { // imported usage counts towards the caps too
					s.addToMonth(tally{{owner{k.Tenant, heir}, k.bucket}: counts})
				}
			}
		}
	}
	return nil
}
