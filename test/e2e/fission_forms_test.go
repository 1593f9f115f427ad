package e2e

import (
	"os/exec"
	"strings"
	"testing"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/testenv"
)

func TestFissionsFastAPIImage(t *testing.T) {
	t.Parallel()
	if exec.Command(testenv.Program(t, "python3"), "-I", "-c", "import fastapi").Run() != nil {
		testenv.Missing(t, "FastAPI")
	}
	sp := shared(t).tenant(t)
	sp.deploy(function{
		name: "f", language: python, source: true, env: func(e *fissionv1.EnvironmentSpec) { e.Runtime.Image = "ghcr.io/fission/python-fastapi-env" },
		code: "import fastapi\nasync def main(r): return fastapi.Response(await r.body() + r.url.path.encode(), 201)",
	})
	sp.do("POST", "/f/sub", strings.NewReader("sent to ")).want(t, 201, "sent to /sub")
}

func TestAScriptForFissionsGoBuilder(t *testing.T) {
	t.Parallel()
	sp := shared(t).tenant(t)
	sp.deploy(function{name: "f", language: golang, env: func(e *fissionv1.EnvironmentSpec) { e.Builder.Command = "./build.sh" }, code: string(testenv.Zip(t, files{
		"main.go":  goSays("no plugin"),
		"build.sh": "#!/bin/sh\nset -e\napk add git\ngo mod init example.test/f\ngo build -buildmode=plugin -o $DEPLOY_PKG .\n",
	}))})
	sp.awaitBuild("f", "succeeded")
	sp.get("/f").want(t, 200, "no plugin")
}
