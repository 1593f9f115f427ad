package deploy

import (
	"log/slog"
	"testing"

	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/deploytest"
)

var shop = tenant.Tenant{Name: "fission-a3f9c1b2d4e6f8a1", Console: true, Plan: plan.Standard}

func newWriter(t *testing.T) (*Writer, *deploytest.API) {
	api := deploytest.NewAPI(t)
	return NewWriter(Options{
		Client: api, Archives: &deploytest.Archives{}, Observers: deploytest.Observers{}, Logs: deploytest.Logs{},
		Index: decliningIndex{},
		Plans: tenant.NewPlans(plan.Builtin(0)), MaxMemory: 1 << 30, Log: slog.New(slog.DiscardHandler),
	}), api
}

func create(t *testing.T, w *Writer) error {
	_, err := w.Create(t.Context(), shop, NewFunction{Name: "f", Language: "nodejs", Code: Code{Text: "old"}})
	return err
}

func replace(t *testing.T, w *Writer) error {
	_, err := w.Replace(t.Context(), shop, "f", Code{Text: "new"}, Changes{})
	return err
}

func erase(t *testing.T, w *Writer) error {
	_, err := w.Delete(t.Context(), shop, "f")
	return err
}
