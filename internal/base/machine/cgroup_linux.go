package machine

import (
	"path"
	"slices"
	"strings"
)

// cgroupDirs returns the directory of a process's cgroup for one controller, and those above it as far as they are
// mounted. membership and mounts are the process's files cgroup and mountinfo. The paths have no leading slash.
func cgroupDirs(membership, mounts, controller string) []string {
	group, version := cgroupOf(membership, controller)
	for line := range strings.Lines(mounts) {
		before, after, _ := strings.Cut(line, " - ")
		mount, filesystem := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(filesystem) < 3 || filesystem[0] != version {
			continue
		}
		if version == "cgroup" && !listHas(filesystem[2], controller) {
			continue
		}
		// A container often has only its own cgroup mounted.
		top, mountPoint := strings.TrimSuffix(mount[3], "/"), mount[4]
		below, visible := strings.CutPrefix(group+"/", top+"/")
		if !visible || slices.Contains(strings.Split(below, "/"), "..") {
			continue
		}
		var dirs []string
		for below = path.Join("/", below); ; below = path.Dir(below) {
			dirs = append(dirs, path.Join("/", mountPoint, below)[1:])
			if below == "/" {
				return dirs
			}
		}
	}
	return nil
}

// cgroupOf returns a process's cgroup for a controller, and the type of its file system: "cgroup" for v1, or "cgroup2".
func cgroupOf(membership, controller string) (group, version string) {
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		switch {
		case len(fields) < 3:
		case listHas(fields[1], controller):
			return fields[2], "cgroup"
		case fields[1] == "":
			group, version = fields[2], "cgroup2"
		}
	}
	return group, version
}

func listHas(list, item string) bool { return slices.Contains(strings.Split(list, ","), item) }
