package fair

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestBucketsLimitEachKeyByItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b Buckets[string]
		slow := Rate{PerSecond: 2, Burst: 4}
		for _, step := range []struct {
			name, key       string
			sleep, maxDelay time.Duration
			rate            Rate
			tokens          int
			want            Decision
		}{
			{name: "more than the burst takes the burst", key: "a", rate: slow, tokens: 100, want: Decision{Allowed: true}},
			{name: "the bucket is empty", key: "a", rate: slow, tokens: 1, want: Decision{Delay: time.Second / 2}},
			{name: "a refusal takes nothing", key: "a", rate: slow, tokens: 2, want: Decision{Delay: time.Second}},
			{name: "another key has its own", key: "b", rate: slow, tokens: 4, want: Decision{Allowed: true}},
			{
				name: "a caller may wait", key: "a", rate: slow, tokens: 2, maxDelay: time.Second,
				want: Decision{Allowed: true, Delay: time.Second, RefusedBefore: 2},
			},
			{name: "the debt counts", key: "a", sleep: time.Second, rate: slow, tokens: 1, want: Decision{Delay: time.Second / 2}},
			{name: "it refills", key: "a", sleep: time.Second, rate: slow, tokens: 2, want: Decision{Allowed: true, RefusedBefore: 1}},
			{name: "a new rate starts full", key: "a", rate: Rate{PerSecond: 5, Burst: 10}, tokens: 10, want: Decision{Allowed: true}},
		} {
			time.Sleep(step.sleep)
			if got := b.Take(step.key, step.rate, step.tokens, step.maxDelay); got != step.want {
				t.Errorf("%s: got %+v, want %+v", step.name, got, step.want)
			}
		}
	})
}

func TestBucketsForgetOnlyThoseThatAreFullAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b Buckets[int]
		r := Rate{PerSecond: 1, Burst: 10}
		for key := range 1000 {
			b.Allow(key, r)
		}
		const debtor = -1
		for range 3 {
			b.Take(debtor, r, r.Burst, time.Hour)
		}
		time.Sleep(11 * time.Second)
		b.Allow(0, r)
		if b.Len() != 2 {
			t.Errorf("%d buckets are kept, want the one in use and the one in debt", b.Len())
		}
		if b.Allow(debtor, r) {
			t.Error("the debt has been forgotten")
		}
	})
}
