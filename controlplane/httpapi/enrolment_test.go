package httpapi

import (
	"context"
	"crypto/rand"
	"net/http"
	"strings"
	"testing"

	"highwater/internal/api"
)

func TestATokenForSomeClustersFixesTheNodesCluster(t *testing.T) {
	r := newRig(t)
	enrol := func(asks string, clusters ...string) (string, error) {
		who, secret := &caller{access: api.Token{Role: api.RoleEnrol, Clusters: clusters}.Access()}, rand.Text()
		_, err := enrolments{Handler: r.Handler}.byToken(context.WithValue(t.Context(), callerKey{}, who),
			&body[api.Enrolment]{api.Enrolment{Name: rand.Text(), Secret: secret, Cluster: asks}})
		return secret, err
	}
	for want, secret := range map[string]string{
		"etl": must(enrol("", "etl")), "web": must(enrol("web", "etl", "web")), "moved": must(enrol("web")),
	} {
		r.post(secret, "/reports", api.Report{
			Digest: "1", State: &api.NodeState{Cluster: "moved"}, Events: []api.Event{{ID: want, Kind: api.EventFailure}},
		}).is(http.StatusOK)
		id := must(r.Store.NodeBySecret(t.Context(), secret)).ID
		r.get("/nodes/"+id).is(http.StatusOK, `"cluster":"`+want+`"`)
		r.get("/events?cluster="+want).is(http.StatusOK, id)
	}
	if _, err := enrol("ml", "etl", "web"); err == nil || !strings.Contains(err.Error(), "one of etl, web") {
		t.Errorf("got %v", err)
	}
}

func TestEnrolmentByRoleIsOffUntilARoleIsListed(t *testing.T) {
	r := newRig(t)
	r.post("", "/enrolments/iam", api.Enrolment{Proof: &api.RoleProof{}}).is(http.StatusForbidden, "enrolment.roles")
	r.post("", "/enrolments/iam", strings.Repeat(" ", maxBody+1)).is(http.StatusRequestEntityTooLarge)
}
