package target

import (
	"encoding/json"
	"flag"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// TestMain makes the property tests repeatable. -rapid.seed=0 explores.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	m.Run()
}

// internal/lab/engines has the real controllers. This has what anyone may have done to the count and the annotations.
func TestDeploymentSharesOutEveryReplicaAndKeepsPodsInTheirGroups(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var d kubernetesDeployment
		d.Spec.Replicas = rapid.IntRange(0, 12).Draw(t, "replicas")
		entry := rapid.OneOf(rapid.StringMatching(`[0-4]=[0-3]`), rapid.SampledFrom([]string{"", "x", "-1=2", "1=-2", "999=1", "2=999999999"}))
		d.Metadata.Annotations = map[string]string{groupsAnnotation: strings.Join(rapid.SliceOfN(entry, 0, 5).Draw(t, "sizes"), ",")}
		size := rapid.IntRange(1, 3).Draw(t, "size")
		pods := make([]kubernetesPod, rapid.IntRange(0, 12).Draw(t, "pods"))
		active := 0
		for i := range pods {
			pods[i].Metadata.Name = fmt.Sprintf("w-%02d", i)
			pods[i].Metadata.Annotations = map[string]string{groupAnnotation: rapid.StringMatching(`[0-4]?`).Draw(t, "group")}
			if rapid.IntRange(0, 4).Draw(t, "ending") == 0 {
				pods[i].Metadata.DeletionTimestamp = time.Unix(1, 0)
			} else {
				active++
			}
		}
		g := newGrouping(d, pods, size, nil)
		total, placed := 0, groupSizes{}
		for i, pod := range g.pods {
			if !pod.surplus {
				pods[i].Metadata.Annotations[groupAnnotation] = strconv.Itoa(pod.group)
			}
			if !pod.surplus && !pod.ending() {
				placed[pod.group]++
				total++
			}
		}
		sum := 0
		for _, index := range g.indexes(0) {
			if sum += g.sizes[index]; index < 0 || g.sizes[index] < placed[index] {
				t.Fatalf("group %d has %d pods in %d places", index, placed[index], g.sizes[index])
			}
		}
		if sum != d.Spec.Replicas || len(g.pods) != len(pods) || total != min(active, d.Spec.Replicas) {
			t.Fatalf("the sizes are %v, and %d pods have a place", g.sizes, total)
		}

		// Once that is on record, a new server sees the same, whichever pod has gone since.
		d.Metadata.Annotations[groupsAnnotation] = g.sizes.String()
		gone := min(len(pods), 1)
		next := newGrouping(d, pods[gone:], size, nil)
		for i, pod := range g.pods[gone:] {
			if !pod.surplus && next.pods[i].group != pod.group {
				t.Fatalf("%s moved from group %d to %d", pod.Metadata.Name, pod.group, next.pods[i].group)
			}
		}
		if next.sizes.String() != g.sizes.String() {
			t.Fatalf("the sizes went from %v to %v", g.sizes, next.sizes)
		}
	})
}

func TestDeploymentKnowsWhichOfTheChartsHooksWait(t *testing.T) {
	const asks = `curl -X PUT -d '"SHUTTING_DOWN"' http://localhost:8080/v1/info/state`
	const waits = asks + "\ntail --pid=1 -f /dev/null\n"
	for _, c := range []struct {
		script, grace, ready string
		graceful             bool
		trouble, obstacle    string
	}{
		{waits, "86400", "True", true, "", ""},
		{waits, "86400", "False", true, "", "would miss its preStop hook's one request"},
		{waits, "240", "True", false, "terminationGracePeriodSeconds is 240", ""},
		{asks, "86400", "True", false, "trino-values.yaml", ""},
	} {
		var k kubernetesDeployment
		hook := fmt.Sprintf(`"preStop": {"exec": {"command": ["/bin/sh", "-c", %q]}}`, c.script)
		text := podWith("w", kubernetesDrains, "other", `"preStop": {}`, hook, "86400", c.grace, "True", c.ready)
		if err := json.Unmarshal([]byte(text), &k.Spec.Template); err != nil {
			t.Fatal(err)
		}
		k.Spec.Replicas = 1
		d := deployment{shape: Shape{Executors: 1}, longestQuery: 24 * time.Hour, reported: map[string]int{"w-0": 0}}
		now := newGrouping(k, []kubernetesPod{k.Spec.Template}, 1, nil)
		g, err := d.supply(now, 0), d.obstacle(now, 0)
		if g.Graceful != c.graceful || !strings.Contains(g.Trouble, c.trouble) ||
			(err == nil) != (c.obstacle == "") || !strings.Contains(fmt.Sprint(err), c.obstacle) {
			t.Errorf("%+v gave %+v, %v", c, g, err)
		}
	}
}
