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

// TaskDir is where a task works, as in Fission's builders. Only its own container has it.
const TaskDir = "/packages"

// What an agent and its pod's manifest agree on.
const (
	// Launcher is the agent's copy of its own program, which the runtime's container runs with LaunchArgument.
	Launcher       = ToolsDir + "/tenon-agent"
	LaunchArgument = "launch"
	// TaskArgument has it run the Task that follows, in JSON.
	TaskArgument = "task"
	// MirrorAddress is where a task finds the operator's mirror.
	MirrorAddress = "127.0.0.1:9878"
	// BuildResult is the file in CodeDir that a build leaves.
	BuildResult = "result"

	// EnrolledPath succeeds on HookPort once the controller has found the pod. It waits EnrolledWait for that.
	EnrolledPath = "/enrolled"
	EnrolledWait = 10 * time.Second
	// FetcherAddress is where Fission's runtimes report their websockets.
	FetcherAddress = "127.0.0.1:8000"
)

// Config is what an agent knows when it starts. Nothing in it counts outside its pod.
type Config struct {
	// CA is in PEM.
	CA []byte
	// Seed makes the agent's key.
	Seed []byte
	// Hook is the path on HookPort that drains the agent.
	Hook string
	Runtime
}

// Runtime says what the agent stands in front of.
type Runtime struct {
	// Language names a built-in runtime. Without one the runtime listens on Port.
	Language runtimes.Language `json:",omitempty"`
	Port     int               `json:",omitempty"`
	// Version is that of Fission's specialize protocol, or 0 if there is nothing to load.
	Version int `json:",omitempty"`
	// Task is set, and nothing else, if there is no runtime but one command to run.
	Task bool `json:",omitempty"`
}

// Launched reports whether the runtime's container starts with the Launcher.
func (r Runtime) Launched() bool { return r.Language != "" || r.Task }

// Task is a command to run in a copy of the directory that it is started in.
type Task struct {
	Argv, Env []string
	// Copy is where the copy goes. The paths below are relative to it.
	Copy string
	// Dir is where the command runs. Tools is set for a built-in toolchain, and goes first on the PATH.
	Dir, Tools string
	// Out is packed as a tar afterwards, into BuildResult.
	Out string
}
