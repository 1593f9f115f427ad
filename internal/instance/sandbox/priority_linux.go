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

// LowerPriority is for a scheduler that weighs sessions against each other. There
// a program's niceness counts only within its sandbox, and the session's is what matters.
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
