package target

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"highwater/internal/warehouse"
)

// kubernetesFake gives fixed lists and notes the patches. internal/lab/engines has the real control plane.
type kubernetesFake struct {
	Target
	sets, pods []string
	// replicas is what every scale subresource says.
	replicas int
	patches  []string
}

func newKubernetesFake(t *testing.T, coordinators string) *kubernetesFake {
	f := &kubernetesFake{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path := strings.TrimPrefix(r.URL.Path, "/apis/apps/v1/namespaces/bi/statefulsets"); path {
		case "":
			fmt.Fprintf(w, `{"kind":"StatefulSetList","items":[%s]}`, strings.Join(f.sets, ","))
		case "/api/v1/namespaces/bi/pods":
			fmt.Fprintf(w, `{"kind":"PodList","items":[%s]}`, strings.Join(f.pods, ","))
		case "/w-8/scale":
			fmt.Fprint(w, "{}")
		case "/w-9/scale":
			http.Error(w, `{"kind":"Status","message":"no such set"}`, http.StatusNotFound)
		default:
			if body, _ := io.ReadAll(r.Body); r.Method == http.MethodPatch {
				f.patches = append(f.patches, path+string(body))
			}
			fmt.Fprintf(w, `{"kind":"Scale","spec":{"replicas":%d}}`, f.replicas)
		}
	}))
	t.Cleanup(server.Close)
	var err error
	f.Target, err = New(t.Context(), Settings{Kubernetes: &KubernetesSettings{
		Namespace: "bi", Executors: "w-{group}", Coordinators: coordinators, Context: "c",
		Kubeconfig: kubeconfigWith(t,
			fmt.Sprintf("{clusters: [{name: c, cluster: {server: %q}}], contexts: [{name: c, context: {cluster: c}}]}", server.URL)),
	}}, Shape{Executors: 1, MaxGroups: 2})
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func kubeconfigWith(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "kubeconfig")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// podWith is a ready pod whose hook drains, but for the changes.
func podWith(set string, oldNew ...string) string {
	return strings.NewReplacer(oldNew...).Replace(fmt.Sprintf(`{
		"metadata": {"name": "%s-0", "namespace": "bi", "deletionTimestamp": null, "annotations": {"highwater/prestop-drains": "true"},
			"ownerReferences": [{"kind": "StatefulSet", "name": %[1]q}]},
		"spec": {"subdomain": "w", "nodeName": "n", "terminationGracePeriodSeconds": 86400, "containers": [{"lifecycle": {"preStop": {}}}]},
		"status": {"podIPs": [{"ip": "10.0.0.7"}], "conditions": [{"type": "Ready", "status": "True"}]}}`, set))
}

func setWith(name string, replicas, pods int) string {
	return fmt.Sprintf(
		`{"metadata": {"name": %q}, "spec": {"replicas": %d, "podManagementPolicy": "Parallel", "template": %s}, "status": {"replicas": %d}}`,
		name, replicas, podWith(""), pods)
}

func (f *kubernetesFake) groups(t *testing.T) []warehouse.Supply {
	t.Helper()
	groups, err := f.Groups(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return groups
}

func TestKubernetesListsItsOwnGroups(t *testing.T) {
	f := newKubernetesFake(t, "")
	f.sets = []string{
		setWith("w-0", 1, 1), setWith("w-2", 0, 0), setWith("w-5", 0, 1), setWith("w-07", 1, 1), setWith("w--1", 1, 1), setWith("3", 1, 1),
	}
	f.pods = []string{podWith("w-0"), podWith("w-5"), podWith("another")}
	g := f.groups(t)
	if len(g) != 3 || !g[0].Ready || !g[0].Graceful || g[1].Wanted ||
		g[1].Trouble != "StatefulSet w-1 does not exist" || g[2].Index != 5 || g[2].Wanted {
		t.Fatalf("got %+v", g)
	}
	if m := g[0].Members; len(m) != 1 ||
		!slices.Equal(m[0].Hosts, []string{"10.0.0.7", "w-0-0", "w-0-0.w.bi.svc", "w-0-0.w.bi.svc.cluster.local", "n"}) {
		t.Errorf("got %+v", m)
	}
}

// Reported as awslabs/data-on-eks 726 and valeriano-manassero/helm-charts 185: pods went while they ran queries.
func TestKubernetesStopIsGracefulOnlyIfEveryPodDrains(t *testing.T) {
	for trouble, change := range map[string][]string{
		"":                                    {"highwater/prestop-drains", "other"},
		"have no preStop hook":                {"preStop", "postStart"},
		"terminationGracePeriodSeconds is 30": {"86400", "30"},
	} {
		f := newKubernetesFake(t, "")
		f.sets, f.pods = []string{setWith("w-0", 1, 1)}, []string{podWith("w-0", change...)}
		if g := f.groups(t)[0]; g.Graceful || !g.Ready || !strings.Contains(g.Trouble, trouble) {
			t.Errorf("%v gave %+v", change, g)
		}
	}
}

// Reported as trinodb/trino 9976 and 18329: a shutdown cannot be taken back, and may never end.
func TestKubernetesEndingPodIsShownAndIsNoCapacity(t *testing.T) {
	f := newKubernetesFake(t, "")
	f.sets, f.pods = []string{setWith("w-0", 1, 1)}, []string{podWith("w-0", "null", `"2027-01-08T00:00:00Z"`)}
	if g := f.groups(t)[0]; g.Ready || len(g.Members) != 1 ||
		g.Trouble != "pod w-0-0 is ending, and Kubernetes kills it at 2027-01-08T00:00:00Z" {
		t.Errorf("got %+v", g)
	}
}

// Reported as airflow-helm/charts 339: a lower count removes the last pods, busy or not.
func TestKubernetesScalesOnlyWholeGroups(t *testing.T) {
	f := newKubernetesFake(t, "c-{group}")
	err := f.Start(t.Context(), 1)
	f.replicas = 4
	if err != nil || f.Start(t.Context(), 1) != nil || f.Stop(t.Context(), 0) != nil || strings.Join(f.patches, " ") !=
		`/w-1/scale{"spec":{"replicas":1}} /c-1/scale{"spec":{"replicas":1}} `+
			`/c-0/scale{"spec":{"replicas":0}} /w-0/scale{"spec":{"replicas":0}}` {
		t.Errorf("got %v, %v", f.patches, err)
	}
	if f.Stop(t.Context(), 9) != nil || f.Start(t.Context(), 9) == nil || f.Stop(t.Context(), 8) == nil {
		t.Error("a missing set must count as stopped and fail to start, and a stranger's answer must fail")
	}
}

// Reported as apache/airflow 42673: one draining pod held up all scaling of an ordered StatefulSet.
func TestKubernetesDrainingPodBlocksNoOtherGroup(t *testing.T) {
	f := newKubernetesFake(t, "")
	f.sets = []string{strings.Replace(setWith("w-0", 0, 1), "Parallel", "OrderedReady", 1), setWith("w-1", 1, 1)}
	f.pods = []string{podWith("w-0"), podWith("w-1")}
	if g := f.groups(t); !strings.Contains(g[0].Trouble, "podManagementPolicy") || !g[1].Ready || g[1].Trouble != "" {
		t.Errorf("got %+v", g)
	}
}

func TestKubernetesSaysWhyAGroupDoesNotStart(t *testing.T) {
	const ready = `{"type": "Ready", "status": "True"}`
	for want, pod := range map[string]string{
		"pod w-0-0 has no node: no memory": podWith("w-0", ready, `{"type": "PodScheduled", "status": "False", "message": "no memory"}`),
		"pod w-0-0 is in ImagePullBackOff": podWith("w-0", ready,
			`], "containerStatuses": [{"state": {"waiting": {"reason": "ImagePullBackOff"}}}`),
		"w-0 has 0 of its 1 pods": podWith("another"),
	} {
		f := newKubernetesFake(t, "")
		f.sets, f.pods = []string{setWith("w-0", 1, 0)}, []string{pod}
		if g := f.groups(t)[0]; g.Ready || !g.Whole || !strings.HasPrefix(g.Trouble, want) {
			t.Errorf("got %+v, want %q", g, want)
		}
	}
}

func TestKubernetesSettingsNameTheFault(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	for want, s := range map[string]KubernetesSettings{
		"namespace takes":              {Namespace: "../bi", Executors: "w-{group}"},
		"executors takes":              {Namespace: "bi", Executors: "workers"},
		"coordinators takes":           {Namespace: "bi", Executors: "w-{group}", Coordinators: "w-{group}"},
		"coordinators_per_group take":  {Namespace: "bi", Executors: "w-{group}", CoordinatorsPerGroup: 2},
		"deployment takes":             {Namespace: "bi", Deployment: "w-{group}"},
		"deployment holds every group": {Namespace: "bi", Deployment: "w", Executors: "w-{group}"},
		"kubeconfig is needed":         {Namespace: "bi", Executors: "w-{group}"},
		"kubeconfig: ":                 {Namespace: "bi", Executors: "w-{group}", Kubeconfig: kubeconfigWith(t, "")},
	} {
		if _, err := New(t.Context(), Settings{Kubernetes: &s}, Shape{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
