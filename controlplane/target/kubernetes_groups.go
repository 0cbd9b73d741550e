package target

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"highwater/internal/warehouse"
)

// kubernetesDrains on a pod is its author's word that the preStop hook waits for the pod's work. Many hooks only sleep.
const kubernetesDrains = "highwater/prestop-drains"

func (k *kubernetes) Groups(ctx context.Context) ([]warehouse.Supply, error) {
	list, err := k.api.listSets(ctx)
	if err != nil {
		return nil, fmt.Errorf("list StatefulSets: %w", err)
	}
	sets, indexes := map[string]kubernetesSet{}, map[int]bool{}
	for index := range k.maxGroups {
		indexes[index] = true
	}
	for _, set := range list {
		sets[set.Metadata.Name] = set
		for _, part := range k.parts {
			if index, ours := part.index(set.Metadata.Name); ours && !set.scaledToZero() {
				indexes[index] = true
			}
		}
	}
	var groups []warehouse.Supply
	for _, index := range slices.Sorted(maps.Keys(indexes)) {
		g := warehouse.Supply{Index: index, Whole: true, Ready: true, Graceful: true}
		for _, part := range k.parts {
			set, exists := sets[part.name(index)]
			if !exists {
				g.Whole, g.Ready, g.Trouble = false, false, fmt.Sprintf("StatefulSet %s does not exist", part.name(index))
			} else if err := k.addPart(ctx, &g, part, set); err != nil {
				return nil, err
			}
		}
		groups = append(groups, g)
	}
	return groups, nil
}

// scaledToZero means that the set has no pod and wants none, and that its controller agrees.
func (s kubernetesSet) scaledToZero() bool {
	return s.Spec.Replicas == 0 && s.Status.Replicas == 0 && s.Status.ObservedGeneration >= s.Metadata.Generation
}

func (k *kubernetes) addPart(ctx context.Context, g *warehouse.Supply, part kubernetesPart, set kubernetesSet) (err error) {
	var pods []kubernetesPod
	if !set.scaledToZero() {
		if pods, err = k.api.listPods(ctx, set); err != nil {
			return fmt.Errorf("list the pods of %s: %w", set.Metadata.Name, err)
		}
	}
	// A pod keeps the hook that it was made with, whatever the template says now.
	graceful, caveat := k.graceful(set.Spec.Template)
	ready := 0
	for _, pod := range pods {
		member := pod.member(part.coordinator)
		if g.Members = append(g.Members, member); member.Ready {
			ready++
		}
		ok, why := k.graceful(pod)
		graceful, caveat, g.Trouble = graceful && ok, cmp.Or(caveat, why), cmp.Or(g.Trouble, pod.trouble())
	}
	if len(pods) < set.Spec.Replicas && set.Spec.PodManagementPolicy == "Parallel" {
		g.Trouble = cmp.Or(g.Trouble,
			fmt.Sprintf("%s has %d of its %d pods: if that lasts, see its events", set.Metadata.Name, len(pods), set.Spec.Replicas))
	}
	if (len(pods) != set.Spec.Replicas || ready != len(pods)) && set.Spec.PodManagementPolicy != "Parallel" {
		g.Trouble = cmp.Or(g.Trouble, set.Metadata.Name+" starts and ends one pod at a time: set its podManagementPolicy to Parallel")
	}
	g.Wanted = g.Wanted || set.Spec.Replicas > 0
	g.Whole = g.Whole && set.Spec.Replicas >= part.replicas
	g.Ready = g.Ready && g.Whole && ready >= part.replicas
	g.Graceful, g.Trouble = g.Graceful && graceful, cmp.Or(g.Trouble, caveat)
	return nil
}

// graceful says whether a pod outlives its queries when it is deleted, and why not if it claims to.
func (k *kubernetes) graceful(pod kubernetesPod) (ok bool, whyNot string) {
	hooked := false
	for _, c := range pod.Spec.Containers {
		hooked = hooked || c.Lifecycle.PreStop != nil
	}
	switch grace := pod.Spec.TerminationGracePeriodSeconds; {
	case !strings.EqualFold(pod.Metadata.Annotations[kubernetesDrains], "true"):
		return false, ""
	case !hooked:
		return false, "its pods are marked " + kubernetesDrains + ", but have no preStop hook"
	case float64(grace) < k.longestQuery.Seconds():
		return false, fmt.Sprintf("its preStop hook is not relied on: terminationGracePeriodSeconds is %d, and longest_query is %s",
			grace, k.longestQuery)
	}
	return true, ""
}

func (p kubernetesPod) member(coordinator bool) warehouse.Member {
	m := warehouse.Member{Name: p.Metadata.Name, Coordinator: coordinator}
	for _, address := range p.Status.PodIPs {
		m.Hosts = append(m.Hosts, address.IP)
	}
	if len(m.Hosts) > 0 {
		m.Hosts = append(m.Hosts, m.Name)
		if p.Spec.Subdomain != "" {
			service := m.Name + "." + p.Spec.Subdomain + "." + p.Metadata.Namespace + ".svc"
			m.Hosts = append(m.Hosts, service, service+".cluster.local")
		}
		if p.Spec.NodeName != "" { // which leads to the node's disks
			m.Hosts = append(m.Hosts, p.Spec.NodeName)
		}
	}
	for _, c := range p.Status.Conditions {
		// A pod that is ending still passes its probe.
		m.Ready = m.Ready || c.Type == "Ready" && c.Status == "True" && p.Metadata.DeletionTimestamp.IsZero()
	}
	return m
}

func (p kubernetesPod) trouble() string {
	if end := p.Metadata.DeletionTimestamp; !end.IsZero() {
		return fmt.Sprintf("pod %s is ending, and Kubernetes kills it at %s", p.Metadata.Name, end.UTC().Format(time.RFC3339))
	}
	for _, c := range p.Status.Conditions {
		if c.Type == "PodScheduled" && c.Status == "False" {
			return fmt.Sprintf("pod %s has no node: %.300s", p.Metadata.Name, c.Message)
		}
	}
	for _, c := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		if w := c.State.Waiting; w.Reason != "" && w.Reason != "ContainerCreating" && w.Reason != "PodInitializing" {
			return strings.TrimSuffix(fmt.Sprintf("pod %s is in %s: %.300s", p.Metadata.Name, w.Reason, w.Message), ": ")
		}
	}
	return ""
}
