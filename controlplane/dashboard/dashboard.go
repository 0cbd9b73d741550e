// Package dashboard serves the central service's pages. A page is a shell, which its script fills from the API.
package dashboard

import (
	"bytes"
	"embed"
	"encoding/json"
	"errors"
	"html/template"
	"io/fs"
	"net/http"
	"slices"
	"strings"

	"highwater/internal/api"
)

//go:embed static templates
var files embed.FS

// Viewer is who is logged in.
type Viewer struct {
	Name   string
	Access api.Access
}

// Summary says briefly what the viewer may do.
func (v Viewer) Summary() string {
	var parts []string
	if v.Access.Role != "" {
		parts = append(parts, string(v.Access.Role))
	}
	for _, role := range []api.Role{api.RoleAdmin, api.RoleViewer} {
		clusters := slices.DeleteFunc(v.Access.Scope(role), func(cluster string) bool { return v.Access.Clusters[cluster] != role })
		if len(clusters) > 0 {
			parts = append(parts, string(role)+" of "+strings.Join(clusters, ", "))
		}
	}
	return strings.Join(parts, "; ")
}

// ClusterRoles is JSON for the scripts.
func (v Viewer) ClusterRoles() (string, error) {
	text, err := json.Marshal(v.Access.Clusters)
	return string(text), err
}

// LoginForm is what the login page shows. Next is where a login leads.
type LoginForm struct {
	Error, Next string
	// OfToken says that the error is about the token that was entered.
	OfToken bool
	// SignIn is where sign-in with the identity provider begins, or empty without one.
	SignIn string
}

// page is drawn by static/pages/<Script>.js.
type page struct {
	Pattern, Title, Script string
	// Link is the entry of the navigation that the page belongs to. Only a Listed page has one of its own.
	Link   string
	Listed bool
	// Needs, if set, is a role for the whole fleet.
	Needs api.Role
}

func (p page) openTo(v Viewer) bool { return p.Needs == "" || v.Access.May(p.Needs, "") }

func pages() []page {
	return []page{
		{Pattern: "/{$}", Title: "Fleet", Script: "fleet", Link: "/", Listed: true},
		{Pattern: "/nodes", Title: "Nodes", Script: "nodes", Link: "/nodes", Listed: true},
		{Pattern: "/nodes/{id}", Title: "Node", Script: "node", Link: "/nodes"},
		{Pattern: "/spend", Title: "Spend", Script: "spend", Link: "/spend", Listed: true},
		{Pattern: "/policy", Title: "Policy", Script: "policy", Link: "/policy", Listed: true},
		{Pattern: "/warehouses", Title: "Warehouses", Script: "warehouses", Link: "/warehouses", Listed: true, Needs: api.RoleViewer},
		{Pattern: "/warehouses/{id}", Title: "Warehouse", Script: "warehouse", Link: "/warehouses", Needs: api.RoleViewer},
		{Pattern: "/events", Title: "Events", Script: "events", Link: "/events", Listed: true},
		{Pattern: "/orphans", Title: "Orphans", Script: "orphans", Link: "/orphans", Listed: true, Needs: api.RoleViewer},
		{Pattern: "/audit", Title: "Audit", Script: "audit", Link: "/audit", Listed: true, Needs: api.RoleAdmin},
		{Pattern: "/access", Title: "Access", Script: "access", Link: "/access", Listed: true, Needs: api.RoleAdmin},
	}
}

// Dashboard holds the pages and their files. It leaves authentication and security headers to its caller.
type Dashboard struct {
	templates *template.Template
	static    assets
	router    *http.ServeMux
}

// New fails if the program was built without the chart library.
func New() (*Dashboard, error) { return load(files) }

func load(files fs.FS) (*Dashboard, error) {
	static, err := loadAssets(files)
	if err != nil {
		return nil, err
	}
	if static["/static/uplot/uPlot.esm.js"] == nil || static["/static/uplot/uPlot.min.css"] == nil {
		return nil, errors.New("this program was built without the dashboard's chart library: run `make assets`, and build it again")
	}
	templates, err := template.ParseFS(files, "templates/*.html")
	if err != nil {
		return nil, err
	}
	d := &Dashboard{templates, static, http.NewServeMux()}
	for _, p := range pages() {
		d.router.Handle(p.Pattern, http.NotFoundHandler()) // only asked which pattern matches
	}
	return d, nil
}

// Static serves the scripts and styles. Mount it at /static/, without stripping that prefix.
func (d *Dashboard) Static() http.Handler { return d.static }

// Pages lists the ServeMux paths that Page serves.
func (*Dashboard) Pages() (patterns []string) {
	for _, p := range pages() {
		patterns = append(patterns, p.Pattern)
	}
	return patterns
}

// Page serves the page at the request's path. Whoever lacks its role gets 403, with an explanation.
func (d *Dashboard) Page(w http.ResponseWriter, r *http.Request, v Viewer) {
	_, pattern := d.router.Handler(r)
	status := http.StatusOK
	shown, refusal := page{Title: "Not found"}, ""
	if i := slices.IndexFunc(pages(), func(p page) bool { return p.Pattern == pattern }); i < 0 {
		status, refusal = http.StatusNotFound, "There is no page at this address."
	} else if shown = pages()[i]; !shown.openTo(v) {
		status, refusal = http.StatusForbidden, "This page is for "+string(shown.Needs)+"s of the whole fleet. Your role is "+v.Summary()+"."
	}
	d.render(w, status, "page.html", map[string]any{
		"Page": shown, "Viewer": v, "Refusal": refusal,
		"Navigation": slices.DeleteFunc(pages(), func(p page) bool { return !p.Listed || !p.openTo(v) }),
	})
}

// Login serves the login page.
func (d *Dashboard) Login(w http.ResponseWriter, _ *http.Request, status int, form LoginForm) {
	d.render(w, status, "login.html", form)
}

func (d *Dashboard) render(w http.ResponseWriter, status int, name string, data any) {
	var body bytes.Buffer
	if err := d.templates.ExecuteTemplate(&body, name, data); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = body.WriteTo(w) // the browser has gone
}
