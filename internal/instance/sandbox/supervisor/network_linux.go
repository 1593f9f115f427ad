package supervisor

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"
)

const tunName = "eth0"

// openNetwork makes the two descriptors through which all of the sandbox's outgoing traffic passes. The parent serves
// both, and so knows from the descriptor alone which sandbox is calling.
func openNetwork() (network, error) {
	control, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return network{}, err
	}
	defer closeAll(control)
	if err := bringUp(control, "lo"); err != nil {
		return network{}, err
	}
	router, err := listen(RouterPort)
	if err != nil {
		return network{}, err
	}
	if tun, err := openTun(control); err == nil {
		return network{descriptors: []int{router, tun}, tun: true}, nil
	}
	proxy, err := listen(ProxyPort)
	return network{descriptors: []int{router, proxy}}, err
}

func listen(port int) (int, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	address := &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port}
	return fd, errors.Join(unix.Bind(fd, address), unix.Listen(fd, 128))
}

func openTun(control int) (int, error) {
	tun, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return 0, err
	}
	err = errors.Join(
		configure(tun, tunName, unix.TUNSETIFF, func(r *unix.Ifreq) { r.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI) }),
		// An address from a range that is never a destination, so it shadows none.
		configure(control, tunName, unix.SIOCSIFADDR, func(r *unix.Ifreq) { _ = r.SetInet4Addr([]byte{192, 0, 0, 2}) }),
		configure(control, tunName, unix.SIOCSIFMTU, func(r *unix.Ifreq) { r.SetUint32(MTU) }),
		bringUp(control, tunName),
		addDefaultRoute(control))
	if err != nil {
		closeAll(tun)
	}
	return tun, err
}

func bringUp(control int, name string) error {
	return configure(control, name, unix.SIOCSIFFLAGS, func(r *unix.Ifreq) {
		r.SetUint16(unix.IFF_UP | unix.IFF_RUNNING)
	})
}

func configure(fd int, name string, request uint, fill func(*unix.Ifreq)) error {
	r, err := unix.NewIfreq(name)
	if err != nil {
		return err
	}
	fill(r)
	return unix.IoctlIfreq(fd, request, r)
}

func addDefaultRoute(control int) error {
	anywhere := unix.RawSockaddrInet4{Family: unix.AF_INET}
	device := []byte(tunName + "\x00")
	route := struct { // the kernel's rtentry
		_                          uintptr
		destination, gateway, mask unix.RawSockaddrInet4
		flags                      uint16
		_                          [2]uintptr
		metric                     int16
		device                     *byte
		_                          [3]uintptr
	}{destination: anywhere, gateway: anywhere, mask: anywhere, flags: unix.RTF_UP, metric: 0, device: &device[0]}
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(control), unix.SIOCADDRT, uintptr(unsafe.Pointer(&route)))
	if errno != 0 {
		return errno
	}
	return nil
}
