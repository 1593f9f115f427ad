package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestAFullDisk(t *testing.T) {
	if os.Getenv(insideVariable) == "" {
		t.Parallel()
		runInOwnNetwork(t) // for its own mounts
		return
	}
	disk := tempDir(t)
	testenv.Must(t, exec.Command("ip", "link", "set", "lo", "up").Run())
	testenv.Must(t, syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=400m,mode=755"))
	t.Cleanup(func() { _ = syscall.Unmount(disk, syscall.MNT_DETACH) })
	s := (&server{dir: filepath.Join(disk, "data")}).start(t)
	ready := func() answer { return fetch(t.Context(), "GET", s.admin.URL+"/readyz", nil) }
	create := func(u *user, name string, zip []byte) answer {
		return u.upload("POST", "/functions", zip, "name", name, "language", "python")
	}
	greedy, modest := s.user(t), s.user(t)

	// A tenant cannot fill the disk with small zips that unpack to a large size.
	bomb := func(filler string) []byte { // equal archives would share one unpacked copy
		return testenv.Zip(t, map[string]string{"main.py": pythonSays("big"), "filler": strings.Repeat(filler, 70<<20)})
	}
	create(greedy, "first", bomb("0")).want(t, 201)
	greedy.upload("POST", "/functions", bomb("1"), "name", "second", "language", "python", "no_check", "true").want(t, 201)
	greedy.fn("/first").want(t, 200, "big")
	contains(t, greedy.fn("/second").body, "disk is full")
	ready().want(t, 200)
	for _, name := range []string{"kept", "dropped"} {
		create(modest, name, bulkyZip(t, name, 2000)).want(t, 201)
		modest.fn("/"+name).want(t, 200, name)
	}
	key := modest.api("POST", "/keys", object{"scopes": []string{"read"}}).object(t, 201)
	modest.api("PUT", "/secrets/LEAKED", object{"value": "x"}).want(t, 200)

	// Another program fills the disk, and after each step takes the space that was freed.
	var ballast []func()
	fill := func() { ballast = append(ballast, testenv.FillDisk(t, disk, 0)) }
	fill()
	ready().want(t, 503, "disk is full")
	equal(t, "tenon_disk_full", s.metric(t, "tenon_disk_full"), 1)
	modest.api("POST", "/functions", object{"name": "new", "language": "python", "code": pythonSays("new")}).refused(t, 503, "disk is full")
	modest.fn("/kept").want(t, 200, "kept")

	modest.api("DELETE", fmt.Sprint("/keys/", key["id"]), nil).want(t, 200)
	modest.as(key["key"].(string)).api("GET", "/functions", nil).refused(t, 401)
	modest.api("DELETE", "/secrets/LEAKED", nil).want(t, 200)
	fill()
	modest.api("DELETE", "/functions/dropped", nil).want(t, 200)
	fill()
	visit := s.visitAs(t, modest.token)
	visit.send("POST", "/console/signout", "csrf="+visit.csrf, "Cookie", visit.cookie, "X-Csrf-Token", visit.csrf,
		"Content-Type", "application/x-www-form-urlencoded").want(t, 303)
	visit.page("/reference").want(t, 303)
	fill()
	s.visitAs(t, s.admin.Token).script("POST", "/operator/tenants/"+greedy.name+"/suspend", nil).want(t, 200)
	greedy.awaitPhase(tenant.Suspended)
	fill()

	// The operator can still suspend and delete after a crash on the full disk.
	s.crash(t)
	ready().want(t, 503, "disk is full")
	fetch(t.Context(), "POST", s.admin.URL+"/tenants/"+modest.name+"/suspend", nil, bearer(s.admin.Token)...).want(t, 200)
	fetch(t.Context(), "POST", s.admin.URL+"/tenants/"+modest.name+"/resume", nil, bearer(s.admin.Token)...).want(t, 200)
	greedy.destroy()
	testenv.Eventually(t, func() error { // without waiting for the retention
		left, err := os.ReadDir(filepath.Join(s.dir, "blobs/v1/archives"))
		return errors.Join(err, same("archives", len(left), 1))
	})

	for _, free := range ballast {
		free()
	}
	testenv.Eventually(t, func() error { return ready().is(200) })
	modest.addFunction("new", "python", pythonSays("new"))
	modest.fn("/kept").want(t, 200, "kept")
}
