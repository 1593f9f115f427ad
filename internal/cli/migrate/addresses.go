package migrate

import (
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// maxAddresses bounds those that are taken from one text.
const maxAddresses = 200

// address is somewhere that a function may connect to.
type address struct {
	host string
	// port is 0 if the text does not tell.
	port uint16
	path string
}

// String leaves out the path, which may hold a secret.
func (a address) String() string {
	if a.port == 0 {
		return a.host
	}
	return net.JoinHostPort(a.host, strconv.Itoa(int(a.port)))
}

var (
	urlPattern = regexp.MustCompile(`(?i)\b([a-z][a-z0-9+]{1,15})://(?:[^\s/"']{0,200}@)?(\[[0-9a-f:.]+\]|[a-z0-9][a-z0-9.-]{0,252})(?::([0-9]{1,5}))?(/[\w./-]{0,200})?`)
	// barePattern is a name with dots and a port, a Service's full name, or an IPv4 address.
	barePattern = regexp.MustCompile(`(?i)(?:^|[\s"'=,;(\[])((?:[a-z0-9-]{1,63}\.){1,8}[a-z0-9-]{1,63})(?::([0-9]{1,5}))?`)
)

// addressesIn finds URLs. With bare, which is for settings and not for code, it finds addresses with no scheme too.
func addressesIn(text string, bare bool) (found []address) {
	add := func(a address) {
		if !slices.Contains(found, a) && len(found) < maxAddresses {
			found = append(found, a)
		}
	}
	for _, match := range urlPattern.FindAllStringSubmatch(text, 50*maxAddresses) {
		if scheme := strings.ToLower(match[1]); scheme != "file" && scheme != "s3" && scheme != "gs" { // those name no host
			add(address{hostOf(match[2]), portOf(match[3], scheme), match[4]})
		}
	}
	if !bare {
		return found
	}
	for _, match := range barePattern.FindAllStringSubmatch(text, 50*maxAddresses) {
		a := address{host: hostOf(match[1]), port: portOf(match[2], "")}
		if _, err := netip.ParseAddr(a.host); err == nil || a.port != 0 || strings.HasSuffix(a.host, ".svc") || strings.Contains(a.host, ".svc.") {
			add(a)
		}
	}
	return found
}

func addressOf(rawURL string) (address, bool) {
	u, err := url.Parse(rawURL)
	if err != nil || u.Host == "" {
		return address{}, false
	}
	return address{hostOf(u.Hostname()), portOf(u.Port(), u.Scheme), u.Path}, true
}

func hostOf(text string) string { return strings.ToLower(strings.Trim(text, "[].")) }

func portOf(text, scheme string) uint16 {
	if port, err := strconv.ParseUint(text, 10, 16); err == nil {
		return uint16(port)
	}
	return map[string]uint16{
		"http": 80, "ws": 80, "https": 443, "wss": 443, "postgres": 5432, "postgresql": 5432, "mysql": 3306, "redis": 6379, "rediss": 6379,
		"mongodb": 27017, "amqp": 5672, "amqps": 5671, "nats": 4222, "smtp": 25,
	}[scheme]
}
