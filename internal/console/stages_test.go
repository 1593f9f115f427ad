package console

import (
	"testing"

	"github.com/tenon-faas/tenon/internal/console/api"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestStagesAndRolloutsThroughTheAPI(t *testing.T) {
	u := newFixture(t).newTenant("f")
	u.get("/functions/f/stages").want(200, "[]")
	u.get("/functions/f/rollout").refused(404, "no roll-out")
	u.send("PUT", "/secrets/KEY", object{"value": "hush"}).want(200)
	u.send("PUT", "/functions/f/stages/test", object{"env": object{"A": "b"}, "secret_env": object{"KEY": "KEY", "DB": "KEY"}}).want(200)
	u.send("PUT", "/functions/f/code", object{"code": "v2", "stage": "test"}).want(200)
	stage := decoded[api.FunctionStage](u.get("/functions/f/stages/test").want(200, `"revision":2`, `"env":{"A":"b"}`))
	testenv.Equal(t, "its secrets", stage.SecretEnv, map[string]string{"KEY": "KEY", "DB": "KEY"})

	u.send("POST", "/functions/f/promote", object{}).refused(400, "from")
	u.send("POST", "/functions/f/promote", object{"from": "test", "rollout": object{"share": 101}}).refused(400, "share is 101")
	u.send("POST", "/functions/f/promote", object{"from": "test", "to": "other", "rollout": object{}}).refused(400, "only production")
	u.send("POST", "/functions/f/promote", object{"from": "test", "rollout": object{}}).want(200, `"revision":1`)
	u.get("/overview").want(200, `"name":"test"`, `"state":"running","from":1,"to":2,"share":10,"step":10,"interval":"1m","max_errors":5`)
	u.send("DELETE", "/functions/f/rollout", nil).want(200, `"state":"cancelled"`, `"share":0`)
	u.send("DELETE", "/functions/f/stages/test", nil).want(200, `"name":"test"`)
	u.get("/functions/f/stages/test").refused(404, "stage")
	testenv.Equal(t, "the trail", u.trail()[:3], []string{
		"demo deleteStage f 200 stage=test", "demo cancelRollout f 200", "demo promote f 200 rollout,from=test,revision=2",
	})
}
