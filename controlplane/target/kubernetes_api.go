package target

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// kubernetesAPI makes the requests that the shipped Roles allow. It declares the few fields that it reads,
// since the typed client would add minutes to a build.
type kubernetesAPI struct {
	http *http.Client
	// The rest are the addresses of collections in the namespace.
	sets, deployments, pods, autoscalers, scaledObjects string
}

type kubernetesMeta struct {
	Name                string
	Namespace           string
	Generation          int64
	Labels, Annotations map[string]string
	ResourceVersion     string
	CreationTimestamp   time.Time
	// DeletionTimestamp is when the pod's grace period runs out.
	DeletionTimestamp time.Time
	OwnerReferences   []struct{ Kind, Name string }
}

type kubernetesSet struct {
	Metadata kubernetesMeta
	Spec     struct {
		Replicas            int
		PodManagementPolicy string
		Selector            struct{ MatchLabels map[string]string }
		Template            kubernetesPod
	}
	Status struct {
		Replicas           int
		ObservedGeneration int64
	}
}

type kubernetesError struct {
	code    int
	message string
}

func (e *kubernetesError) Error() string {
	text := strings.TrimSuffix(fmt.Sprintf("%d %s: %.300s", e.code, http.StatusText(e.code), e.message), ": ")
	if e.code == http.StatusForbidden {
		text += ": compare the account's Role with rbac.yaml, or deployment-rbac.yaml for a Deployment, in packaging/kubernetes"
	}
	return text
}

func refusedWith(err error, code int) bool {
	refusal, ok := errors.AsType[*kubernetesError](err)
	return ok && refusal.code == code
}

func kubernetesConfig(s KubernetesSettings) (*rest.Config, error) {
	if s.Kubeconfig == "" {
		config, err := rest.InClusterConfig()
		if errors.Is(err, rest.ErrNotInCluster) {
			return nil, errors.New("kubeconfig is needed, since the server does not run in a pod")
		}
		return config, err
	}
	// The deferred loader is avoided: given an empty file, it would turn to the pod's own cluster.
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: s.Kubeconfig}).Load()
	if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*file, s.Context, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("kubeconfig: %s: %w", s.Kubeconfig, err)
	}
	return config, nil
}

func newKubernetesAPI(s KubernetesSettings) (*kubernetesAPI, error) {
	config, err := kubernetesConfig(s)
	if err != nil {
		return nil, err
	}
	config.UserAgent, config.Timeout = "highwater", 30*time.Second
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	base, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	at := func(group, resource string) string {
		return base.JoinPath(group, "namespaces", s.Namespace, resource).String()
	}
	return &kubernetesAPI{
		http:          client,
		sets:          at("apis/apps/v1", "statefulsets"),
		deployments:   at("apis/apps/v1", "deployments"),
		pods:          at("api/v1", "pods"),
		autoscalers:   at("apis/autoscaling/v2", "horizontalpodautoscalers"),
		scaledObjects: at("apis/keda.sh/v1alpha1", "scaledobjects"),
	}, nil
}

func (a *kubernetesAPI) listSets(ctx context.Context) ([]kubernetesSet, error) {
	var list struct{ Items []kubernetesSet }
	err := a.call(ctx, http.MethodGet, a.sets, "", "StatefulSetList", &list)
	return list.Items, err
}

// listPods goes by the owner as well as the labels, which two workloads may share.
func (a *kubernetesAPI) listPods(ctx context.Context, selector map[string]string, kind, name string) ([]kubernetesPod, error) {
	var labels []string
	for key, value := range selector {
		labels = append(labels, key+"="+value)
	}
	var list struct{ Items []kubernetesPod }
	err := a.call(ctx, http.MethodGet, a.pods+"?labelSelector="+url.QueryEscape(strings.Join(labels, ",")), "", "PodList", &list)
	return slices.DeleteFunc(list.Items, func(p kubernetesPod) bool { return !p.ownedBy(kind, name) }), err
}

// annotate sets a pod's annotation, or removes it if the value is nil.
func (a *kubernetesAPI) annotate(ctx context.Context, pod kubernetesPod, key string, value any) error {
	patch := object{"metadata": object{"annotations": object{key: value}}}
	if err := a.patch(ctx, a.pods+"/"+pod.Metadata.Name, "Pod", patch); err != nil && !refusedWith(err, http.StatusNotFound) {
		return fmt.Errorf("annotate pod %s: %w", pod.Metadata.Name, err)
	}
	return nil
}

// deletePod leaves the pod its own grace period.
func (a *kubernetesAPI) deletePod(ctx context.Context, pod kubernetesPod) error {
	err := a.call(ctx, http.MethodDelete, a.pods+"/"+pod.Metadata.Name, "", "Pod", &struct{}{})
	if err != nil && !refusedWith(err, http.StatusNotFound) {
		return fmt.Errorf("delete pod %s: %w", pod.Metadata.Name, err)
	}
	return nil
}

type object = map[string]any

func (a *kubernetesAPI) patch(ctx context.Context, address, kind string, patch object) error {
	text, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	return a.call(ctx, http.MethodPatch, address, string(text), kind, &struct{}{})
}

func (a *kubernetesAPI) replicas(ctx context.Context, name string) (int, error) {
	var scale struct{ Spec struct{ Replicas int } }
	err := a.call(ctx, http.MethodGet, a.sets+"/"+name+"/scale", "", "Scale", &scale)
	return scale.Spec.Replicas, err
}

func (a *kubernetesAPI) scale(ctx context.Context, name string, replicas int) error {
	return a.patch(ctx, a.sets+"/"+name+"/scale", "Scale", object{"spec": object{"replicas": replicas}})
}

// call insists on the answer's kind, so that a proxy's own JSON is not read as an empty list.
func (a *kubernetesAPI) call(ctx context.Context, method, address, patch, kind string, into any) error {
	request, err := http.NewRequestWithContext(ctx, method, address, strings.NewReader(patch))
	if err != nil {
		return err
	}
	request.Header.Set("Accept", "application/json")
	if patch != "" {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := a.http.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, 64<<20))
	if err != nil {
		return err
	}
	var head struct{ Kind, Message string }
	err = json.Unmarshal(body, &head)
	switch {
	case response.StatusCode/100 != 2:
		return &kubernetesError{response.StatusCode, head.Message}
	case err != nil || head.Kind != kind:
		return fmt.Errorf("the answer is not a %s of at most 64 MiB: check the cluster's address", kind)
	}
	return json.Unmarshal(body, into)
}
