// Package podnames has the names on Tenon's pods that parts other than the executor must recognize.
// It imports nothing, so that the agent's small binary can use it.
package podnames

const (
	// AgentPort is where a pod's agent takes connections from the routers and the controller.
	AgentPort = 9876
	// AgentConfigVariable is the environment variable that holds the agent's configuration, in JSON.
	AgentConfigVariable = "TENON_AGENT"
)
