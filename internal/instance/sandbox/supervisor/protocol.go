// Package supervisor is the first process of a sandbox. It builds the sandbox,
// runs one program in it, watches that program's memory, and takes everything
// down when the program ends or its parent goes away.
//
// It is Tenon's own binary, started again under the name Name. It takes over in
// init, so that it runs before the packages of Kubernetes have spent their tens
// of milliseconds initialising. Go initialises packages by name, as their imports
// allow, so importing one that sorts late, such as path or os/signal, slows every start.
package supervisor

// Name is the argv[0] that turns the binary into a supervisor.
const Name = "tenon-sandbox"

// Fixed paths, ports and identities inside a sandbox.
const (
	UserID     = 1000
	CodeDir    = "/userfunc/deployarchive"
	CacheDir   = "/var/cache/tenon"
	RuntimeDir = "/opt/tenon"
	RouterPort = 80
	ProxyPort  = 3128
	// Nameserver is reached through the tun device.
	Nameserver = "192.0.0.1"
	// MTU is that of the tun device.
	MTU = 16000
)

// The parent writes a Setup and then Commands, as JSON, to descriptor 3. Each
// gets one Reply, and a last Reply tells how the program ended. The program's
// own descriptors follow from 4.
const controlFD = 3

// Launch is the one argument of a process that starts a supervisor in new
// namespaces, replies with its Pid, and exits. Go copies a process's whole address
// space to create a user namespace, which would stall the server.
type Launch struct {
	// HostID is the user and group that a sandbox runs as under root.
	HostID      int
	Descriptors int
}

// Setup describes the sandbox.
type Setup struct {
	// Isolated is false where there are no namespaces. Then only Shelf, Home and Descriptors count.
	Isolated bool
	// Home is a private directory that stands in for / when not isolated.
	Home string
	// DropRoot is set when the parent is root, whose identity must be given up.
	DropRoot bool
	// ReadOnly are host paths to show at the same place. Missing ones are skipped.
	ReadOnly []string
	// Runtime, if set, is a host directory to show at RuntimeDir.
	Runtime string
	// Hidden are host directories to cover, should they lie inside ReadOnly.
	Hidden []string
	// CodeRoot is the directory from which Attach picks. The rest of it is unmounted then.
	CodeRoot string
	// Network asks for a network. The Reply then carries two descriptors: the router's listener, and the tun device or
	// else the proxy's listener.
	Network     bool
	Descriptors int
	Limits      Limits
	// Nice is added to the program's usual niceness.
	Nice int
	// Seccomp is a BPF program, in the kernel's layout.
	Seccomp []byte
}

// Limits bound one sandbox.
type Limits struct {
	// Memory is the bytes that all its processes and the files in /tmp may hold together.
	Memory int64
	// Disk is the bytes that /tmp may hold.
	Disk int64
	// Processes counts threads too.
	Processes int64
}

// Command has one of its fields set. Attach and Exec may each be sent once, in
// either order, but no tenant's code may run before Attach.
type Command struct {
	Attach *Attach `json:",omitempty"`
	Exec   *Exec   `json:",omitempty"`
	// Reset kills the program and allows another Exec, with the same descriptors. It must come before Attach.
	Reset bool `json:",omitempty"`
	// Terminate sends SIGTERM to the program, if there is one. It gets no Reply.
	Terminate bool `json:",omitempty"`
}

// Attach mounts the directory Dir of Setup.CodeRoot at CodeDir, writes Files, and makes the root read-only.
type Attach struct {
	Dir, Cache string
	// Files maps absolute paths to contents.
	Files map[string][]byte
}

// Exec starts the program.
type Exec struct {
	// Script is run by /bin/sh, once the limits are in place.
	Script string
}

// Reply answers a Setup or Command, or reports the end.
type Reply struct {
	Error string `json:",omitempty"`
	Pid   int    `json:",omitempty"`
	Tun   bool   `json:",omitempty"`
	Exit  *Exit  `json:",omitempty"`
}

// Exit tells how the program ended.
type Exit struct {
	Code        int
	Signal      string
	OutOfMemory bool
}
