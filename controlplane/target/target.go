// Package target starts and stops a warehouse's compute groups.
package target

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"highwater/internal/warehouse"
)

// ErrOtherAutoscaler is the kind of error from a target that something else scales.
var ErrOtherAutoscaler = errors.New("another autoscaler has it")

// Target is where one warehouse's groups run. Start and Stop set absolute sizes, so they are safe to repeat.
type Target interface {
	// Groups lists, in order, every index below MaxGroups and any above it that still runs.
	Groups(ctx context.Context) ([]warehouse.Supply, error)
	Start(ctx context.Context, index int) error
	Stop(ctx context.Context, index int) error
}

// Shape is what a target needs to know of its warehouse.
type Shape struct {
	Warehouse string
	// Executors is for one group.
	Executors, MaxGroups int
}

// Settings choose one kind of target.
type Settings struct {
	Kubernetes  *KubernetesSettings  `yaml:"kubernetes"`
	AutoScaling *AutoScalingSettings `yaml:"autoscaling"`
}

// Kind is the chosen target's key.
func (s Settings) Kind() string {
	if s.Kubernetes != nil {
		return "kubernetes"
	}
	return "autoscaling"
}

// Key is the same for a warehouse that was copied with its target unchanged.
func (s Settings) Key(warehouse string) string {
	switch k, a := s.Kubernetes, s.AutoScaling; {
	case k != nil:
		return fmt.Sprintf("%q", []string{k.Kubeconfig, k.Context, k.Namespace, k.Executors + k.Deployment})
	case a != nil && a.Name != "":
		return a.Region + " " + strings.ReplaceAll(a.Name, "{warehouse}", warehouse)
	}
	return warehouse
}

// Validate reports the first setting at fault. It reads no file.
func (s Settings) Validate() error {
	switch {
	case (s.Kubernetes == nil) == (s.AutoScaling == nil):
		return errors.New("set either kubernetes or autoscaling")
	case s.Kubernetes != nil:
		return s.named(s.Kubernetes.Validate())
	}
	return s.named(s.AutoScaling.Validate())
}

// New makes the chosen target.
func New(ctx context.Context, s Settings, shape Shape) (t Target, err error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	if s.Kubernetes != nil {
		t, err = newKubernetes(*s.Kubernetes, shape)
	} else {
		t, err = newAutoScaling(ctx, *s.AutoScaling, shape)
	}
	if err != nil {
		return nil, s.named(err)
	}
	return t, nil
}

func (s Settings) named(err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", s.Kind(), err)
	}
	return nil
}
