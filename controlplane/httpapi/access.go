package httpapi

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"highwater/controlplane/store"
	"highwater/internal/api"
)

// caller is whoever a request's credential belongs to.
type caller struct {
	id, name string
	role     api.Role
	access   api.Access
	// node is set for the role node.
	node *store.Node
}

type callerKey struct{}

// callerOf is for a route that is not open.
func callerOf(ctx context.Context) *caller { return ctx.Value(callerKey{}).(*caller) }

// permit refuses a caller who lacks a role in a cluster. The empty name is the whole fleet.
func permit(ctx context.Context, role api.Role, cluster string) error {
	if callerOf(ctx).access.May(role, cluster) {
		return nil
	}
	return forbidden(role, cluster)
}

func forbidden(role api.Role, cluster string) error {
	if cluster == "" {
		return problem(http.StatusForbidden, "this needs the role %s for the whole fleet", role)
	}
	return problem(http.StatusForbidden, "this needs the role %s for the cluster %s", role, cluster)
}

func (c *caller) may(role api.Role) bool { return c.access.May(role, "") }

func nodeCaller(n *store.Node) *caller {
	return &caller{n.ID, n.Name, api.RoleNode, api.Access{Role: api.RoleNode}, n}
}

// tokenCaller also records the token's use: once a minute, and not in the request's way.
func (h *Handler) tokenCaller(ctx context.Context, t api.Token) *caller {
	who := &caller{id: t.ID, name: t.Name, role: t.Role, access: t.Access()}
	if h.limits.allowanceOf(who).notes.Allow() {
		go func() { // the store ends the call within seconds
			if err := h.Store.NoteUse(context.WithoutCancel(ctx), t.ID); err != nil {
				h.sampledLog.Warn().Err(err).Msg("Could not record the use of a token")
			}
		}()
	}
	return who
}

func (h *Handler) sessionCaller(ctx context.Context, secret string) (*caller, error) {
	login, err := h.Store.Session(ctx, secret)
	switch {
	case err != nil:
		return nil, err
	case login.Person == nil:
		return h.tokenCaller(ctx, login.Token), nil
	}
	// Groups are mapped anew each time, so that a change of the settings holds for those who are logged in too.
	access := h.Settings.SignIn.Access(*login.Person)
	who := &caller{id: "person " + login.Person.Subject, name: login.Person.Name, role: api.RoleViewer, access: access}
	if access.Anywhere(api.RoleAdmin) {
		who.role = api.RoleAdmin
	} else if !access.Anywhere(api.RoleViewer) {
		return nil, store.ErrNotFound
	}
	return who, nil
}

// guard lets a request through to its route only if it may be there.
func (h *Handler) guard(route Route) http.HandlerFunc {
	count := h.metrics.counterFor(route)
	return func(plain http.ResponseWriter, r *http.Request) {
		w, began := &recorder{ResponseWriter: plain, status: http.StatusOK}, time.Now()
		defer func() { count(w.status, time.Since(began)) }()
		if admitted, done := h.admit(w, r, route); admitted != nil {
			defer done()
			route.serve(w, admitted)
		}
	}
}

// admit answers a request that may not pass, and then returns nil.
func (h *Handler) admit(w http.ResponseWriter, r *http.Request, route Route) (*http.Request, func()) {
	who, done, err := h.check(r, route)
	switch {
	case err == nil:
		return r.WithContext(context.WithValue(r.Context(), callerKey{}, who)), done
	case !route.Page:
		h.refuse(r.Context(), w, err)
		return nil, nil
	}
	next := "/"
	if r.Method == http.MethodGet {
		next = safeNext(r.URL.RequestURI())
	}
	if e := h.describe(r.Context(), w, err); e.GetStatus() == http.StatusUnauthorized {
		http.Redirect(w, r, "/login?"+url.Values{"next": {next}}.Encode(), http.StatusSeeOther)
	} else {
		h.refuseLogin(w, r, e, next)
	}
	return nil, nil
}

func (h *Handler) check(r *http.Request, route Route) (who *caller, done func(), err error) {
	if route.Path != "/healthz" && route.Path != "/readyz" { // a prober may use any name
		if err := h.checkOrigin(r); err != nil {
			return nil, nil, err
		}
	}
	if route.Role != Open {
		if who, err = h.identify(r); err != nil {
			return nil, nil, err
		}
		if !who.may(route.Role) && (!route.ByCluster || !who.access.Anywhere(route.Role)) {
			h.sampledLog.Warn().Str("caller", who.name).Str("route", route.Method+" "+route.Path).Msg("Refused a credential of the wrong role")
			if who.access.Anywhere(route.Role) {
				return nil, nil, forbidden(route.Role, "")
			}
			return nil, nil, problem(http.StatusForbidden, "this needs the role %s, and the credential has the role %s", route.Role, who.role)
		}
	}
	size, limit := r.ContentLength, bodyLimit(route.Role)
	if size > limit {
		return nil, nil, problem(http.StatusRequestEntityTooLarge, "the request's body is over the limit of %s", api.Size(limit))
	} else if size < 0 {
		size = limit
	}
	if who == nil {
		return nil, func() {}, nil
	}
	done, err = h.limits.admit(r.Context(), who, size)
	return who, done, err
}

// identify takes a bearer token, or else the login cookie.
func (h *Handler) identify(r *http.Request) (*caller, error) {
	if scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return h.byBearer(r, strings.TrimSpace(secret))
	}
	cookie, err := r.Cookie(h.cookieName())
	if err != nil {
		return nil, problem(http.StatusUnauthorized, "this needs a token: send it as \"Authorization: Bearer TOKEN\"")
	}
	who, err := h.lookUp(r, store.HashOf(cookie.Value), func() (*caller, error) { return h.sessionCaller(r.Context(), cookie.Value) })
	if errors.Is(err, store.ErrNotFound) {
		h.limits.fail(h.addressOf(r)) // never 429: a browser takes 401 as its cue to log in
		return nil, problem(http.StatusUnauthorized, "the login has ended: log in again")
	}
	return who, err
}

func (h *Handler) byBearer(r *http.Request, secret string) (*caller, error) {
	hash := store.HashOf(secret)
	if n := h.Fleet.Known(hash); n != nil {
		return nodeCaller(n), nil
	}
	who, err := h.lookUp(r, hash, func() (*caller, error) {
		if t, err := h.Store.TokenBySecret(r.Context(), secret); err == nil {
			return h.tokenCaller(r.Context(), t), nil
		} else if !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
		n, err := h.Store.NodeBySecret(r.Context(), secret)
		if err != nil {
			return nil, err
		}
		return nodeCaller(n), nil
	})
	if !errors.Is(err, store.ErrNotFound) {
		return who, err
	}
	from := h.addressOf(r)
	h.sampledLog.Warn().Stringer("from", from.Addr()).Msg("Refused an unknown token")
	// A node takes 401 as its cue to enrol again, and after a restore the whole fleet may need it.
	if !h.limits.fail(from) && r.URL.Path != prefix+"/reports" {
		return nil, tooManyFailures()
	}
	return nil, problem(http.StatusUnauthorized, "the token is wrong, has expired or was revoked")
}

// lookUp asks the database for a credential. An address that keeps failing gets one query at a time, and a right
// credential from it still works: a stranger behind the fleet's own proxy or NAT locks nobody out.
func (h *Handler) lookUp(r *http.Request, hash store.Hash, find func() (*caller, error)) (*caller, error) {
	if !h.limits.recentlyValid.Contains(hash) && h.limits.overFailureLimit(h.addressOf(r)) {
		if !acquire(r.Context(), h.limits.slowLane, 1) {
			return nil, tooManyFailures()
		}
		defer h.limits.slowLane.Release(1)
	}
	who, err := find()
	if err == nil && who.node == nil {
		h.limits.recentlyValid.Add(hash, struct{}{})
	} else if errors.Is(err, store.ErrNotFound) {
		h.limits.recentlyValid.Remove(hash)
	}
	return who, err
}
