//go:build engines

package engines

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"highwater/controlplane/target"
	"highwater/internal/warehouse"
)

const trinoWorkers = deployments + "trino-worker"

// newLeader is a server that remembers nothing, for groups of two.
func (c *cluster) newLeader() yard {
	return c.yard(target.KubernetesSettings{Deployment: "trino-worker"}, 2, 3)
}

func (y yard) members(t *testing.T, index int) (names []string) {
	for _, m := range must(y.Groups(t.Context()))[index].Members {
		names = append(names, m.Name)
	}
	return names
}

// settle ends the pods that are ending and readies the new ones, until there are as many as the Deployment asks for.
func (y yard) settle(t *testing.T) {
	t.Helper()
	await(t, "the pods to settle", func() bool {
		replicas, _ := y.scale(trinoWorkers)
		pods, moved := y.pods(), false
		for _, p := range pods {
			// The controller may delete a pod at any time, and the next round sees what came of a call.
			if name := p.Metadata.Name; p.Metadata.DeletionTimestamp != "" {
				_, moved = y.finish(name), true
			} else if p.Status.PodIP == "" {
				_, _, moved = y.schedule(name, "127.0.2.1"), y.setReady(name, true), true
			}
		}
		return !moved && len(pods) == replicas
	})
	must(y.Groups(t.Context()))
}

// grow gives the warehouse ready groups, and names their pods.
func (y yard) grow(t *testing.T, indexes ...int) (members [][]string) {
	t.Helper()
	for _, index := range indexes {
		check(t, y.Start(t.Context(), index))
		y.settle(t)
		members = append(members, y.members(t, index))
	}
	return members
}

// leaves checks that these pods, and no others, are not ending.
func (y yard) leaves(t *testing.T, replicas int, names ...string) {
	t.Helper()
	var active []string
	for _, p := range y.pods() {
		if p.Metadata.DeletionTimestamp == "" && p.Status.PodIP != "" {
			active = append(active, p.Metadata.Name)
		}
	}
	if got, _ := y.scale(trinoWorkers); got != replicas || !slices.Equal(active, slices.Sorted(slices.Values(names))) {
		t.Fatalf("%d replicas and the pods %v, not %d and %v", got, active, replicas, names)
	}
}

func refuses(t *testing.T, err error, why string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), why) {
		t.Fatalf("got %v, not %q", err, why)
	}
}

func TestDeployment(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.useAccount("deployment-rbac.yaml", "highwater-trino-worker")
	check(t, c.upgradeTrino("--set", "server.workers=3"))
	y := c.newLeader()
	y.settle(t)
	for _, step := range []struct {
		name string
		play func(*testing.T)
	}{
		{"a count that is no whole number of groups is read unchanged, and then filled up", y.adopt},
		{"a stop takes the chosen group, and repeats change nothing", y.stopChosen},
		{"a replacement joins the group that lost a pod", y.replace},
		{"pods that are pending do not save the chosen ones", y.stopBesidePending},
		{"helm resets the count", y.resetCount},
		{"another autoscaler has it", y.standBack},
		{"a stop waits for a rollout", y.rollOut},
		{"without a hook, a stop waits for an unready pod and for the controller", y.stopWithoutHook},
	} {
		if !t.Run(step.name, step.play) {
			return
		}
	}
}

func (y yard) adopt(t *testing.T) {
	g := must(y.Groups(t.Context()))
	if len(g) != 3 || !g[0].Ready || !g[0].Graceful || g[0].Trouble != "" || !g[1].Wanted || g[1].Whole || g[2].Wanted {
		t.Fatalf("got %+v", g)
	}
	for _, p := range y.pods() {
		if p.Metadata.Annotations["highwater/group"] != "" {
			t.Errorf("a reading wrote to %s", p.Metadata.Name)
		}
	}
	members := y.grow(t, 0, 1, 1)
	y.leaves(t, 4, slices.Concat(members[0], members[1])...)
}

func (y yard) stopChosen(t *testing.T) {
	members := y.grow(t, 0, 1, 2)
	// The oldest pods are those that Kubernetes itself would keep.
	check(t, y.Stop(t.Context(), 0))
	next := y.newLeader()
	check(t, next.Stop(t.Context(), 0))
	check(t, next.Start(t.Context(), 2))
	y.leaves(t, 4, slices.Concat(members[1], members[2])...)
	if g := must(next.Groups(t.Context())); g[0].Wanted || len(g[0].Members) != 2 || g[0].Members[0].Ready || !g[1].Ready || !g[2].Ready {
		t.Fatalf("got %+v", g)
	}
	y.settle(t)
}

func (y yard) replace(t *testing.T) {
	lost, other := y.members(t, 1), y.members(t, 2)
	check(t, y.call(http.MethodPatch, core+"pods/"+lost[0]+"/status", `{"status":{"phase":"Failed","reason":"Evicted"}}`, nil))
	check(t, y.finish(lost[1]))
	next := y.newLeader()
	next.shows(t, 1, "two new pods", func(g warehouse.Supply) bool {
		return g.Whole && len(g.Members) == 2 && !slices.Contains(lost, g.Members[0].Name) && !slices.Contains(lost, g.Members[1].Name)
	})
	if got := next.members(t, 2); !slices.Equal(got, other) {
		t.Errorf("the other group went from %v to %v", other, got)
	}
	check(t, y.finish(lost[0]))
	y.settle(t)
}

func (y yard) stopBesidePending(t *testing.T) {
	staying := y.members(t, 1)
	check(t, y.Start(t.Context(), 0))
	y.shows(t, 0, "pending pods", func(g warehouse.Supply) bool { return len(g.Members) == 2 })
	check(t, y.Stop(t.Context(), 2))
	y.leaves(t, 4, staying...)
	y.settle(t)
}

func (y yard) resetCount(t *testing.T) {
	refuses(t, y.upgradeTrino("--set", "server.workers=1"), `conflict with "highwater"`)
	check(t, y.upgradeTrino("--set", "server.workers=4"))
	y.leaves(t, 4, slices.Concat(y.members(t, 0), y.members(t, 1))...)
	check(t, y.upgradeTrino("--set", "server.workers=1", "--force-conflicts"))
	y.settle(t)
	g := must(y.Groups(t.Context()))
	if g[0].Wanted == g[1].Wanted || g[0].Whole || g[1].Whole || g[0].Wanted != (len(g[0].Members) == 1) {
		t.Fatalf("got %+v", g)
	}
	y.leaves(t, 4, slices.Concat(y.grow(t, 0, 1)...)...)
}

func (y yard) standBack(t *testing.T) {
	const hpas = "/apis/autoscaling/v2/namespaces/trino/horizontalpodautoscalers/"
	const scaled = "/apis/keda.sh/v1alpha1/namespaces/trino/scaledobjects/"
	hpa := "{metadata: {name: %s}, spec: {maxReplicas: 5, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: %[1]s}}}"
	check(t, y.call(http.MethodPost, hpas, fmt.Sprintf(hpa, "other"), nil))
	must(y.Groups(t.Context()))
	_, before := y.scale(trinoWorkers)
	standsBack := func(why string) {
		_, err := y.Groups(t.Context())
		refuses(t, err, why)
		refuses(t, y.Start(t.Context(), 2), why)
		refuses(t, y.Stop(t.Context(), 0), why)
	}
	check(t, y.call(http.MethodPost, hpas, fmt.Sprintf(hpa, "trino-worker"), nil))
	standsBack("HorizontalPodAutoscaler trino-worker already scales Deployment trino-worker")
	check(t, y.call(http.MethodPost, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", `{metadata: {name: scaledobjects.keda.sh},
  spec: {group: keda.sh, scope: Namespaced, names: {kind: ScaledObject, plural: scaledobjects}, versions: [{name: v1alpha1,
    served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, nil))
	await(t, "KEDA's resource", func() bool {
		return y.call(http.MethodPost, scaled,
			"{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, metadata: {name: queue}, spec: {scaleTargetRef: {name: trino-worker}}}", nil) == nil
	})
	standsBack("ScaledObject queue already scales")
	if _, after := y.scale(trinoWorkers); after != before {
		t.Error("the Deployment was changed")
	}
	check(t, y.call(http.MethodDelete, hpas+"trino-worker", "", nil))
	check(t, y.call(http.MethodDelete, scaled+"queue", "", nil))
}

// rollOut leaves pods that have no hook.
func (y yard) rollOut(t *testing.T) {
	check(t, y.call(http.MethodPatch, trinoWorkers, `{"spec":{"template":{"metadata":{"annotations":null}}}}`, nil))
	await(t, "a second ReplicaSet's pods", func() bool { return len(y.pods()) > 4 })
	refuses(t, y.Stop(t.Context(), 1), "a rollout is under way")
	await(t, "the rollout", func() bool {
		y.settle(t)
		return !slices.ContainsFunc(y.pods(), func(p pod) bool { return p.Metadata.Annotations["highwater/prestop-drains"] != "" })
	})
	y.settle(t)
	for _, g := range must(y.Groups(t.Context()))[:2] {
		if !g.Ready || len(g.Members) != 2 || g.Graceful || !strings.Contains(g.Trouble, "trino-values.yaml") {
			t.Fatalf("got %+v", g)
		}
	}
}

func (y yard) stopWithoutHook(t *testing.T) {
	members := y.grow(t, 0, 1)
	leaving, staying := members[0], members[1]
	check(t, y.setReady(staying[0], false))
	refuses(t, y.Stop(t.Context(), 0), "pod "+staying[0]+" of group 1 is not ready")
	y.leaves(t, 4, slices.Concat(members...)...)
	check(t, y.setReady(staying[0], true))

	check(t, y.controllers.cmd.Process.Signal(syscall.SIGSTOP))
	refuses(t, y.Stop(t.Context(), 0), "the controller may not know which pods are to go")
	y.leaves(t, 4, append([]string{leaving[1]}, staying...)...)
	check(t, y.controllers.cmd.Process.Signal(syscall.SIGCONT))

	await(t, "the replacement", func() bool { return len(y.pods()) == 5 })
	for _, p := range y.pods() {
		if p.Status.PodIP == "" {
			check(t, y.schedule(p.Metadata.Name, "127.0.2.1"))
			check(t, y.setReady(p.Metadata.Name, true))
		}
	}
	refuses(t, y.Stop(t.Context(), 0), "has only just joined the group")
	y.settle(t)
	check(t, y.Stop(t.Context(), 0))
	y.leaves(t, 2, staying...)
	check(t, y.Stop(t.Context(), 1))
	y.leaves(t, 0)
}
