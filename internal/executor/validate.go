package executor

import (
	"cmp"
	"fmt"
	"strings"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/call/versions"
)

// blockedBy returns why a function cannot run. Calls first wait a moment if the reason ends in NotFound.
func blockedBy(reason, format string, args ...any) *lease.Error {
	return &lease.Error{Reason: reason, Detail: fmt.Sprintf(format, args...)}
}

func notFound(kind, name string) *lease.Error {
	return blockedBy(kind+"NotFound", "there is no %s %q in this namespace; create it", kind, name)
}

// validate returns what the function's owner must fix before the key can run with its settings, or nil.
func (s *spec) validate(key versions.Key, settings fissionv1.VersionSettings) *lease.Error {
	if err := s.fn.Validate(); err != nil {
		return blockedBy("Invalid", "%v", err)
	}
	if problem := s.validateSettings(key, settings); problem != nil {
		return problem
	}
	code := s.versionCode()
	switch {
	case s.fn.Spec.Executor() == fissionv1.ExecutorContainer:
		return nil
	case s.env == nil:
		return notFound("Environment", s.fn.Spec.Environment.Name)
	case code == nil && s.pkg == nil:
		return notFound("Package", s.fn.Spec.Package.PackageRef.Name)
	}
	if err := s.env.Validate(); err != nil {
		return blockedBy("Invalid", "the Environment %q is not valid: %v", s.env.Name, err)
	}
	switch {
	case code == nil:
		return s.validatePackage()
	case code.Deployment == nil:
		why := cmp.Or(s.version.Annotations[tenonv1.FailureAnnotation], "it has no code to run")
		return blockedBy("BuildFailed", "the version %q did not build:\n%s", s.version.Name, why)
	}
	return nil
}

func (s *spec) validateSettings(key versions.Key, settings fissionv1.VersionSettings) *lease.Error {
	if s.settings.Awaited(s.written) {
		return blockedBy("SettingsNotFound", "the FunctionSettings that were made for it are missing; "+
			"restore them, or remove its annotation %s", tenonv1.PairAnnotation)
	}
	if s.settings != nil && !s.settings.Readable() {
		return blockedBy("Invalid", "its FunctionSettings are not valid: %v", s.settings.Problem())
	}
	effective := tenonv1.FunctionSettings{Spec: tenonv1.FunctionSettingsSpec{Variables: settings.Variables}}
	if err := effective.Validate(); err != nil {
		return blockedBy("Invalid", "its variables are not valid: %v", err)
	}
	switch {
	case s.lacksPublishedSettings():
		return blockedBy(versions.VersionNotFound, "the version %.80q, which holds its variables, is missing; "+
			"deploy it again, or remove its annotation %s",
			s.written.Annotations[tenonv1.VersionAnnotation], tenonv1.VersionAnnotation)
	case s.lacksStage(key):
		return blockedBy("StageNotFound", "its FunctionSettings have no variables for the stage %q", key.Alias)
	}
	return nil
}

func (s *spec) validatePackage() *lease.Error {
	pkg := s.pkg
	if err := pkg.Validate(); err != nil {
		return blockedBy("Invalid", "the Package %q is not valid: %v", pkg.Name, err)
	}
	switch state := pkg.BuildState(); {
	case s.version != nil && !strings.EqualFold(s.version.Spec.PackageDigest, pkg.VersionDigest()):
		return blockedBy("PackageChanged", "the Package %q no longer has the code of the version %q; "+
			"restore that code, or publish another version", pkg.Name, s.version.Name)
	case state == fissionv1.BuildFailed && pkg.Spec.Deployment.Digest() == "":
		return blockedBy("BuildFailed", "the Package %q did not build:\n%s", pkg.Name, pkg.Status.BuildLog)
	case state == fissionv1.BuildPending && s.buildEnv == nil:
		return notFound("Environment", pkg.Spec.Environment.Name)
	}
	return nil
}
