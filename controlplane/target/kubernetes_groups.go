package target

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"highwater/internal/warehouse"
)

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
		if pods, err = k.api.listPods(ctx, set.Spec.Selector.MatchLabels, "StatefulSet", set.Metadata.Name); err != nil {
			return fmt.Errorf("list the pods of %s: %w", set.Metadata.Name, err)
		}
	}
	// A pod keeps the hook that it was made with, whatever the template says now.
	graceful, caveat := set.Spec.Template.graceful(k.longestQuery)
	ready := 0
	for _, pod := range pods {
		member := pod.member(part.coordinator)
		if g.Members = append(g.Members, member); member.Ready {
			ready++
		}
		ok, why := pod.graceful(k.longestQuery)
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
