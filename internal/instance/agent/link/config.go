package link

import (
	"time"

	"github.com/tenon-faas/tenon/internal/instance/runtimes"
)

// The variables that an agent's container is given.
const (
	// PodVariable holds the pod's UID.
	PodVariable = "TENON_POD_UID"
)

// The directories that an agent shares with its runtime.
const (
	ToolsDir   = "/opt/tenon"
	CodeDir    = "/userfunc"
	SecretsDir = "/secrets"
	ConfigsDir = "/configs"
)

// TaskDir is where a task works, as in Fission's builders. The agent's container does not have it.
const TaskDir = "/packages"

// What an agent and its pod's manifest agree on.
const (
	// Launcher is the agent's copy of its own program, which the runtime's container runs with LaunchArgument.
	Launcher       = ToolsDir + "/tenon-agent"
	LaunchArgument = "launch"
	// TaskArgument makes the Launcher run the Task in the next argument, which is JSON.
	TaskArgument = "task"
	// MirrorAddress is where a task finds the operator's mirror.
	MirrorAddress = "127.0.0.1:9878"
	// BuildResult is the file in CodeDir that a build leaves.
	BuildResult = "result"

	// EnrolledPath answers 200 on HookPort once the controller has enrolled the agent. A request waits up to
	// EnrolledWait for that.
	EnrolledPath = "/enrolled"
	EnrolledWait = 10 * time.Second
	// FetcherAddress is where Fission's runtimes report their websockets.
	FetcherAddress = "127.0.0.1:8000"
)

// Config is what an agent is given when it starts. Its secrets are valid for this pod only.
type Config struct {
	// CA is in PEM.
	CA []byte
	// Seed is the seed of the agent's Ed25519 key.
	Seed []byte
	// Hook is the path on HookPort that drains the agent.
	Hook string
	Runtime
}

// Runtime describes what runs in the pod's other container.
type Runtime struct {
	// Language names a built-in runtime. Without one the runtime listens on Port.
	Language runtimes.Language `json:",omitempty"`
	Port     int               `json:",omitempty"`
	// Version is that of Fission's specialize protocol, or 0 if there is nothing to load.
	Version int `json:",omitempty"`
	// Task is set if the container runs a single command in place of a runtime. The other fields are then empty.
	Task bool `json:",omitempty"`
}

// Launched reports whether the runtime's container starts with the Launcher.
func (r Runtime) Launched() bool { return r.Language != "" || r.Task }

// Task is a command to run in a copy of the directory that it is started in.
type Task struct {
	Argv, Env []string
	// Copy is where the copy goes. The paths below are relative to it.
	Copy string
	// Dir is the command's working directory. Tools is set for a built-in toolchain, and goes first on the PATH.
	Dir, Tools string
	// Out is the directory that is packed into BuildResult afterwards, as a tar.
	Out string
}
