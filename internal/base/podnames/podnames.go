// Package podnames has the names on Tenon's pods that parts other than the executor must recognize.
// It imports nothing, so that the agent's small binary can use it.
package podnames

const (
	// AgentPort is where a pod's agent takes connections from the routers and the controller.
	AgentPort = 9876
	// AgentConfigVariable is the environment variable that holds the agent's configuration, in JSON.
	AgentConfigVariable = "TENON_AGENT"
)

const (
	// WorkerLabel holds the language of a worker's pod, and of its Deployment.
	WorkerLabel = "tenon.dev/worker"
	// WorkerPrefix and a language are the name of a Deployment of workers.
	WorkerPrefix = "tenon-worker-"
	// WorkerSecret is the Secret, in the workers' namespace, that the controller fills with the two keys below.
	WorkerSecret = "tenon-worker"
	// WorkerCAKey holds the installation's CA in PEM.
	WorkerCAKey = "ca.crt"
	// WorkerSeedKey holds the seed of the key that all workers share.
	WorkerSeedKey = "seed"
)
