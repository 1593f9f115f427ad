// Generate writes the chart's RBAC and the tables of docs/operator/permissions.md from the
// table in package rbac. Its one argument is the root of the repository.
package main

import (
	"fmt"
	"os"
	"path/filepath"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: generate ROOT")
		os.Exit(2)
	}
	if err := write(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "generate:", err)
		os.Exit(1)
	}
}

func write(root string) error {
	files, err := render(root)
	if err != nil {
		return err
	}
	for path, text := range files {
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// render returns what each generated file should hold, by path.
func render(root string) (map[string]string, error) {
	pagePath := filepath.Join(root, "docs", "operator", "permissions.md")
	old, err := os.ReadFile(pagePath)
	if err != nil {
		return nil, err
	}
	page, err := withTables(string(old))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", pagePath, err)
	}
	chartPath := filepath.Join(root, "charts", "tenon", "templates", "rbac.yaml")
	return map[string]string{pagePath: page, chartPath: chart()}, nil
}
