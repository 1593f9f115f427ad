package executor

import (
	"encoding/json"
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/test/testenv"
)

// Running pods record their revision. A release that encoded the contents differently could adopt none of them.
func TestTheEncodingOfARevisionIsStable(t *testing.T) {
	encoded, err := json.Marshal(contents{Template: Template{More: "more"}})
	testenv.Must(t, err)
	const want = `{"Template":{"Image":"","Memory":0,"More":"more"},` +
		`"Code":{"Package":"","UID":"","Digest":"","Nonce":"","Layout":{"FileName":"","KeepZip":false}},` +
		`"Entrypoint":"","Secrets":null,"ConfigMaps":null,` +
		`"Container":{"Env":null,"EnvFrom":null,"Memory":0,"Other":null},"OnceOnly":false}`
	if string(encoded) != want {
		t.Errorf("got  %s\nwant %s", encoded, want)
	}
}

func TestTheVariablesOfAnInstance(t *testing.T) {
	inWorld(t, func(w *world) {
		setContainer := func(container string) {
			w.editEnvironment(func(s *fissionv1.EnvironmentSpec) {
				s.Runtime.Container = &runtime.RawExtension{Raw: []byte(container)}
			})
		}
		w.create(secret("one"))
		w.deploy("f")
		setContainer(`{"envFrom":[{"prefix":"DB_","secretRef":{"name":"db"}},{"secretRef":{"name":"absent","optional":true}}],
			"env":[{"name":"PLAIN","value":"a"},{"name":"KEY","valueFrom":{"secretKeyRef":{"name":"db","key":"password"}}}]}`)
		equal(w, "the variables", fmt.Sprint(w.call("f").payload.Env), "map[DB_password:one KEY:one PLAIN:a]")
		w.setPassword("with\x00")
		w.begin("f").wantRefused(nil, "holds a NUL byte")
		setContainer(`{"env":[{"name":"KEY","valueFrom":{"secretKeyRef":{"name":"db","key":"other"}}}]}`)
		w.begin("f").wantRefused(nil, `the Secret "db" has no key "other", which the variable KEY needs`)
	})
}
