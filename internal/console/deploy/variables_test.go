package deploy

import (
	"fmt"
	"strings"
	"testing"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
)

func TestAVariableIsNeverAlsoASecret(t *testing.T) {
	type values = map[string]*string
	old := []fissionv1.Variable{fromSecret("DB", "DB_PROD"), fromSecret("KEY", "KEY"), {Name: "MODE", Value: "a"}}
	for _, tt := range []struct {
		changes Changes
		want    string
	}{
		{Changes{Env: values{"KEY": new("x")}}, "KEY would be both"},
		{Changes{Env: values{"DB": new("x")}}, "DB would be both"},
		{Changes{Secrets: []string{"MODE"}}, "MODE would be both"},
		{Changes{SecretEnv: values{"MODE": new("S")}}, "MODE would be both"},
		{Changes{Env: values{"NEW": new("x")}, Secrets: []string{"NEW"}}, "NEW would be both"},
		{Changes{SecretEnv: values{"KEY": new("S")}, Secrets: []string{"KEY"}}, "KEY is in both"},
		{Changes{SecretEnv: values{"A": new("")}}, "name of a secret"},
		{Changes{Env: values{"KEY": nil}, SecretEnv: values{"MODE": nil}}, "map[MODE:a] [KEY] map[DB:DB_PROD]"},
		{Changes{Env: values{"KEY": new("x")}, Secrets: []string{}}, "map[KEY:x MODE:a] [] map[DB:DB_PROD]"},
		{Changes{Env: values{"MODE": nil}, SecretEnv: values{"MODE": new("S"), "DB": nil}}, "map[] [KEY] map[MODE:S]"},
	} {
		merged, err := tt.changes.mergeVariables(old)
		got := fmt.Sprint(Variables(merged))
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, tt.want) {
			t.Errorf("got %s, want %s", got, tt.want)
		}
	}
}
