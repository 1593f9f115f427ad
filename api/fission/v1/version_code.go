package v1

import (
	"cmp"
	"strings"
)

// Built reports whether Tenon built the deployment, whose URL then has the mark of [Package.BuiltURL].
func (c *VersionCode) Built() bool {
	return c.Deployment != nil && strings.Contains(c.Deployment.URL, sourceMark)
}

// VersionDigest returns the packageDigest of a version that runs p. It is blank if no archive of p has a known sum.
func (p *Package) VersionDigest() string {
	sum := cmp.Or(p.Spec.Deployment.sum(), p.Spec.Source.sum())
	if sum == "" {
		return ""
	}
	return "sha256:" + sum
}

// sum returns the SHA-256 of the archive's content, or "" for a URL that has no checksum. Like Fission's CLI, it takes
// a checksum as it is written, also beside a literal.
func (a *Archive) sum() string {
	if a.inline() && (a.Checksum.Type == "" || a.Checksum.Sum == "") {
		return a.Digest()
	}
	return a.Checksum.Sum
}
