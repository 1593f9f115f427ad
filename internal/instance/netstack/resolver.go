package netstack

import (
	"net/netip"
	"os"
	"slices"
	"strings"
)

const resolverFile = "/etc/resolv.conf"

// hostNameserver returns this machine's first name server. Like the C library,
// it takes the loopback address when none is configured.
func hostNameserver() netip.AddrPort {
	config, _ := os.ReadFile(resolverFile)
	for line := range strings.Lines(string(config)) {
		if fields := strings.Fields(line); len(fields) >= 2 && fields[0] == "nameserver" {
			if addr, err := netip.ParseAddr(fields[1]); err == nil {
				return netip.AddrPortFrom(addr, dnsPort)
			}
		}
	}
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), dnsPort)
}

// ClusterSearch returns the lines of resolv.conf with which a sandbox in this pod finds a name such as db.namespace,
// as a pod does.
func ClusterSearch() string {
	config, _ := os.ReadFile(resolverFile)
	return searchOf(string(config))
}

// searchOf returns the options and the search path of a pod's resolv.conf, without the domain of its own namespace.
func searchOf(config string) string {
	var kept strings.Builder
	for line := range strings.Lines(config) {
		fields := strings.Fields(line)
		if len(fields) < 2 || fields[0] != "search" && fields[0] != "options" {
			continue
		}
		_, parent, _ := strings.Cut(fields[1], ".")
		if fields[0] == "search" && strings.HasPrefix(parent, "svc.") {
			fields = slices.Delete(fields, 1, 2)
		}
		if len(fields) > 1 {
			kept.WriteString(strings.Join(fields, " ") + "\n")
		}
	}
	return kept.String()
}
