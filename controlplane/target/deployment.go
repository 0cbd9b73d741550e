package target

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"highwater/internal/api"
	"highwater/internal/warehouse"
)

// deployment runs every group in one Kubernetes Deployment. Its annotations and its pods' say which pod is in which group.
type deployment struct {
	api          *kubernetesAPI
	name         string
	shape        Shape
	longestQuery time.Duration
	// reported is each pod's group as Groups last gave it, which is what a drain went by.
	reported map[string]int
}

type kubernetesDeployment struct {
	Metadata kubernetesMeta
	Spec     struct {
		Replicas int
		Selector struct{ MatchLabels map[string]string }
		Template kubernetesPod
	}
	Status struct {
		Replicas, UpdatedReplicas int
		ObservedGeneration        int64
		Conditions                []struct{ Type, Status, Message string }
	}
}

// read fails if another autoscaler has the Deployment, so that nothing is started, drained or stopped.
func (d *deployment) read(ctx context.Context) (*grouping, error) {
	if err := d.checkOwner(ctx); err != nil {
		return nil, err
	}
	var found kubernetesDeployment
	if err := d.api.call(ctx, http.MethodGet, d.api.deployments+"/"+d.name, "", "Deployment", &found); err != nil {
		return nil, fmt.Errorf("get Deployment %s: %w", d.name, err)
	}
	pods, err := d.api.listPods(ctx, found.Spec.Selector.MatchLabels, "Deployment", d.name)
	if err != nil {
		return nil, fmt.Errorf("list the pods of %s: %w", d.name, err)
	}
	return newGrouping(found, pods, d.shape.Executors, d.reported), nil
}

// checkOwner asks KEDA first, since the HorizontalPodAutoscaler that it makes would come back if deleted.
func (d *deployment) checkOwner(ctx context.Context) error {
	for _, other := range []struct{ kind, address, value string }{
		{"ScaledObject", d.api.scaledObjects, "server.keda.enabled"},
		{"HorizontalPodAutoscaler", d.api.autoscalers, "server.autoscaling.enabled"},
	} {
		var list struct {
			Items []struct {
				Metadata kubernetesMeta
				Spec     struct{ ScaleTargetRef struct{ Kind, Name string } }
			}
		}
		err := d.api.call(ctx, http.MethodGet, other.address, "", other.kind+"List", &list)
		if err != nil && !refusedWith(err, http.StatusNotFound) { // a cluster without KEDA has no such resource
			return fmt.Errorf("list %ss: %w", other.kind, err)
		}
		for _, item := range list.Items {
			if ref := item.Spec.ScaleTargetRef; ref.Name == d.name && cmp.Or(ref.Kind, "Deployment") == "Deployment" {
				return api.Errorf(ErrOtherAutoscaler, "%s %s already scales Deployment %s, so Highwater leaves it alone: "+
					"to hand it over, delete that, or set %s to false in Trino's chart", other.kind, item.Metadata.Name, d.name, other.value)
			}
		}
	}
	return nil
}

// Groups writes nothing to a Deployment that was never scaled from here, as when a warehouse is only observed.
func (d *deployment) Groups(ctx context.Context) ([]warehouse.Supply, error) {
	now, err := d.read(ctx)
	if err != nil {
		return nil, err
	}
	if _, managed := now.Metadata.Annotations[groupsAnnotation]; managed {
		if err := d.recordPods(ctx, now); err != nil {
			return nil, err
		}
	}
	d.reported = map[string]int{}
	for _, pod := range now.pods {
		if !pod.surplus {
			d.reported[pod.Metadata.Name] = pod.group
		}
	}
	var groups []warehouse.Supply
	for _, index := range now.indexes(d.shape.MaxGroups) {
		groups = append(groups, d.supply(now, index))
	}
	return groups, nil
}

func (d *deployment) supply(now *grouping, index int) warehouse.Supply {
	size := now.sizes[index]
	g := warehouse.Supply{Index: index, Wanted: size > 0, Whole: size >= d.shape.Executors}
	graceful, caveat := now.Spec.Template.graceful(d.longestQuery)
	ready := 0
	for _, pod := range now.pods {
		if pod.group != index {
			continue
		}
		if g.Members = append(g.Members, pod.member(false)); pod.ready() {
			ready++
		}
		ok, why := pod.graceful(d.longestQuery)
		graceful, caveat, g.Trouble = graceful && ok, cmp.Or(caveat, why), cmp.Or(g.Trouble, pod.trouble())
	}
	if own, _ := now.split(index); len(own) < size {
		g.Trouble = cmp.Or(g.Trouble, fmt.Sprintf("it has %d of its %d pods: %s", len(own), size, now.whyShort()))
	}
	if !graceful {
		caveat = cmp.Or(caveat,
			"its pods do not finish their queries when deleted: for Trino's chart, use packaging/kubernetes/trino-values.yaml")
	}
	g.Ready, g.Graceful, g.Trouble = g.Whole && ready >= d.shape.Executors, graceful, cmp.Or(g.Trouble, caveat)
	return g
}

func (k kubernetesDeployment) whyShort() string {
	for _, c := range k.Status.Conditions {
		if c.Type == "ReplicaFailure" && c.Status == "True" {
			return fmt.Sprintf("%.300s", c.Message)
		}
	}
	return "if that lasts, see the events of Deployment " + k.Metadata.Name
}

// Start never lowers the count.
func (d *deployment) Start(ctx context.Context, index int) error {
	err := d.resize(ctx, index, func(now *grouping) (int, error) { return max(now.sizes[index], d.shape.Executors), nil })
	if err != nil {
		return fmt.Errorf("scale %s up: %w", d.name, err)
	}
	return nil
}

// resize gives a group the size that choose picks from a fresh reading. The count and the list of groups change in one
// write, which fails if the Deployment has changed since, so a repeat, or a second server, cannot count a group twice.
func (d *deployment) resize(ctx context.Context, index int, choose func(*grouping) (int, error)) error {
	for tries := 1; ; tries++ {
		now, err := d.read(ctx)
		if err != nil {
			return err
		}
		size, err := choose(now)
		if err != nil || size == now.sizes[index] {
			return err
		}
		if err := d.recordPods(ctx, now); err != nil {
			return err
		}
		replicas := now.Spec.Replicas + size - now.sizes[index]
		now.sizes[index] = size
		err = d.api.patch(ctx, d.api.deployments+"/"+d.name, "Deployment", object{
			"metadata": object{"resourceVersion": now.Metadata.ResourceVersion, "annotations": object{groupsAnnotation: now.sizes.String()}},
			"spec":     object{"replicas": replicas},
		})
		// Each change of its status is a conflict too.
		if !refusedWith(err, http.StatusConflict) || tries == 10 {
			return err
		}
	}
}

func (d *deployment) recordPods(ctx context.Context, now *grouping) error {
	for _, pod := range now.pods {
		if index := strconv.Itoa(pod.group); !pod.surplus && pod.Metadata.Annotations[groupAnnotation] != index {
			if err := d.api.annotate(ctx, pod.kubernetesPod, groupAnnotation, index); err != nil {
				return err
			}
		}
	}
	return nil
}
