package stream

// Settings are the operator's choice of JetStream servers.
type Settings struct {
	// URL names the operator's NATS servers, or is blank for Tenon's own.
	URL string
	// CredentialsDir may hold any of ca.crt, tls.crt, tls.key, nats.creds, token, user and password.
	CredentialsDir string
	// Replicas is how many of those servers keep each stream.
	Replicas int
}
