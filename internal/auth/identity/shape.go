package identity

import (
	"regexp"
	"strings"
)

var (
	// ownToken matches Tenon's keys and tokens, also in quotes, behind other text or with their start cut off.
	// Such a text is never a demo login, and never goes to a provider.
	ownToken = regexp.MustCompile(`^\W*tenon_|(?i:tenon_(operator|metrics|key|tenant)_)` +
		`|(perator|etrics)_[A-Za-z0-9]{24}` + // the rest of the operator's tokens
		`|[0-9a-f]{8}_[a-z2-7]{10}_[a-z2-7]|_[a-z2-7]{52}` + // of an API key
		`|tenant_[a-z0-9-]+_[0-9a-f]{40}`) // of a tenant's token

	// damagedJWT matches a text with a part that starts as a JWT's header and payload do: {" in base64.
	damagedJWT = regexp.MustCompile(`(^|\W)eyJ([\w=-]{16}|[\w=-]*\.)`)
)

// isJWT reports whether a token has three parts, of which the first is a JWT's header.
func isJWT(token string) bool {
	header, _, _ := strings.Cut(token, ".")
	return strings.Count(token, ".") == 2 && decodePart(header).value("alg") != ""
}

// MayBeJWT is a cheap check of a token's shape, for headers that may be meant for a function and not for Tenon.
func MayBeJWT(token string) bool {
	return strings.HasPrefix(token, "ey") && strings.Count(token, ".") == 2
}
