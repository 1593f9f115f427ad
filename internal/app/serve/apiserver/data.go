package apiserver

import (
	"bytes"
	"cmp"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func secretKind() kind[*corev1.Secret] {
	return kind[*corev1.Secret]{
		name: "Secret", singular: "secret",
		empty: &corev1.Secret{}, emptyList: &corev1.SecretList{},
		validate: validateSecret,
		fields:   func(s *corev1.Secret) fields.Set { return fields.Set{"type": string(s.Type)} },
		columns: []column[*corev1.Secret]{
			nameColumn[*corev1.Secret](),
			{"Type", func(s *corev1.Secret) any { return string(s.Type) }},
			{"Data", func(s *corev1.Secret) any { return int64(len(s.Data)) }},
			ageColumn[*corev1.Secret](),
		},
	}
}

func configMapKind() kind[*corev1.ConfigMap] {
	return kind[*corev1.ConfigMap]{
		name: "ConfigMap", singular: "configmap", shortNames: []string{"cm"},
		empty: &corev1.ConfigMap{}, emptyList: &corev1.ConfigMapList{},
		validate: validateConfigMap,
		columns: []column[*corev1.ConfigMap]{
			nameColumn[*corev1.ConfigMap](),
			{"Data", func(c *corev1.ConfigMap) any { return int64(len(c.Data) + len(c.BinaryData)) }},
			ageColumn[*corev1.ConfigMap](),
		},
	}
}

// defaultSecret folds stringData into data. It must be a defaulter, so that
// patches and field management see the result.
func defaultSecret(s *corev1.Secret) {
	s.Type = cmp.Or(s.Type, corev1.SecretTypeOpaque)
	if s.Data == nil && len(s.StringData) > 0 {
		s.Data = map[string][]byte{}
	}
	for key, value := range s.StringData {
		s.Data[key] = []byte(value)
	}
	s.StringData = nil
}

func validateMeta(meta *metav1.ObjectMeta) field.ErrorList {
	return apivalidation.ValidateObjectMeta(meta, true, apivalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
}

func validateSecret(s, old *corev1.Secret) field.ErrorList {
	errs := validateMeta(&s.ObjectMeta)
	errs = append(errs, validateData(s.Data)...)
	if old != nil {
		errs = append(errs, apivalidation.ValidateImmutableField(s.Type, old.Type, field.NewPath("type"))...)
		errs = append(errs, validateImmutable(s.Immutable, old.Immutable, s.Data, old.Data)...)
	}
	return errs
}

func validateConfigMap(c, old *corev1.ConfigMap) field.ErrorList {
	errs := validateMeta(&c.ObjectMeta)
	data := allData(c)
	if len(data) != len(c.Data)+len(c.BinaryData) {
		const problem = "a key may not be in both data and binaryData"
		errs = append(errs, field.Forbidden(field.NewPath("binaryData"), problem))
	}
	errs = append(errs, validateData(data)...)
	if old != nil {
		errs = append(errs, validateImmutable(c.Immutable, old.Immutable, data, allData(old))...)
	}
	return errs
}

func allData(c *corev1.ConfigMap) map[string][]byte {
	all := map[string][]byte{}
	maps.Copy(all, c.BinaryData)
	for key, value := range c.Data {
		all[key] = []byte(value)
	}
	return all
}

func validateData(data map[string][]byte) field.ErrorList {
	var errs field.ErrorList
	path := field.NewPath("data")
	size := 0
	for key, value := range data {
		for _, problem := range validation.IsConfigMapKey(key) {
			errs = append(errs, field.Invalid(path.Key(key), key, problem))
		}
		size += len(value)
	}
	if size > corev1.MaxSecretSize {
		errs = append(errs, field.TooLong(path, "", corev1.MaxSecretSize))
	}
	return errs
}

func validateImmutable(immutable, was *bool, data, oldData map[string][]byte) field.ErrorList {
	if was != nil && *was && (immutable == nil || !*immutable || !maps.EqualFunc(data, oldData, bytes.Equal)) {
		return field.ErrorList{field.Forbidden(field.NewPath("data"), "field is immutable when `immutable` is set")}
	}
	return nil
}
