package httpapi

import (
	"errors"
	"net/http"
	"net/url"
	"strings"
	"unicode"

	"highwater/controlplane/dashboard"
	"highwater/controlplane/store"
	"highwater/internal/api"
)

// cookieName has a prefix under TLS with which a browser takes the cookie from no other host.
func (h *Handler) cookieName() string {
	if h.Settings.TLS.On() {
		return "__Host-highwater"
	}
	return "highwater"
}

// setCookie is Lax, not Strict, so that a link in an alert opens the page. No GET changes anything.
func (h *Handler) setCookie(w http.ResponseWriter, name, value string, seconds int) {
	http.SetCookie(w, &http.Cookie{
		Name: name, Value: value, Path: "/", MaxAge: seconds,
		HttpOnly: true, Secure: h.Settings.TLS.On(), SameSite: http.SameSiteLaxMode,
	})
}

func (h *Handler) loginForm(w http.ResponseWriter, r *http.Request) {
	h.showLogin(w, r, http.StatusOK, dashboard.LoginForm{Next: safeNext(r.URL.Query().Get("next"))})
}

func (h *Handler) showLogin(w http.ResponseWriter, r *http.Request, status int, form dashboard.LoginForm) {
	if h.Settings.SignIn != nil { // by the public name, since the provider leads back there, and cookies go by name
		form.SignIn = h.Settings.Origin() + signInPath + "?" + url.Values{"next": {form.Next}}.Encode()
	}
	h.Dashboard.Login(w, r, status, form)
}

func (h *Handler) refuseLogin(w http.ResponseWriter, r *http.Request, err error, next string) {
	e := h.describe(r.Context(), w, err)
	h.showLogin(w, r, e.GetStatus(), dashboard.LoginForm{Error: sentence(e.Error()), OfToken: r.URL.Path == "/login", Next: next})
}

// enter gives the browser its session, and leads it on.
func (h *Handler) enter(w http.ResponseWriter, session, next string) {
	h.setCookie(w, h.cookieName(), session, int(h.Settings.LoginLifetime.Seconds()))
	w.Header().Set("Location", next) // as it was checked: http.Redirect would rewrite it
	w.WriteHeader(http.StatusSeeOther)
}

func (h *Handler) login(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, maxBody)
	session, err := h.startSession(r)
	next := safeNext(r.PostForm.Get("next"))
	if err != nil {
		h.refuseLogin(w, r, err, next)
		return
	}
	h.enter(w, session, next)
}

func (h *Handler) startSession(r *http.Request) (string, error) {
	if err := r.ParseForm(); err != nil {
		return "", problem(http.StatusBadRequest, "the form cannot be read, or is over the limit of %s", api.Size(maxBody))
	}
	secret := strings.Trim(r.PostForm.Get("token"), " \t\r\n\u00a0\ufeff\"'")
	if secret == "" {
		return "", problem(http.StatusUnauthorized, "enter a token")
	}
	who, err := h.byBearer(r, secret)
	if err != nil {
		return "", err
	}
	if !who.access.Anywhere(api.RoleViewer) {
		return "", problem(http.StatusForbidden, "that token is for agents: log in with a viewer or admin token")
	}
	done, err := h.limits.admit(r.Context(), who, 0)
	if err != nil {
		return "", err
	}
	defer done()
	session, err := h.Store.CreateSession(r.Context(), who.id, h.Settings.LoginLifetime)
	if err != nil {
		return "", err
	}
	from := h.addressOf(r).Addr().String()
	return session, h.Store.Audit(r.Context(), api.AuditEntry{Actor: who.name, Action: "login", Detail: "from " + from})
}

func (h *Handler) logout(w http.ResponseWriter, r *http.Request) {
	if cookie, err := r.Cookie(h.cookieName()); err == nil {
		if err := h.Store.EndSession(r.Context(), cookie.Value); err != nil && !errors.Is(err, store.ErrNotFound) {
			h.refuse(r.Context(), w, err)
			return
		}
	}
	h.setCookie(w, h.cookieName(), "", -1)
	http.Redirect(w, r, "/login", http.StatusSeeOther)
}

func (h *Handler) page(w http.ResponseWriter, r *http.Request) {
	who := callerOf(r.Context())
	h.Dashboard.Page(w, r, dashboard.Viewer{Name: who.name, Access: who.access})
}

// safeNext gives a path on this server. Browsers read a backslash as a slash, and skip tabs and line ends.
func safeNext(next string) string {
	u, err := url.Parse(next)
	if err != nil || !strings.HasPrefix(next, "/") || strings.HasPrefix(next, "//") ||
		strings.HasPrefix(u.Path, "/login") || u.Path == "/logout" ||
		strings.ContainsFunc(next, func(r rune) bool { return r == '\\' || unicode.IsControl(r) }) {
		return "/"
	}
	return next
}

func sentence(text string) string { return strings.ToUpper(text[:1]) + text[1:] + "." }
