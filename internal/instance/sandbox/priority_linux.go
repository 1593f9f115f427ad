package sandbox

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// Linux lets ordinary users change one session's priority every groupPeriod, on the whole machine.
const groupPeriod, groupTries = 100 * time.Millisecond, 100

// LowerPriority sets the nice value of the sandbox's session, in the background. With autogroups, Linux weighs sessions
// against each other, and a program's own nice value counts only within its sandbox.
func (b *Box) LowerPriority(by int) {
	if by == 0 {
		return
	}
	group, err := os.OpenFile(fmt.Sprintf("/proc/%d/autogroup", b.supervisor.Pid), os.O_WRONLY, 0)
	if err != nil {
		return
	}
	go func() {
		defer group.Close()
		for range groupTries {
			if _, err := unix.Write(int(group.Fd()), []byte(strconv.Itoa(by))); !errors.Is(err, unix.EAGAIN) {
				return
			}
			select {
			case <-b.done:
				return
			case <-time.After(groupPeriod):
			}
		}
	}()
}
