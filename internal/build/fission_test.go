package build

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/test/testenv"
)

// These are builds as people write them for Fission's builder images.

func TestAScriptForAlpine(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "bash")
	const script = `#!/bin/sh -e
set -eu -o pipefail
apk add --no-cache gcc
source ./settings
if [[ $NAME == t* ]]; then echo "$NAME\n$1" >made; fi
if false | true; then exit 9; fi
cp -r "$SRC_PKG" "$DEPLOY_PKG"
`
	for _, command := range []string{"./build.sh first", "sh build.sh first"} {
		tr := &testBuild{language: "node", command: command, source: testenv.Zip(t, files{"build.sh": script, "settings": "NAME=tenon"})}
		testenv.Must(t, tr.build(t))
		wantIn(t, tr.read(t, "made"), "tenon\nfirst\n")
		wantIn(t, tr.log, `Skipped "apk add --no-cache gcc"`)
	}
	tr := &testBuild{
		language: "node",
		command:  "./build.sh",
		source:   testenv.Zip(t, files{"build.sh": "#!/bin/sh -e\nfalse\nmkdir $DEPLOY_PKG"}),
	}
	wantIn(t, tr.build(t), "exited with status 1")
}

func TestACommandMayNameTheFolderThatHoldsTheSource(t *testing.T) {
	t.Parallel()
	results := map[string]string{"./app/build.sh": "app/main.js", "sh app/build.sh": "app/main.js", "./build.sh": "main.js"}
	for command, result := range results {
		tr := &testBuild{
			language: "node",
			command:  command,
			source:   testenv.Zip(t, files{"app/build.sh": "#!/bin/sh\ncp -r $SRC_PKG $DEPLOY_PKG", "app/main.js": "code"}),
		}
		testenv.Must(t, tr.build(t))
		wantIn(t, tr.read(t, result), "code")
	}
}

func TestTheStockCommandByItsPath(t *testing.T) {
	tr := &testBuild{language: "python", command: "/usr/local/bin/build", source: []byte("def main(): pass")}
	testenv.Must(t, tr.build(t))
	wantIn(t, tr.read(t, "raw"), string(tr.source))
}

func TestAScriptThatAsksForAPluginMakesAProgram(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "go")
	for name, script := range map[string]string{
		"a package": `work=$GOPATH/src/$(basename $SRC_PKG); ln -s $SRC_PKG $work; cd $work
			test "go$GOLANG_VERSION" = "$(go env GOVERSION)"
			go mod init example.test/f
			go build -i -buildmode=plugin -ldflags '-s -X main.Text=linked-in' -o $DEPLOY_PKG .`,
		"a file": `CGO_ENABLED=1 go build -buildmode plugin -ldflags '-s -X main.Text=linked-in' -o $DEPLOY_PKG f.go`,
	} {
		t.Run(name, func(t *testing.T) {
			tr := &testBuild{
				language: "go",
				command:  "./build.sh",
				source:   testenv.Zip(t, files{"f.go": "package main\nvar Text string\n", "build.sh": "#!/bin/bash\nset -eu\n" + script}),
			}
			testenv.Must(t, tr.build(t))
			program := tr.read(t, runtimes.GoBinary)
			if !strings.Contains(program, "linked-in") || !strings.Contains(program, "the handlers found are") {
				t.Error("the result lacks the script's flags, or the runtime")
			}
		})
	}
}

func TestInstallScriptsHaveTheirDevelopmentTools(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "npm")
	tr := &testBuild{language: "node", source: testenv.Zip(t, files{
		"package.json": `{"devDependencies":{"greeting":"1.0.0"},"scripts":{"postinstall":"greet >>compiled"}}`,
	})}
	testenv.Must(t, tr.build(t))
	if got := tr.read(t, "compiled"); got != "hello from npm" {
		t.Errorf("the script, which should run once, made %q", got)
	}
	if _, err := os.Stat(filepath.Join(tr.dir, "node_modules/greeting")); err == nil {
		t.Error("the tool was deployed")
	}
}

func TestATokenForAPrivateRegistry(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "npm")
	tr := &testBuild{
		language: "node",
		source:   testenv.Zip(t, files{"package.json": `{"scripts":{"install":"cp \"$npm_config_userconfig\" seen"}}`}),
		env: func(e *fissionv1.EnvironmentSpec) {
			const container = `{"env":[{"name":"NPM_REGISTRY","value":"npm.example"},{"name":"NPM_TOKEN","value":"t0ken"}]}`
			e.Builder.Container = &runtime.RawExtension{Raw: []byte(container)}
		},
	}
	testenv.Must(t, tr.build(t))
	wantIn(t, tr.read(t, "seen"), "//npm.example/:_authToken=t0ken\n")
	if _, err := os.Stat(filepath.Join(tr.dir, ".npmrc")); err == nil || strings.Contains(tr.log, "t0ken") {
		t.Errorf("the token is in the deployment, or in the log:\n%s", tr.log)
	}
}
