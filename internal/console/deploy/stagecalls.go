package deploy

import (
	"context"
	"net/http"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// StageChanges are changes to a stage.
type StageChanges struct {
	Public         *bool
	Env, SecretEnv map[string]*string
	NoCheck        bool
}

// StageAlias returns the alias of a stage, or nil.
func (*Function) StageAlias(string) *fissionv1.FunctionAlias { return nil }

func checkStage(*Function, string) error {
	return apierror.New(http.StatusNotImplemented, "stages are not served yet")
}

func (*Writer) pointStage(
	_ context.Context, _ tenant.Tenant, f *Function, stage string, _ *fissionv1.FunctionVersion, _ StageChanges,
) (*Function, error) {
	return nil, checkStage(f, stage)
}
