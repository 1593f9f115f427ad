package web

import (
	"bytes"
	"embed"
	"html/template"
	"io/fs"
	"net/http"
	"strings"

	"github.com/tenon-faas/tenon/internal/auth/session"
	"github.com/tenon-faas/tenon/internal/tenant"
)

//go:embed pages/*.html
var pages embed.FS

// page is the data that every template gets. Templates read its fields, and those of Data, by name.
type page struct {
	Title, Name string
	Session     *session.Session
	CSRF, Nonce string
	// View identifies the tenant that the page is rendered for: see viewParam.
	View string
	// Theme is light, dark, or blank for the system's.
	Theme string
	// Editor is the address of the editor's bundle, or blank if the binary has none.
	Editor string
	// Halted says why the tenant's calls are refused.
	Halted string
	Data   any
}

// parsePages parses the templates. A page is pages/<name>.html and any pages/<name>.*.html, together with the shared
// files, whose names start with _.
func (s *Site) parsePages() map[string]*template.Template {
	funcs := formats()
	funcs["asset"] = func(name string) string { return s.assets.path + name }
	funcs["metersCPU"] = func() bool { return s.shared.MetersCPU }
	shared := template.Must(template.New("_layout.html").Funcs(funcs).ParseFS(pages, "pages/_*.html"))
	all := map[string]*template.Template{}
	files, _ := fs.Glob(pages, "pages/[a-z]*.html")
	for _, file := range files {
		name, _, _ := strings.Cut(strings.TrimPrefix(file, "pages/"), ".")
		if all[name] == nil {
			all[name] = template.Must(template.Must(shared.Clone()).ParseFS(pages, "pages/"+name+".*html"))
		}
	}
	return all
}

func (v *visit) render(name, title string, data any) error {
	return v.renderStatus(http.StatusOK, name, title, data)
}

func (v *visit) renderStatus(status int, name, title string, data any) error {
	p := page{
		Title: title, Name: name, Session: v.session, CSRF: v.csrfToken(), Nonce: v.nonce,
		View: v.view(), Halted: v.halted(), Data: data,
	}
	if theme, err := v.Cookie("tenon_theme"); err == nil && (theme.Value == "light" || theme.Value == "dark") {
		p.Theme = theme.Value
	}
	if _, ok := v.site.assets.files[editorBundle]; ok {
		p.Editor = v.site.assets.path + editorBundle
	}
	var html bytes.Buffer
	if err := v.site.pages[name].Execute(&html, p); err != nil {
		return err
	}
	return v.send(status, "text/html; charset=utf-8", html.Bytes())
}

// halted returns the banner for a tenant whose calls are refused, or "". It reveals only what the router tells any
// caller, since the visitor's token may not have been checked for this page.
func (v *visit) halted() string {
	if v.session == nil || strings.HasPrefix(v.URL.Path, operatorPath) {
		return ""
	}
	switch ns := v.namespace(); {
	case ns == nil:
	case tenant.Of(ns).Suspended:
		return "This tenant is suspended. It runs nothing and loses nothing; ask the operator to resume it."
	case tenant.Of(ns).Capped != "":
		return "This tenant has reached a monthly cap, so its calls are refused. " +
			"Wait for next month, or ask the operator for a larger plan."
	}
	return ""
}
