package deploy

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// maxEnvironment is the size of a function's variables together.
const maxEnvironment = 128 << 10

var variablePattern = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,127}$`)

func checkVariableName(name string) error {
	if !variablePattern.MatchString(name) {
		return apierror.Invalid(
			"%.80q cannot name a variable; use up to 128 letters, digits and _, with no digit first", name)
	}
	return nil
}

// secretOf returns the name of the console's secret that a variable holds, or "".
func secretOf(v fissionv1.Variable) string {
	if ref := v.SecretKeyRef; ref != nil && ref.Name == SecretName {
		return ref.Key
	}
	return ""
}

// secretsIn returns the names of the console's secrets that the variables hold.
func secretsIn(variables []fissionv1.Variable) (names []string) {
	for _, v := range variables {
		if secret := secretOf(v); secret != "" {
			names = append(names, secret)
		}
	}
	return names
}

func fromSecret(name, secret string) fissionv1.Variable {
	return fissionv1.Variable{Name: name, SecretKeyRef: &fissionv1.SecretKey{Name: SecretName, Key: secret}}
}

// Variables sorts variables into the API's three fields, none of which is nil. It leaves out those that kubectl has
// taken from another Secret.
func Variables(variables []fissionv1.Variable) (env map[string]string, secrets []string, secretEnv map[string]string) {
	env, secrets, secretEnv = map[string]string{}, []string{}, map[string]string{}
	for _, v := range variables {
		switch secret := secretOf(v); {
		case v.SecretKeyRef == nil:
			env[v.Name] = v.Value
		case secret == v.Name:
			secrets = append(secrets, secret)
		case secret != "":
			secretEnv[v.Name] = secret
		}
	}
	return env, secrets, secretEnv
}

func byName(variables []fissionv1.Variable) map[string]fissionv1.Variable {
	all := make(map[string]fissionv1.Variable, len(variables))
	for _, v := range variables {
		all[v.Name] = v
	}
	return all
}

func (c *Changes) changesVariables() bool {
	return c.Env != nil || c.Secrets != nil || c.SecretEnv != nil
}

// mergeVariables applies Env, Secrets and SecretEnv to variables, and returns the result sorted by name. A variable
// changes between a value and a secret only if the same changes also remove it from where it was.
func (c *Changes) mergeVariables(old []fissionv1.Variable) ([]fissionv1.Variable, error) {
	added, err := c.addedVariables()
	if err != nil {
		return nil, err
	}
	all := byName(slices.DeleteFunc(slices.Clone(old), c.removes))
	for _, v := range added {
		if other, exists := all[v.Name]; exists && (secretOf(other) == "") != (secretOf(v) == "") {
			return nil, apierror.Invalid(
				"%.80s would be both a variable and a secret; rename one, or remove the other in the same request",
				v.Name)
		}
		all[v.Name] = v
	}
	var merged []fissionv1.Variable
	size := 0
	for _, name := range slices.Sorted(maps.Keys(all)) {
		merged = append(merged, all[name])
		size += len(name) + len(all[name].Value)
	}
	if len(merged) > tenonv1.MaxVariables || size > maxEnvironment {
		return nil, apierror.Invalid("a function can have %d variables, of %d KiB together; put the rest in a file",
			tenonv1.MaxVariables, maxEnvironment>>10)
	}
	return merged, nil
}

// removes reports whether the changes take a variable away. A null removes only a variable of its own map's kind.
func (c *Changes) removes(v fissionv1.Variable) bool {
	isNull := func(values map[string]*string) bool {
		value, named := values[v.Name]
		return named && value == nil
	}
	if secretOf(v) == "" {
		return isNull(c.Env)
	}
	return isNull(c.SecretEnv) || secretOf(v) == v.Name && c.Secrets != nil
}

// addedVariables returns the variables that the changes set.
func (c *Changes) addedVariables() (added []fissionv1.Variable, err error) {
	for _, name := range slices.Sorted(maps.Keys(c.Env)) {
		value := c.Env[name]
		if value == nil {
			continue
		}
		if len(*value) > tenonv1.MaxVariableSize || strings.ContainsRune(*value, 0) {
			return nil, apierror.Invalid("the variable %.80s must have at most %d KiB, and no NUL",
				name, tenonv1.MaxVariableSize>>10)
		}
		added = append(added, fissionv1.Variable{Name: name, Value: *value})
	}
	for _, name := range c.Secrets {
		added = append(added, fromSecret(name, name))
	}
	for _, name := range slices.Sorted(maps.Keys(c.SecretEnv)) {
		switch secret := c.SecretEnv[name]; {
		case secret == nil:
		case !variablePattern.MatchString(*secret):
			return nil, apierror.Invalid("secret_env has %.80q for %.80s; write the name of a secret", *secret, name)
		case *secret != name && slices.Contains(c.Secrets, name):
			return nil, apierror.Invalid("%.80s is in both secrets and secret_env; leave it out of one", name)
		default:
			added = append(added, fromSecret(name, *secret))
		}
	}
	for _, v := range added {
		if err := checkVariableName(v.Name); err != nil {
			return nil, err
		}
	}
	return added, nil
}

// checkSecrets refuses variables that name a secret which is not set, unless those in had name it too.
func (w *Writer) checkSecrets(ctx context.Context, t tenant.Tenant, variables, had []fissionv1.Variable) error {
	known := secretsIn(had)
	needed := slices.DeleteFunc(secretsIn(variables), func(name string) bool { return slices.Contains(known, name) })
	if len(needed) == 0 {
		return nil
	}
	names, err := w.SecretNames(ctx, t)
	for _, name := range needed {
		if err == nil && !slices.Contains(names, name) {
			err = apierror.Invalid("there is no secret %.80q; set it first", name)
		}
	}
	return err
}
