package agent

import "bytes"

// plainAnswer returns the whole length of an answer that starts in data, if that is of the commonest kind: its head
// is all there, and it has a body of a stated length on a connection that stays open. That takes no allocation.
//
// The router must see the same end. So whatever is in the least unusual is left to net/http.
func plainAnswer(data []byte) (length int, ok bool) {
	line, rest, ok := bytes.Cut(data, []byte("\r\n"))
	if !ok || !plainStatus(line) {
		return 0, false
	}
	body := -1
	for {
		if line, rest, ok = bytes.Cut(rest, []byte("\r\n")); !ok {
			return 0, false
		}
		if len(line) == 0 {
			return len(data) - len(rest) + body, body >= 0
		}
		name, value, ok := bytes.Cut(line, []byte(": "))
		if !ok || !isName(name) || !isText(value) {
			return 0, false
		}
		switch is := func(want string) bool { return len(name) == len(want) && bytes.EqualFold(name, []byte(want)) }; {
		case is("Content-Length"):
			if body >= 0 {
				return 0, false
			}
			if body, ok = number(value); !ok {
				return 0, false
			}
		case is("Connection") && string(value) != "keep-alive", is("Transfer-Encoding"), is("Trailer"):
			return 0, false
		}
	}
}

// plainStatus is true of a final status that has a body.
func plainStatus(line []byte) bool {
	rest, ok := bytes.CutPrefix(line, []byte("HTTP/1.1 "))
	if !ok || len(rest) < 4 || rest[3] != ' ' || !isText(rest) {
		return false
	}
	status, ok := number(rest[:3])
	return ok && status >= 200 && status != 204 && status != 304
}

// number takes up to nine digits, which no int overflows.
func number(digits []byte) (n int, ok bool) {
	for _, digit := range digits {
		if digit < '0' || digit > '9' {
			return 0, false
		}
		n = 10*n + int(digit-'0')
	}
	return n, len(digits) > 0 && len(digits) <= 9
}

func isName(name []byte) bool {
	for _, b := range name {
		if b != '-' && (b < '0' || b > '9') && (b|0x20 < 'a' || b|0x20 > 'z') {
			return false
		}
	}
	return len(name) > 0
}

func isText(value []byte) bool {
	for _, b := range value {
		if b < ' ' || b > '~' {
			return false
		}
	}
	return true
}
