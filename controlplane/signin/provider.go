// Package signin finds out who a person is from an OpenID Connect provider, and what their groups allow.
package signin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"highwater/controlplane/store"
	"highwater/internal/api"
)

const (
	callTimeout = 10 * time.Second
	// discoveryFor is short, so that a provider which is down is soon met with our page and not the browser's.
	discoveryFor = time.Minute
	// maxCalls bounds the calls at once that strangers can cause.
	maxCalls = 8
)

// The kinds of error. The text of an ErrProvider is for the log, and that of the others for the person.
var (
	ErrStale    = errors.New("this sign-in took too long, or was begun in another tab or browser: sign in again")
	ErrRefused  = errors.New("refused")
	ErrProvider = errors.New("sign-in with the identity provider failed")
)

// Provider runs the authorization code flow, with PKCE. It is safe for concurrent use.
type Provider struct {
	settings *Settings
	callback string
	client   *http.Client
	known    atomic.Pointer[discovery]
}

// discovery is what the provider says of itself.
type discovery struct {
	*oidc.Provider
	offers struct {
		Scopes []string `json:"scopes_supported"`
	}
	read time.Time
}

// New makes no call, so the server starts while the provider is down.
func New(s *Settings, callback string) (*Provider, error) {
	p := &Provider{settings: s, callback: callback, client: &http.Client{Timeout: callTimeout, Transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, MaxConnsPerHost: maxCalls, IdleConnTimeout: discoveryFor,
	}}}
	_, err := p.secret()
	return p, err
}

// secret is read each time, so that a new one needs no restart.
func (p *Provider) secret() (string, error) {
	secret, err := api.ReadToken(p.settings.ClientSecretFile)
	if err != nil {
		return "", fmt.Errorf("sign_in.client_secret_file: %w", err)
	}
	return secret, nil
}

func failed(step string, err error) error { return fmt.Errorf("%w: %s: %w", ErrProvider, step, err) }

func (p *Provider) discover(ctx context.Context) (d *discovery, err error) {
	if d = p.known.Load(); d != nil && time.Since(d.read) < discoveryFor {
		return d, nil
	}
	d = &discovery{read: time.Now()}
	if d.Provider, err = oidc.NewProvider(oidc.ClientContext(ctx, p.client), p.settings.Issuer); err == nil {
		err = d.Claims(&d.offers)
	}
	if err != nil {
		return nil, failed("discovery", err)
	}
	p.known.Store(d)
	return d, nil
}

func (p *Provider) config(d *discovery) *oauth2.Config {
	scopes := slices.Clone(p.settings.Scopes)
	if len(scopes) == 0 {
		// Some providers send groups only for this scope, and others refuse it.
		if scopes = []string{"profile", "email"}; slices.Contains(d.offers.Scopes, "groups") {
			scopes = append(scopes, "groups")
		}
	}
	if !slices.Contains(scopes, oidc.ScopeOpenID) {
		scopes = slices.Insert(scopes, 0, oidc.ScopeOpenID)
	}
	return &oauth2.Config{ClientID: p.settings.ClientID, Endpoint: d.Endpoint(), RedirectURL: p.callback, Scopes: scopes}
}

// Begin gives the address at the provider that the browser must open.
func (p *Provider) Begin(ctx context.Context, a Attempt) (string, error) {
	d, err := p.discover(ctx)
	if err != nil {
		return "", err
	}
	return p.config(d).AuthCodeURL(a.state, oidc.Nonce(a.nonce), oauth2.S256ChallengeOption(a.verifier)), nil
}

// Finish takes the query with which the browser came back. The person has only the groups that the settings name, and at least one.
func (p *Provider) Finish(ctx context.Context, a Attempt, answer url.Values) (store.Person, error) {
	if a.state == "" || a.nonce == "" || a.state != answer.Get("state") {
		return store.Person{}, ErrStale
	}
	if code := answer.Get("error"); code != "" {
		return store.Person{}, api.Errorf(ErrRefused, "the identity provider did not sign you in: it says %.300q",
			cmp.Or(answer.Get("error_description"), code))
	}
	person, err := p.identify(oidc.ClientContext(ctx, p.client), a, answer.Get("code"))
	if err != nil {
		return store.Person{}, err
	}
	sent := person.Groups
	person.Groups = slices.DeleteFunc(slices.Clone(sent), func(name string) bool {
		return !slices.ContainsFunc(p.settings.Groups, func(g Group) bool { return g.Name == name })
	})
	if len(person.Groups) > 0 {
		return person, nil
	}
	why := fmt.Sprintf("the identity provider sent no groups in the claim %q", p.settings.GroupsClaim)
	if len(sent) > 0 {
		why = fmt.Sprintf("none of your groups has a role here (%.2000s)", strings.Join(sent, ", "))
	}
	return store.Person{}, api.Errorf(ErrRefused, "you are signed in as %s, but %s. Ask an admin for access", person.Name, why)
}

func (p *Provider) identify(ctx context.Context, a Attempt, code string) (person store.Person, err error) {
	d, err := p.discover(ctx)
	if err != nil {
		return person, err
	}
	token, err := p.exchange(ctx, d, a, code)
	if err != nil {
		return person, failed("exchange the code", err)
	}
	raw, _ := token.Extra("id_token").(string)
	id, err := d.Verifier(&oidc.Config{ClientID: p.settings.ClientID}).Verify(ctx, raw)
	var said, more claims
	switch {
	case err != nil:
	case id.Nonce != a.nonce || id.Subject == "":
		err = errors.New("it has another sign-in's nonce, or no subject")
	default:
		err = id.Claims(&said)
	}
	if err != nil {
		return person, failed("check the ID token", err)
	}
	groups := said.list(p.settings.GroupsClaim)
	// In this flow a provider may keep all but the subject out of the ID token.
	if (groups == nil || said.name() == "") && d.UserInfoEndpoint() != "" {
		if more, err = d.userInfo(ctx, token, id.Subject); err != nil {
			return person, failed("read the user info", err)
		}
	}
	if groups == nil {
		groups = more.list(p.settings.GroupsClaim)
	}
	name := cmp.Or(said.name(), more.name(), id.Subject)
	return store.Person{Issuer: p.settings.Issuer, Subject: id.Subject, Name: name, Groups: groups}, nil
}

func (p *Provider) exchange(ctx context.Context, d *discovery, a Attempt, code string) (token *oauth2.Token, err error) {
	config := p.config(d)
	if config.ClientSecret, err = p.secret(); err != nil {
		return nil, err
	}
	token, err = config.Exchange(ctx, code, oauth2.VerifierOption(a.verifier))
	if e, ok := errors.AsType[*oauth2.RetrieveError](err); ok { // its text may repeat the secret
		return nil, fmt.Errorf("the provider answered %s %q", e.Response.Status, e.ErrorCode)
	}
	return token, err
}

func (d *discovery) userInfo(ctx context.Context, token *oauth2.Token, subject string) (c claims, err error) {
	info, err := d.UserInfo(ctx, oauth2.StaticTokenSource(token))
	if err != nil {
		return nil, err
	}
	if info.Subject != subject {
		return nil, errors.New("it is about another subject")
	}
	err = info.Claims(&c)
	return c, err
}
