package httpapi

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"highwater/internal/api"
)

func TestATokensUseIsRecordedButNotAtEachRequest(t *testing.T) {
	r := newRig(t)
	token := r.token(api.RoleViewer, 0)
	lastUse := func() *time.Time {
		all := read[api.TokenList](r.get("/tokens")).Tokens
		return all[slices.IndexFunc(all, func(t api.Token) bool { return t.ID == token.ID })].LastUsed
	}
	if used := lastUse(); used != nil {
		t.Fatalf("a new token was used at %s", used)
	}
	cookie := r.cookie(token.Secret)
	for end := time.Now().Add(10 * time.Second); lastUse() == nil; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatal("its use was not recorded")
		}
	}
	first := *lastUse()
	for range 20 {
		r.open(prefix+"/nodes", cookie).is(http.StatusOK)
		r.call(token.Secret, http.MethodGet, prefix+"/nodes", nil).is(http.StatusOK)
	}
	if used := lastUse(); !used.Equal(first) {
		t.Errorf("it was written again: %s, then %s", first, used)
	}
}

func TestRevokingTheLastAdminTokenNeedsConfirming(t *testing.T) {
	r := newRig(t)
	last := must(r.Store.TokenBySecret(t.Context(), r.admin))
	revoke := func(what string) response { return r.call(r.admin, http.MethodDelete, prefix+"/tokens/"+what, nil) }
	revoke(r.token(api.RoleAdmin, 0).ID).is(http.StatusOK)

	// Neither of these could make a new token.
	r.token(api.RoleAdmin, 60)
	r.ahead.Store(int64(time.Hour))
	r.post(r.admin, "/tokens", api.TokenRequest{Name: "team", Role: api.RoleAdmin, Clusters: []string{"etl"}}).is(http.StatusOK)
	revoke(last.ID).is(http.StatusConflict, "last admin token", "confirm=true")
	revoke(last.ID + "?confirm=true").is(http.StatusOK)
	r.get("/tokens").is(http.StatusUnauthorized)
}
