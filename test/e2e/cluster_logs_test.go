//go:build cluster

package e2e

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/record/logs"
)

func TestClusterLogsOfAnyImage(t *testing.T) {
	t.Parallel()
	u := shared(t).user(t)
	u.deploy(function{name: "once", env: ownImage(t, 3), spec: func(f *functionSpec) { f.OnceOnly = true }, code: `
		process.prependListener("SIGTERM", () => console.log("told to stop"));
		module.exports = (_, response) => { console.error("the one call"); response.end(); };`})
	u.deployContainer("app", newdeploy(1, 1), func(f *functionSpec) {
		f.PodSpec = raw(fmt.Sprintf(`{"containers":[{"name":"app","image":%q,"ports":[{"containerPort":80}],
			"command":["node","-e","console.log('no database'); process.exit(7)"]}]}`, envImage(t)))
	})
	u.get("/once").want(t, 200)
	equal(t, "the log of a pod that is deleted at once",
		logText(u.awaitLog("once", "told to stop")), "stdout:the one call\nstdout:told to stop\n")
	u.awaitLog("app", "stdout:no database\n", "system:the function exited with status 7 while starting\n")
}

func withoutStderr(lines []logs.Line) []logs.Line {
	return slices.DeleteFunc(lines, func(line logs.Line) bool { return line.Stream == logs.Stderr })
}

func TestClusterLogsOutlastTheLeaderAndStorage(t *testing.T) {
	place(t, inPods)
	r := cluster(t)
	u := r.user(t)
	u.deployPrinter(func(f *functionSpec) { f.RequestsPerPod = 100 })
	u.get("/f?tick=tick").want(t, 200)
	u.awaitLog("f", "tick 10\n")
	r.replace(t, []corev1.Pod{r.leader(t)})
	r.replace(t, r.pods(t, storages), client.GracePeriodSeconds(1))
	u.get("/f?err=marker").want(t, 200)
	lines := withoutStderr(u.awaitLog("f", "stderr:marker\n"))
	equal(t, "the log", logText(lines), numberedLog("tick", len(lines)-1))
}
