package machine

import (
	"strings"
	"testing"
	"testing/fstest"
)

const (
	mountsV1 = "40 36 0:36 /docker/c /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n" +
		"46 36 0:42 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
	mountsV2 = "30 24 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
)

type files = map[string]string

func machineWith(with files) *Machine {
	root := fstest.MapFS{"proc/meminfo": {Data: []byte("MemTotal:  1000 kB\nMemFree:  100 kB\nMemAvailable:  500 kB\n")}}
	for name, text := range with {
		root[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return open(root)
}

func TestMemory(t *testing.T) {
	for name, tt := range map[string]struct {
		files files
		want  Memory
	}{
		"no cgroup": {nil, Memory{1000 << 10, 500 << 10}},
		"v1 in a container": {files{
			"proc/self/cgroup": "4:memory:/docker/c\n0::/\n", "proc/self/mountinfo": mountsV1,
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "9000\n", "sys/fs/cgroup/memory/memory.usage_in_bytes": "8000\n",
			"sys/fs/cgroup/memory/memory.stat": "active_file 1\ntotal_active_file 200\ntotal_inactive_file 30\n",
		}, Memory{9000, 1230}},
		"v1 with no limit": {files{
			"proc/self/cgroup": "4:memory:/docker/c\n", "proc/self/mountinfo": mountsV1,
			"sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712\n", "sys/fs/cgroup/memory/memory.usage_in_bytes": "1\n",
		}, Memory{1000 << 10, 500 << 10}},
		"v2 with the limit on a slice above": {files{
			"proc/self/cgroup": "0::/a.slice/tenon.service\n", "proc/self/mountinfo": mountsV2,
			"sys/fs/cgroup/a.slice/tenon.service/memory.max": "max\n", "sys/fs/cgroup/a.slice/tenon.service/memory.current": "10\n",
			"sys/fs/cgroup/a.slice/memory.max": "9000\n", "sys/fs/cgroup/a.slice/memory.high": "7000\n",
			"sys/fs/cgroup/a.slice/memory.current": "6000\n", "sys/fs/cgroup/a.slice/memory.stat": "inactive_file 30\nactive_file 200\n",
		}, Memory{7000, 1230}},
		"the machine has less left than the cgroup": {files{
			"proc/self/cgroup": "0::/\n", "proc/self/mountinfo": mountsV2,
			"sys/fs/cgroup/memory.max": "900000\n", "sys/fs/cgroup/memory.current": "10\n",
		}, Memory{900000, 500 << 10}},
	} {
		if got, err := machineWith(tt.files).Memory(); got != tt.want || err != nil {
			t.Errorf("%s: got %+v and %v, want %+v", name, got, err, tt.want)
		}
	}
	if _, err := machineWith(files{"proc/meminfo": "MemTotal: 1000 kB\n"}).Memory(); err == nil {
		t.Error("a missing field was read as no memory")
	}
}

func TestLimits(t *testing.T) {
	got := machineWith(files{
		"proc/self/cgroup": "0::/a/b\n", "proc/self/mountinfo": mountsV2, "proc/sys/kernel/pid_max": "32768\n",
		"sys/fs/cgroup/a/b/pids.max": "max\n", "sys/fs/cgroup/a/pids.max": "50\n",
		"proc/sys/user/max_user_namespaces": "900\n", "proc/sys/user/max_net_namespaces": "800\n",
	}).Limits()
	if got.Tasks != 50 || got.Namespaces != 800 || got.Descriptors <= 0 {
		t.Errorf("got %+v", got)
	}
}

func TestThisMachine(t *testing.T) {
	if got, err := Open().Memory(); err != nil || got.Available <= 0 || got.Available > got.Total {
		t.Errorf("got %+v and %v", got, err)
	}
}

func FuzzCgroupDirs(f *testing.F) {
	f.Add("4:cpu,memory:/docker/c/d\n", mountsV1)
	f.Add("0::/../../outside\n", mountsV2)
	f.Fuzz(func(t *testing.T, membership, mounts string) {
		dirs := cgroupDirs(membership, mounts, "memory")
		for _, dir := range dirs {
			if !strings.HasPrefix(dir, dirs[len(dirs)-1]) {
				t.Errorf("%q is outside the mount of %q", dir, dirs)
			}
		}
	})
}
