//go:build engines

package engines

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"highwater/controlplane/target"
	"highwater/internal/warehouse"
)

// yard is a target on the real control plane, whose pods the test itself moves along.
type yard struct {
	*cluster
	target.Target
}

func (c *cluster) yard(s target.KubernetesSettings, executors, maxGroups int) yard {
	s.Kubeconfig, s.Namespace = c.kubeconfig, "trino"
	return yard{c, must(target.New(c.t.Context(), target.Settings{Kubernetes: &s}, target.Shape{Executors: executors, MaxGroups: maxGroups}))}
}

func (y yard) shows(t *testing.T, index int, what string, holds func(warehouse.Supply) bool) {
	t.Helper()
	await(t, what, func() bool {
		groups, err := y.Groups(t.Context())
		check(t, err)
		return len(groups) > index && holds(groups[index])
	})
}

// bringUp starts a group and makes its pods ready.
func (y yard) bringUp(t *testing.T, index, pods int) {
	t.Helper()
	check(t, y.Start(t.Context(), index))
	y.shows(t, index, "pods that are not ready", func(g warehouse.Supply) bool { return g.Whole && !g.Ready && len(g.Members) == pods })
	for i, m := range must(y.Groups(t.Context()))[index].Members {
		check(t, y.schedule(m.Name, fmt.Sprintf("127.0.%d.%d", index+2, i+1)))
		check(t, y.setReady(m.Name, true))
	}
	y.shows(t, index, "a ready group", func(g warehouse.Supply) bool { return g.Ready && g.Graceful == (g.Trouble == "") })
}

func TestKubernetes(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.useAccount("rbac.yaml", "highwater")
	for _, document := range shipped("trino-workers.yaml") {
		c.create(document)
	}
	workers := target.KubernetesSettings{Executors: "trino-worker-{group}"}
	y := c.yard(workers, 2, 2)

	t.Run("the shipped Role allows nothing else", func(t *testing.T) {
		c.forbids(t, c.token, "PATCH "+sets+"trino-worker-0", "PATCH "+sets+"other/scale", "DELETE "+core+"pods/trino-worker-0-0",
			"GET "+core+"secrets", "GET /api/v1/namespaces/default/pods")
		wider := c.yard(workers, 2, 3)
		wider.shows(t, 2, "a missing StatefulSet",
			func(g warehouse.Supply) bool { return g.Trouble == "StatefulSet trino-worker-2 does not exist" })
		if err := wider.Start(t.Context(), 2); err == nil || !strings.Contains(err.Error(), "rbac.yaml") {
			t.Errorf("a start outside the Role gave %v", err)
		}
	})
	t.Run("a smaller size or maximum ends no pod", func(t *testing.T) {
		y.bringUp(t, 0, 2)
		y.bringUp(t, 1, 2)
		y.shows(t, 0, "a hook that is relied on", func(g warehouse.Supply) bool { return g.Graceful })
		smaller := c.yard(workers, 1, 1)
		check(t, smaller.Start(t.Context(), 1))
		smaller.shows(t, 1, "the group beyond the maximum", func(g warehouse.Supply) bool { return g.Ready })
		if replicas, changes := c.scale(sets + "trino-worker-1"); replicas != 2 || changes != 1 {
			t.Errorf("%d replicas after %d changes", replicas, changes)
		}
	})
	t.Run("a stop takes the chosen group, not the last pods", func(t *testing.T) {
		check(t, y.Stop(t.Context(), 0))
		y.shows(t, 0, "pods that are ending", func(g warehouse.Supply) bool {
			return !g.Wanted && len(g.Members) == 2 && !g.Members[0].Ready && !g.Members[1].Ready && strings.Contains(g.Trouble, "is ending")
		})
		y.shows(t, 1, "the other group", func(g warehouse.Supply) bool { return g.Ready })
	})
	t.Run("a pod that drains blocks no other group", func(t *testing.T) {
		check(t, y.Stop(t.Context(), 1))
		y.shows(t, 1, "pods that are ending", func(g warehouse.Supply) bool { return !g.Members[0].Ready && !g.Members[1].Ready })
		check(t, c.finish("trino-worker-1-0"))
		check(t, c.finish("trino-worker-1-1"))
		y.shows(t, 1, "a stopped group", func(g warehouse.Supply) bool { return len(g.Members) == 0 })
		y.bringUp(t, 1, 2)
		y.shows(t, 0, "the first group still ending", func(g warehouse.Supply) bool { return len(g.Members) == 2 })
	})
	t.Run("a group is ready only with its coordinator", func(t *testing.T) {
		c.create(strings.ReplaceAll(shipped("trino-workers.yaml")[2], "name: trino-worker-1", "name: coordinator-1"))
		workers.Coordinators = "coordinator-{group}"
		both := c.yard(workers, 2, 2)
		both.shows(t, 1, "a part of a group", func(g warehouse.Supply) bool { return g.Wanted && !g.Whole && !g.Ready })
		check(t, c.call(http.MethodPatch, sets+"coordinator-1/scale", `{"spec":{"replicas":1}}`, nil))
		both.shows(t, 1, "the coordinator's pod", func(g warehouse.Supply) bool {
			return g.Whole && !g.Ready && len(g.Members) == 3 && g.Members[2].Coordinator
		})
		check(t, c.setReady("coordinator-1-0", true))
		both.shows(t, 1, "a ready group", func(g warehouse.Supply) bool { return g.Ready })
	})
}
