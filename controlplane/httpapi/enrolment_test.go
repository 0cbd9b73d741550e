package httpapi

import (
	"crypto/rand"
	"net/http"
	"strings"
	"testing"

	"highwater/internal/api"
)

func TestATokenForSomeClustersFixesTheNodesCluster(t *testing.T) {
	r := newRig(t)
	enrol := func(status int, asks string, clusters ...string) string {
		token := must(r.Store.CreateToken(t.Context(), api.TokenRequest{Name: "n", Role: api.RoleEnrol, Clusters: clusters}, "test"))
		e := api.Enrolment{Name: rand.Text(), Secret: rand.Text(), Cluster: asks}
		r.post(token.Secret, "/enrolments", e).is(status)
		return e.Secret
	}
	for want, secret := range map[string]string{
		"etl": enrol(http.StatusOK, "", "etl"), "web": enrol(http.StatusOK, "web", "etl", "web"), "moved": enrol(http.StatusOK, "web"),
	} {
		r.post(secret, "/reports", api.Report{
			Digest: "1", State: &api.NodeState{Cluster: "moved"}, Events: []api.Event{{ID: want, Kind: api.EventFailure}},
		}).is(http.StatusOK)
		id := must(r.Store.NodeBySecret(t.Context(), secret)).ID
		r.get("/nodes/"+id).is(http.StatusOK, `"cluster":"`+want+`"`)
		r.get("/events?cluster="+want).is(http.StatusOK, id)
	}
	enrol(http.StatusForbidden, "ml", "etl", "web")
}

func TestEnrolmentByRoleIsOffUntilARoleIsListed(t *testing.T) {
	r := newRig(t)
	r.post("", "/enrolments/iam", api.Enrolment{Proof: &api.RoleProof{}}).is(http.StatusForbidden, "enrolment.roles")
	r.post("", "/enrolments/iam", strings.Repeat(" ", maxBody+1)).is(http.StatusRequestEntityTooLarge)
}
