package sandbox

const sandboxHint = "The sandbox needs Linux 5.14 or later with user namespaces allowed; see docs/operator/sandbox.md"

// executable returns a path to this process's binary that stays valid when the file is replaced on disk.
func executable() (string, error) { return "/proc/self/exe", nil }
