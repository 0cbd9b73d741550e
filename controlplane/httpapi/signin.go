package httpapi

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"highwater/controlplane/signin"
	"highwater/internal/api"
)

const (
	signInPath, callbackPath = "/login/sso", "/login/callback"
	// attemptSeconds is how long a person may take at the provider.
	attemptSeconds = 15 * 60
)

// signIn takes a browser to the identity provider and back. It begins with a link, since the content security policy
// lets no form lead to another site. The attempt is kept in a cookie, so any replica can finish it.
type signIn struct {
	h        *Handler
	provider *signin.Provider
	cookie   string
}

// signInRoutes are none without a provider.
func signInRoutes(h *Handler) ([]Route, error) {
	if h.Settings.SignIn == nil {
		return nil, nil
	}
	provider, err := signin.New(h.Settings.SignIn, h.Settings.Origin()+callbackPath)
	s := signIn{h, provider, h.cookieName() + "-sign-in"}
	return []Route{
		{Method: http.MethodGet, Path: signInPath, Role: Open, Page: true, serve: s.begin},
		{Method: http.MethodGet, Path: callbackPath, Role: Open, Page: true, serve: s.finish},
	}, err
}

func (s signIn) begin(w http.ResponseWriter, r *http.Request) {
	attempt := signin.NewAttempt(safeNext(r.URL.Query().Get("next")))
	address, err := s.provider.Begin(r.Context(), attempt)
	if err != nil {
		s.refuse(w, r, err, attempt.Next)
		return
	}
	s.h.setCookie(w, s.cookie, attempt.String(), attemptSeconds)
	http.Redirect(w, r, address, http.StatusSeeOther)
}

func (s signIn) finish(w http.ResponseWriter, r *http.Request) {
	var attempt signin.Attempt
	if cookie, err := r.Cookie(s.cookie); err == nil {
		attempt = signin.ParseAttempt(cookie.Value)
	}
	session, err := s.startSession(r, attempt)
	if !errors.Is(err, signin.ErrStale) { // then the cookie may be a later tab's
		s.h.setCookie(w, s.cookie, "", -1)
	}
	if err != nil {
		s.refuse(w, r, err, safeNext(attempt.Next))
		return
	}
	s.h.enter(w, session, safeNext(attempt.Next))
}

func (s signIn) startSession(r *http.Request, attempt signin.Attempt) (string, error) {
	person, err := s.provider.Finish(r.Context(), attempt, r.URL.Query())
	if err != nil {
		return "", err
	}
	session, err := s.h.Store.SignIn(r.Context(), person, s.h.Settings.LoginLifetime)
	if err != nil {
		return "", err
	}
	detail := fmt.Sprintf("from %s by SSO, as subject %s in %s", s.h.addressOf(r).Addr(), person.Subject, strings.Join(person.Groups, ", "))
	return session, s.h.Store.Audit(r.Context(), api.AuditEntry{Actor: person.Name, Action: "login", Detail: detail})
}

func (s signIn) refuse(w http.ResponseWriter, r *http.Request, err error, next string) {
	s.h.sampledLog.Warn().Err(err).Stringer("from", s.h.addressOf(r).Addr()).Msg("A sign-in failed")
	switch {
	case errors.Is(err, signin.ErrStale):
		err = problem(http.StatusBadRequest, "%v", err)
	case errors.Is(err, signin.ErrRefused):
		err = problem(http.StatusForbidden, "%v", err)
	case errors.Is(err, signin.ErrProvider):
		err = problem(http.StatusBadGateway, "%v: try again, or log in with a token. The server's log has the cause", signin.ErrProvider)
	}
	s.h.refuseLogin(w, r, err, next)
}
