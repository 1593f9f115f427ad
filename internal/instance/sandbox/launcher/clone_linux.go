//go:build amd64 || arm64

package launcher

// cloneAndCall makes a process by clone(2), and returns its pid or the negated error. The new process makes the calls,
// and exits if it is still there after the last. If a call fails, it fills in failure, and exits.
//
// It is in assembly because the new process shares the launcher's memory, and so may touch neither the stack nor Go's
// runtime. To copy that memory instead would cost as much as all the rest of a sandbox.
func cloneAndCall(flags uintptr, pidfd *int32, calls []registers, failure *failedCall) (result int)
