package governor

import (
	"bytes"
	"strconv"

	"golang.org/x/sys/unix"
)

// A container that may make no memory cgroups cannot ask what the kernel holds for a sandbox. So descriptors and Unix
// sockets beyond what programs commonly have count as if their buffers were full.
const (
	freeDescriptors, descriptorSize = 8192, 8 << 10
	freeSockets, socketSize         = 64, 256 << 10
)

// estimateKernel returns the bytes that the sandbox's descriptors count for.
func (v view) estimateKernel(names []string) int64 {
	var descriptors int64
	for _, name := range names {
		var info unix.Stat_t
		if unix.Fstatat(v.proc, name+"/fd", &info, 0) == nil {
			descriptors += info.Size // their number, from Linux 6.2 on, and 0 before
		}
	}
	protocols, _ := v.read("1/net/protocols") // the sandbox may end at any moment
	return max(descriptors-freeDescriptors, 0)*descriptorSize + max(unixSockets(protocols)-freeSockets, 0)*socketSize
}

// unixSockets reads a network namespace's table of protocols, whose lines begin "name size sockets".
func unixSockets(protocols []byte) (count int64) {
	for line := range bytes.Lines(protocols) {
		if !bytes.HasPrefix(line, []byte("UNIX")) {
			continue
		}
		if fields := bytes.Fields(line); len(fields) > 2 {
			sockets, _ := strconv.ParseInt(string(fields[2]), 10, 64)
			count += sockets
		}
	}
	return count
}
