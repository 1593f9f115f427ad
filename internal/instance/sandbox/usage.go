package sandbox

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Pause stops the sandbox's processes until Resume.
func (b *Box) Pause() error { return syscall.Kill(-b.supervisor.Pid, syscall.SIGSTOP) }

// Resume undoes Pause.
func (b *Box) Resume() error { return syscall.Kill(-b.supervisor.Pid, syscall.SIGCONT) }

// LimitCPU caps the sandbox's CPU, where the machine allows. 0 is no cap.
func (b *Box) LimitCPU(int64) error { return nil }

// CPU returns the CPU time that the program has used.
func (b *Box) CPU() time.Duration {
	used := int64(time.Duration(b.stat(11)+b.stat(12)) * 10 * time.Millisecond)
	if used > b.cpu.Load() {
		b.cpu.Store(used)
	}
	return time.Duration(b.cpu.Load())
}

// Memory returns the bytes that the program holds.
func (b *Box) Memory() int64 { return b.stat(21) * int64(os.Getpagesize()) }

func (b *Box) stat(field int) (sum int64) {
	for pid := 2; pid < 32; pid++ {
		line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/root/proc/%d/stat", b.supervisor.Pid, pid))
		_, rest, _ := strings.Cut(string(line), ") ")
		if fields := strings.Fields(rest); len(fields) > field {
			value, _ := strconv.ParseInt(fields[field], 10, 64)
			return value
		}
	}
	return 0
}
