package target

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"highwater/internal/wait"
)

const (
	// A ReplicaSet deletes the pods with no node first, then pending ones, then unready ones, and only then goes by
	// this cost (ActivePodsWithRanks in Kubernetes' controller_utils.go). It reads them from a cache that may lag.
	costAnnotation = "controller.kubernetes.io/pod-deletion-cost"
	lowestCost     = "-2147483648"
	// controllerWait is how long the controllers get for one step, which takes them some milliseconds.
	controllerWait = 3 * time.Second
)

// Stop lowers the count by the group's size, once it is sure that whichever pods the controller then picks, no query fails.
// Until the count is lowered the group is still wanted, so a Stop that was cut short is repeated.
func (d *deployment) Stop(ctx context.Context, index int) error {
	if err := d.stop(ctx, index); err != nil {
		return fmt.Errorf("scale %s down: %w", d.name, err)
	}
	return nil
}

func (d *deployment) stop(ctx context.Context, index int) error {
	before, _, err := d.await(ctx, func(now *grouping) bool {
		return now.sizes[index] == 0 || now.Status.ObservedGeneration >= now.Metadata.Generation
	})
	if err != nil || before.sizes[index] == 0 {
		return err
	}
	if err := d.obstacle(before, index); err != nil {
		return err
	}
	leaving, staying := before.split(index)
	if len(leaving) > 0 && len(staying) > 0 {
		if err := d.steer(ctx, before, leaving, staying); err != nil {
			return err
		}
	}
	if err := d.resize(ctx, index, func(now *grouping) (int, error) { return 0, d.obstacle(now, index) }); err != nil {
		return err
	}
	return d.deleteSpared(ctx, leaving, staying)
}

// atRisk is true of a pod whose deletion could fail a query.
func (d *deployment) atRisk(pod groupedPod) bool {
	graceful, _ := pod.graceful(d.longestQuery)
	return pod.running() && (!graceful || pod.chartHook() && !pod.ready())
}

// obstacle says why a lower count is not safe now.
func (d *deployment) obstacle(now *grouping, index int) error {
	leaving, staying := now.split(index)
	for _, pod := range leaving {
		group, reported := d.reported[pod.Metadata.Name]
		switch {
		case pod.running() && pod.chartHook() && !pod.ready():
			return fmt.Errorf("pod %s is not ready, so it would miss its preStop hook's one request and go on taking queries: "+
				"the stop waits for it; the hook in packaging/kubernetes/trino-values.yaml has no such gap", pod.Metadata.Name)
		case pod.ready() && d.atRisk(pod) && !pod.surplus && (!reported || group != index):
			return fmt.Errorf("pod %s has only just joined the group: the stop waits until it is drained too", pod.Metadata.Name)
		}
	}
	all := slices.Concat(leaving, staying)
	switch {
	case now.sizes[index] == now.Spec.Replicas && len(staying) == 0: // there is nothing to choose
		return nil
	case now.Status.UpdatedReplicas != now.Status.Replicas ||
		slices.ContainsFunc(all, func(p groupedPod) bool { return p.revision() != all[0].revision() }):
		return errors.New("a rollout is under way, in which pods cannot be chosen: the stop waits until it is finished or undone")
	case now.Status.ObservedGeneration < now.Metadata.Generation || len(all) > now.Spec.Replicas:
		return errors.New("its controller has not carried out the last change: if that lasts, check kube-controller-manager")
	}
	for _, pod := range staying {
		if !pod.ready() && d.atRisk(pod) {
			return fmt.Errorf("pod %s of group %d is not ready, so Kubernetes would end it first, and it may have queries: "+
				"the stop waits until it is ready or deleted", pod.Metadata.Name, pod.group)
		}
	}
	return nil
}

// steer makes the leaving pods the cheapest to delete, and lets the controller learn of it.
func (d *deployment) steer(ctx context.Context, before *grouping, leaving, staying []groupedPod) error {
	if err := d.recordPods(ctx, before); err != nil {
		return err
	}
	for i, pod := range slices.Concat(leaving, staying) {
		var err error
		switch marked := pod.Metadata.Annotations[costAnnotation] == lowestCost; {
		case i < len(leaving) && !marked:
			err = d.api.annotate(ctx, pod.kubernetesPod, costAnnotation, lowestCost)
		case i >= len(leaving) && marked: // by a stop that was given up
			err = d.api.annotate(ctx, pod.kubernetesPod, costAnnotation, nil)
		}
		if err != nil {
			return err
		}
	}
	if !slices.ContainsFunc(staying, d.atRisk) { // a wrong choice would fail no query
		return wait.Sleep(ctx, time.Second/2)
	}
	// The cache gets changes in order. So once the controller replaces a pod that was deleted after the costs were set,
	// it has seen them. The replacement, not yet ready, is then the first to go.
	if err := d.api.deletePod(ctx, leaving[0].kubernetesPod); err != nil {
		return err
	}
	_, replaced, err := d.await(ctx, func(now *grouping) bool { return len(now.stillActive(before.pods)) < now.active() })
	if err == nil && !replaced {
		err = fmt.Errorf("pod %s was not replaced, so the controller may not know which pods are to go: "+
			"if that lasts, check kube-controller-manager and the namespace's quota", leaving[0].Metadata.Name)
	}
	return err
}

// deleteSpared ends the leaving pods that the controller passed over for pending or unready ones: they may be drained,
// and of no more use. If it took a ready pod instead, they stay in its place, since queries may have no other worker.
func (d *deployment) deleteSpared(ctx context.Context, leaving, staying []groupedPod) error {
	now, _, err := d.await(ctx, func(now *grouping) bool { return now.active() <= now.Spec.Replicas })
	if err != nil {
		return err
	}
	ready := slices.DeleteFunc(staying, func(p groupedPod) bool { return !p.ready() })
	if len(now.stillActive(ready)) < len(ready) {
		return nil
	}
	for _, pod := range now.stillActive(leaving) {
		if err := d.api.deletePod(ctx, pod.kubernetesPod); err != nil {
			return err
		}
	}
	return nil
}

// await reads the Deployment until something holds, or the controllers have had their time.
func (d *deployment) await(ctx context.Context, holds func(*grouping) bool) (now *grouping, held bool, err error) {
	for end := time.Now().Add(controllerWait); err == nil; err = wait.Sleep(ctx, controllerWait/30) {
		if now, err = d.read(ctx); err != nil {
			break
		}
		if held = holds(now); held || time.Now().After(end) {
			break
		}
	}
	return now, held, err
}
