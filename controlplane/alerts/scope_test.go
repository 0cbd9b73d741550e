package alerts

import (
	"testing"
	"time"

	"highwater/internal/api"
)

func TestOtherClustersDoNotCrowdAScopesAlertsOut(t *testing.T) {
	simulate(t, func(r *rig) {
		r.nodes = healthy(maxShown + 50)
		for i := range r.nodes {
			r.nodes[i].Node.Presence = api.Silent
		}
		r.nodes[0].Node.Cluster, r.nodes[maxShown+49].Node.Cluster = "ml", "ml"
		r.run(3 * time.Minute)
		for _, c := range []struct {
			scope        api.Scope
			shown, total int
		}{{api.Scope{"ml"}, 2, 2}, {api.Scope{"etl"}, maxShown, maxShown + 48}, {api.Scope{"ci"}, 0, 0}} {
			list, err := CurrentIn(r.Context(), r.store, c.scope)
			r.equal([]any{len(list.Alerts), list.Total, err}, []any{c.shown, c.total, nil})
		}
	})
}
