package e2e

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tenon-faas/tenon/internal/console/api"
	"github.com/tenon-faas/tenon/test/testenv"
)

// noise returns random text that takes about the given number of KiB in a zip.
func noise(kibibytes int) string {
	data := make([]byte, kibibytes<<10)
	_, _ = rand.Read(data)
	return base64.StdEncoding.EncodeToString(data)
}

// bulkyZip returns a Python function that answers text.
func bulkyZip(t *testing.T, text string, kibibytes int) []byte {
	return testenv.Zip(t, map[string]string{"main.py": pythonSays(text), "data": noise(kibibytes)})
}

// awaitStorageUsed waits until the tenant's use of storage, in bytes, meets a condition. /quota leaves the figure out
// when storage is slow to answer, so a missing figure is only a reason to ask again.
func (u *user) awaitStorageUsed(condition string, holds func(used int64) bool) {
	u.t.Helper()
	testenv.Eventually(u.t, func() error {
		var q api.Quota
		u.api("GET", "/quota", nil).decode(u.t, &q)
		at := slices.IndexFunc(q.Quotas, func(a api.Allowance) bool { return a.Name == "storage" })
		if at < 0 || q.Quotas[at].Used == nil {
			return fmt.Errorf("the quota shows no use of storage: %s", asJSON(q.Quotas))
		}
		return same(condition, holds(*q.Quotas[at].Used), true)
	})
}

func TestTheStorageQuota(t *testing.T) {
	t.Parallel()
	s := shared(t)
	greedy, modest := s.user(t), s.user(t)
	greedy.setOwnPlanAndWait(object{"quotas": object{"storage": "1Mi"}})
	create := func(u *user, name string, zip []byte) answer {
		return u.upload("POST", "/functions", zip, "name", name, "language", "python")
	}

	// Of five concurrent uploads, three fit.
	zip := bulkyZip(t, "first", 300)
	answers := make([]answer, 5)
	var racers sync.WaitGroup
	for i := range answers {
		racers.Go(func() { answers[i] = create(greedy, fmt.Sprint("f", i), zip) })
	}
	racers.Wait()
	var made []string
	for i, a := range answers {
		if a.is(201) == nil {
			made = append(made, fmt.Sprint("f", i))
		} else {
			a.refused(t, 403, "quota of storage", "KiB of 1.0 MiB")
		}
	}
	if len(made) != 3 {
		t.Fatalf("these were made: %v", made)
	}
	greedy.awaitAllowances(fmt.Sprintf("storage=%d/%d", 3*len(zip), 1<<20))
	session := s.visitAs(t, greedy.token)
	testenv.Eventually(t, func() error { return session.page("/quota").is(200, "Storage", "1 MiB") })
	inline := object{"name": "inline", "language": "python", "code": pythonSays("x") + strings.Repeat("# padding\n", 20_000)}
	greedy.api("POST", "/functions", inline).refused(t, 403, "quota of storage")
	create(modest, "f", zip).want(t, 201)

	// At the limit, a function's old revisions are deleted to make space for its next.
	update := func(text string) {
		greedy.upload("PUT", "/functions/"+made[0]+"/archive", bulkyZip(t, text, 300)).want(t, 200)
		greedy.awaitStorageUsed("the use is within the limit", func(used int64) bool { return used <= 1<<20 })
	}
	update("second")
	greedy.api("DELETE", "/functions/"+made[1], nil).want(t, 200)
	for _, text := range []string{"third", "fourth", "fifth"} {
		update(text)
	}
	greedy.fn("/"+made[0]).want(t, 200, "fifth")
	greedy.api("POST", "/functions/"+made[0]+"/rollback", object{}).want(t, 200)
	greedy.fn("/"+made[0]).want(t, 200, "fourth")

	greedy.api("DELETE", "/functions/"+made[0], nil).want(t, 200)
	create(greedy, "next", bulkyZip(t, "next", 600)).want(t, 201)
	for _, name := range []string{"next", made[2]} {
		greedy.api("DELETE", "/functions/"+name, nil).want(t, 200)
	}
	greedy.addFunction("inline", "python", inline["code"].(string))
	greedy.awaitAllowances(fmt.Sprintf("storage=%d/%d", len(inline["code"].(string)), 1<<20))
}

func TestABuildsResultCountsTowardsTheStorageQuota(t *testing.T) {
	t.Parallel()
	u := sharedPlain(t).user(t)
	u.setOwnPlanAndWait(object{"quotas": object{"storage": "1Mi"}})
	// With nothing to install, the result is as large as the source.
	source := func(text string, kibibytes int) []byte {
		return testenv.Zip(t, files{"main.js": says(text), "package.json": "{}", "data": noise(kibibytes)})
	}
	u.upload("POST", "/functions", source("small", 200), "name", "f", "language", "nodejs").want(t, 201)
	u.fn("/f").want(t, 200, "small")
	u.awaitStorageUsed("source and result count", func(used int64) bool { return used > 400<<10 })

	u.upload("PUT", "/functions/f/archive", source("large", 500)).want(t, 422, "quota of storage is used up")
	u.fn("/f").want(t, 200, "small")

	u.upload("PUT", "/functions/f/archive", source("medium", 50)).want(t, 200)
	u.fn("/f").want(t, 200, "medium")
}
