package apiserver

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metatable "k8s.io/apimachinery/pkg/api/meta/table"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// column is one column of `kubectl get`.
type column[T object] struct {
	name string
	cell func(T) any
}

func nameColumn[T object]() column[T] {
	return column[T]{"Name", func(o T) any { return o.GetName() }}
}

func ageColumn[T object]() column[T] {
	age := func(o T) any { return metatable.ConvertToHumanReadableDateType(o.GetCreationTimestamp()) }
	return column[T]{"Age", age}
}

type table[T object] []column[T]

func (t table[T]) ConvertToTable(_ context.Context, obj, options runtime.Object) (*metav1.Table, error) {
	out := &metav1.Table{}
	if o, ok := options.(*metav1.TableOptions); !ok || o == nil || !o.NoHeaders {
		for _, c := range t {
			definition := metav1.TableColumnDefinition{Name: c.name, Type: "string"}
			if c.name == "Name" {
				definition.Format = "name"
			}
			out.ColumnDefinitions = append(out.ColumnDefinitions, definition)
		}
	}
	if list, err := meta.ListAccessor(obj); err == nil {
		out.ResourceVersion = list.GetResourceVersion()
		out.Continue = list.GetContinue()
		out.RemainingItemCount = list.GetRemainingItemCount()
	} else {
		out.ResourceVersion = obj.(T).GetResourceVersion()
	}
	row := func(item runtime.Object, _ metav1.Object, _, _ string) ([]any, error) {
		cells := make([]any, len(t))
		for i, c := range t {
			cells[i] = c.cell(item.(T))
		}
		return cells, nil
	}
	var err error
	out.Rows, err = metatable.MetaToTableRow(obj, row)
	return out, err
}
