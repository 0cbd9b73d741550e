package target

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"highwater/internal/warehouse"
)

const (
	// groupsAnnotation, on the Deployment, shares its replicas out: "0=2,3=2" is groups 0 and 3, with two pods each.
	groupsAnnotation = "highwater/groups"
	// groupAnnotation, on a pod, is its group's index.
	groupAnnotation = "highwater/group"
)

// groupSizes is the pods that each group is to have, by its index.
type groupSizes map[int]int

func parseIndex(text string) (int, bool) {
	index, err := strconv.Atoi(text)
	return index, err == nil && index >= 0 && index < warehouse.MaxGroups
}

// parseSizes passes over what it cannot read. Those replicas are then shared out anew.
func parseSizes(text string, replicas int) groupSizes {
	sizes := groupSizes{}
	for entry := range strings.SplitSeq(text, ",") {
		key, value, _ := strings.Cut(entry, "=")
		index, ok := parseIndex(key)
		if size, err := strconv.Atoi(value); ok && err == nil && size > 0 {
			sizes[index] = min(size, replicas)
		}
	}
	return sizes
}

func (s groupSizes) wanted() []int {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s)), func(index int) bool { return s[index] == 0 })
}

func (s groupSizes) String() string {
	var entries []string
	for _, index := range s.wanted() {
		entries = append(entries, fmt.Sprintf("%d=%d", index, s[index]))
	}
	return strings.Join(entries, ",")
}

type groupedPod struct {
	kubernetesPod
	group int
	// surplus is true of a pod that has no place in its group, such as a rollout's extra one. It takes the next vacancy.
	surplus bool
}

// grouping is one reading of a Deployment, with every replica and every pod in exactly one group.
type grouping struct {
	kubernetesDeployment
	sizes groupSizes
	// pods are oldest first.
	pods []groupedPod
}

// newGrouping keeps a pod in the group that its annotation names, or else in the one that it was reported in.
func newGrouping(d kubernetesDeployment, pods []kubernetesPod, size int, reported map[string]int) *grouping {
	g := &grouping{kubernetesDeployment: d, sizes: parseSizes(d.Metadata.Annotations[groupsAnnotation], d.Spec.Replicas)}
	have := groupSizes{}
	for _, pod := range pods {
		if pod.Status.Phase == "Failed" || pod.Status.Phase == "Succeeded" { // evicted, and listed until it is collected
			continue
		}
		index, known := parseIndex(pod.Metadata.Annotations[groupAnnotation])
		if !known {
			index, known = reported[pod.Metadata.Name]
		}
		if !known {
			index = -1
		} else if !pod.ending() {
			have[index]++
		}
		g.pods = append(g.pods, groupedPod{pod, index, true})
	}
	slices.SortFunc(g.pods, func(a, b groupedPod) int {
		return cmp.Or(a.Metadata.CreationTimestamp.Compare(b.Metadata.CreationTimestamp), cmp.Compare(a.Metadata.Name, b.Metadata.Name))
	})
	g.sizes.fit(d.Spec.Replicas, size, have)
	g.place()
	return g
}

// fit makes the sizes add up to a count that someone else has set, and moves no pod that it need not.
func (s groupSizes) fit(replicas, size int, have groupSizes) {
	spare := replicas
	for _, n := range s {
		spare -= n
	}
	set := func(index, n int) { spare, s[index] = spare+s[index]-n, n }
	for _, least := range []groupSizes{have, nil} { // the places of pods that have gone, and then those of the last groups
		for _, index := range slices.Backward(s.wanted()) {
			set(index, min(s[index], max(least[index], s[index]+spare)))
		}
	}
	grow := func(index, most int) { set(index, max(s[index], min(most, s[index]+spare))) }
	for _, index := range have.wanted() {
		if s[index] == 0 {
			grow(index, have[index])
		}
	}
	for _, index := range s.wanted() {
		grow(index, size)
	}
	for index := 0; spare > 0 && index < warehouse.MaxGroups; index++ {
		grow(index, size)
	}
	set(0, s[0]+spare)
}

func (g *grouping) place() {
	room, wanted := maps.Clone(g.sizes), g.sizes.wanted()
	for i := range g.pods {
		switch pod := &g.pods[i]; {
		case pod.ending():
			pod.surplus = pod.group < 0
		case room[pod.group] > 0:
			room[pod.group]--
			pod.surplus = false
		}
	}
	for i := range g.pods {
		pod := &g.pods[i]
		vacant := slices.IndexFunc(wanted, func(index int) bool { return room[index] > 0 })
		switch {
		case pod.surplus && !pod.ending() && vacant >= 0:
			pod.group, pod.surplus = wanted[vacant], false
			room[pod.group]--
		case pod.group < 0 && len(wanted) > 0: // the first group is the last to be drained
			pod.group = wanted[0]
		case pod.group < 0:
			pod.group = 0
		}
	}
}

// indexes lists every index below maxGroups, and those above it that are wanted or have a pod.
func (g *grouping) indexes(maxGroups int) []int {
	all := g.sizes.wanted()
	for index := range maxGroups {
		all = append(all, index)
	}
	for _, pod := range g.pods {
		all = append(all, pod.group)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// split gives the pods that the controller counts, which are those not ending: a group's, and the others.
func (g *grouping) split(index int) (own, others []groupedPod) {
	for _, pod := range g.pods {
		switch {
		case pod.ending():
		case pod.group == index:
			own = append(own, pod)
		default:
			others = append(others, pod)
		}
	}
	return own, others
}

// active counts the pods that are not ending.
func (g *grouping) active() int { return len(g.stillActive(g.pods)) }

// stillActive gives those of some pods, perhaps from an earlier reading, that are not ending or gone.
func (g *grouping) stillActive(pods []groupedPod) []groupedPod {
	active := map[string]bool{}
	for _, pod := range g.pods {
		active[pod.Metadata.Name] = !pod.ending()
	}
	return slices.DeleteFunc(slices.Clone(pods), func(p groupedPod) bool { return !active[p.Metadata.Name] })
}
