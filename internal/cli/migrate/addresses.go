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

// maxAddresses is the most addresses that addressesIn takes from one text.
const maxAddresses = 200

// address is a destination that a function may connect to.
type address struct {
	host string
	// port is 0 if the text gives neither a port nor a known scheme.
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
	urlPattern = regexp.MustCompile(`(?i)\b([a-z][a-z0-9+]{1,15})://` + // scheme
		`(?:[^\s/"']{0,200}@)?` + // credentials
		`(\[[0-9a-f:.]+\]|[a-z0-9][a-z0-9.-]{0,252})` + // host
		`(?::([0-9]{1,5}))?(/[\w./-]{0,200})?`) // port and path
	// barePattern matches a name with dots, or an IPv4 address, with an optional port and no scheme.
	barePattern = regexp.MustCompile(`(?i)(?:^|[\s"'=,;(\[])` +
		`((?:[a-z0-9-]{1,63}\.){1,8}[a-z0-9-]{1,63})(?::([0-9]{1,5}))?`)
)

// addressesIn returns the addresses of the URLs in text. If bare is set, it also returns IPv4 addresses, host:port
// pairs and full Service names that have no scheme. That suits settings, but would misread code.
func addressesIn(text string, bare bool) (found []address) {
	add := func(a address) {
		if !slices.Contains(found, a) && len(found) < maxAddresses {
			found = append(found, a)
		}
	}
	for _, match := range urlPattern.FindAllStringSubmatch(text, 50*maxAddresses) {
		scheme := strings.ToLower(match[1])
		if scheme != "file" && scheme != "s3" && scheme != "gs" { // these schemes name no host
			add(address{hostOf(match[2]), portOf(match[3], scheme), match[4]})
		}
	}
	if !bare {
		return found
	}
	for _, match := range barePattern.FindAllStringSubmatch(text, 50*maxAddresses) {
		a := address{host: hostOf(match[1]), port: portOf(match[2], "")}
		_, err := netip.ParseAddr(a.host)
		isService := strings.HasSuffix(a.host, ".svc") || strings.Contains(a.host, ".svc.")
		if err == nil || a.port != 0 || isService {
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
		"http": 80, "ws": 80, "https": 443, "wss": 443, "postgres": 5432, "postgresql": 5432, "mysql": 3306,
		"redis": 6379, "rediss": 6379, "mongodb": 27017, "amqp": 5672, "amqps": 5671, "nats": 4222, "smtp": 25,
	}[scheme]
}
