package target

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const kubernetesIndex = "{group}"

// KubernetesSettings name one Deployment for all groups, or the StatefulSets of each, where {group} stands for its index.
type KubernetesSettings struct {
	// Kubeconfig is a file. Without one, the server must run in a pod, and uses that pod's service account.
	Kubeconfig string `yaml:"kubeconfig"`
	Context    string `yaml:"context"`
	Namespace  string `yaml:"namespace"`
	Deployment string `yaml:"deployment"`
	Executors  string `yaml:"executors"`
	// Coordinators is optional. It runs CoordinatorsPerGroup pods, or one if that is not set.
	Coordinators         string `yaml:"coordinators"`
	CoordinatorsPerGroup int    `yaml:"coordinators_per_group"`
	// LongestQuery is the least terminationGracePeriodSeconds with which a preStop hook is trusted to drain,
	// or 24 hours if not set.
	LongestQuery time.Duration `yaml:"longest_query"`
}

// Validate reports the first setting at fault, by its key.
func (s KubernetesSettings) Validate() error {
	label := regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$`)
	pattern := func(name string) bool {
		return strings.Contains(name, kubernetesIndex) && label.MatchString(strings.Replace(name, kubernetesIndex, "0", 1))
	}
	switch {
	case !label.MatchString(s.Namespace):
		return errors.New("namespace takes the workers' namespace, in lower case")
	case s.Deployment != "" && s.Executors+s.Coordinators != "":
		return errors.New("deployment holds every group: remove executors and coordinators, which name StatefulSets")
	case s.Deployment != "" && !regexp.MustCompile(`^[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?$`).MatchString(s.Deployment):
		return errors.New("deployment takes a Deployment's name in lower case, with no {group}, such as trino-worker")
	case s.Deployment == "" && !pattern(s.Executors):
		return errors.New("executors takes a StatefulSet's name in lower case, with {group} for the group's index, " +
			"such as trino-worker-{group}; for one Deployment, set deployment instead")
	case s.Coordinators != "" && (!pattern(s.Coordinators) || s.Coordinators == s.Executors):
		return errors.New(
			"coordinators takes another StatefulSet's name in lower case, with {group} for the group's index, such as coordinator-{group}")
	case s.CoordinatorsPerGroup < 0 || s.CoordinatorsPerGroup > 0 && s.Coordinators == "":
		return errors.New("coordinators_per_group takes a number from 1 up, and needs coordinators")
	case s.Context != "" && s.Kubeconfig == "":
		return errors.New("context needs a kubeconfig")
	case s.LongestQuery < 0:
		return errors.New("longest_query cannot be negative")
	}
	return nil
}

// kubernetesPart is one of the StatefulSets that every group has.
type kubernetesPart struct {
	pattern     string
	replicas    int
	coordinator bool
}

func (p kubernetesPart) name(index int) string {
	return strings.Replace(p.pattern, kubernetesIndex, strconv.Itoa(index), 1)
}

func (p kubernetesPart) index(name string) (int, bool) {
	before, after, _ := strings.Cut(p.pattern, kubernetesIndex)
	index, err := strconv.Atoi(strings.TrimSuffix(strings.TrimPrefix(name, before), after))
	return index, err == nil && index >= 0 && p.name(index) == name
}

type kubernetes struct {
	api          *kubernetesAPI
	parts        []kubernetesPart
	maxGroups    int
	longestQuery time.Duration
}

func newKubernetes(s KubernetesSettings, shape Shape) (Target, error) {
	api, err := newKubernetesAPI(s)
	if err != nil {
		return nil, err
	}
	longestQuery := cmp.Or(s.LongestQuery, 24*time.Hour)
	if s.Deployment != "" {
		return &deployment{api: api, name: s.Deployment, shape: shape, longestQuery: longestQuery}, nil
	}
	parts := []kubernetesPart{{s.Executors, shape.Executors, false}}
	if s.Coordinators != "" {
		parts = append(parts, kubernetesPart{s.Coordinators, cmp.Or(s.CoordinatorsPerGroup, 1), true})
	}
	return &kubernetes{api, parts, shape.MaxGroups, longestQuery}, nil
}

// Start never lowers a count: Kubernetes would end the last pods, busy or not.
func (k *kubernetes) Start(ctx context.Context, index int) error {
	for _, part := range k.parts {
		replicas, err := k.api.replicas(ctx, part.name(index))
		if err == nil && replicas < part.replicas {
			err = k.api.scale(ctx, part.name(index), part.replicas)
		}
		if err != nil {
			return fmt.Errorf("start %s: %w", part.name(index), err)
		}
	}
	return nil
}

// Stop ends the coordinators first, so that none is left to accept a query that it cannot run.
func (k *kubernetes) Stop(ctx context.Context, index int) error {
	for i := len(k.parts) - 1; i >= 0; i-- {
		name := k.parts[i].name(index)
		if err := k.api.scale(ctx, name, 0); err != nil && !refusedWith(err, http.StatusNotFound) {
			return fmt.Errorf("stop %s: %w", name, err)
		}
	}
	return nil
}
