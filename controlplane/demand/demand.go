// Package demand reads how much work a SQL engine has, and drains its workers where the engine allows it.
package demand

import (
	"context"
	"fmt"
	"strings"

	"highwater/internal/warehouse"
)

// Source is one warehouse's engine. Its caller makes one call at a time, and sets the time limit.
type Source interface {
	// Read returns an error for whatever it cannot vouch for, since an empty Demand means idle.
	Read(ctx context.Context, groups []warehouse.Supply) (warehouse.Demand, error)
}

// Drainer is a Source that can take a group out of use without ending a query.
type Drainer interface {
	// Drain is called again and again until it is done, and the group can be stopped.
	Drain(ctx context.Context, group warehouse.Supply) (done bool, err error)
}

// Settings choose one kind of source.
type Settings struct {
	Trino      *TrinoSettings      `yaml:"trino"`
	Impala     *ImpalaSettings     `yaml:"impala"`
	Hive       *HiveSettings       `yaml:"hive"`
	Tajo       *TajoSettings       `yaml:"tajo"`
	Prometheus *PrometheusSettings `yaml:"prometheus"`
}

// kind is one member of the union. Its functions may be called only if it is chosen.
type kind struct {
	name     string
	chosen   bool
	validate func() error
	open     func() (Source, error)
}

func kindOf[S interface{ Validate() error }](name string, s *S, open func(S) (Source, error)) kind {
	return kind{name, s != nil, func() error { return (*s).Validate() }, func() (Source, error) { return open(*s) }}
}

func (s Settings) choice() (kind, error) {
	var names []string
	var chosen []kind
	for _, k := range []kind{
		kindOf("trino", s.Trino, newTrino),
		kindOf("impala", s.Impala, newImpala),
		kindOf("hive", s.Hive, newHive),
		kindOf("tajo", s.Tajo, newTajo),
		kindOf("prometheus", s.Prometheus, newPrometheus),
	} {
		if names = append(names, k.name); k.chosen {
			chosen = append(chosen, k)
		}
	}
	switch len(chosen) {
	case 0:
		return kind{}, fmt.Errorf("set one of %s, with its url", strings.Join(names, ", "))
	case 1:
		return chosen[0], nil
	}
	return kind{}, fmt.Errorf("%s and %s are both set: keep one", chosen[0].name, chosen[1].name)
}

// Kind is the chosen source's key, such as "trino".
func (s Settings) Kind() string {
	k, _ := s.choice() // settings that choose none have no name
	return k.name
}

// Validate reports the first setting at fault. It reads no file.
func (s Settings) Validate() error {
	k, err := s.choice()
	if err != nil {
		return err
	}
	if err := k.validate(); err != nil {
		return fmt.Errorf("%s: %w", k.name, err)
	}
	return nil
}

// New makes the chosen source. It reads the files that the settings name, and does not use the network.
func New(s Settings) (Source, error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	k, _ := s.choice() // Validate has passed it
	source, err := k.open()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", k.name, err)
	}
	return source, nil
}
