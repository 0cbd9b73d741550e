package scaler

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"time"

	"highwater/controlplane/demand"
	"highwater/controlplane/target"
	"highwater/internal/warehouse"
)

// impalaSlots is the large queries that an Impala group runs at once, whatever its size.
const impalaSlots = 3

// Settings is one warehouse. Start from Defaults. Fields without a comment are those of warehouse.Rules.
type Settings struct {
	Name string `yaml:"name"`
	// Simulated is only a label.
	Simulated bool `yaml:"simulated"`
	// Size is a name such as Small, or the number of executors in a group.
	Size string `yaml:"size"`
	// Slots, if nil, follows from the size and the engine.
	Slots *int `yaml:"slots"`
	// Each bound is given in groups or in executors, or is left to its default.
	MinGroups    *int `yaml:"min_groups"`
	MaxGroups    *int `yaml:"max_groups"`
	MinExecutors *int `yaml:"min_executors"`
	MaxExecutors *int `yaml:"max_executors"`

	Policy        string        `yaml:"policy"`
	Headroom      int           `yaml:"headroom"`
	Wait          time.Duration `yaml:"wait"`
	TargetWait    time.Duration `yaml:"target_wait"`
	QueryTime     time.Duration `yaml:"query_time"`
	Suspend       time.Duration `yaml:"suspend"`
	Interval      time.Duration `yaml:"interval"`
	StartTime     time.Duration `yaml:"start_time"`
	StartTimeout  time.Duration `yaml:"start_timeout"`
	DrainDeadline time.Duration `yaml:"drain_deadline"`
	StopKept      bool          `yaml:"stop_kept"`
	ObserveOnly   bool          `yaml:"observe_only"`

	// Timeout is how long the source and the target have to answer.
	Timeout time.Duration `yaml:"timeout"`
	// ExecutorHourlyCost is in dollars, and only for show.
	ExecutorHourlyCost float64 `yaml:"executor_hourly_cost"`

	DrainHook *Hook           `yaml:"drain_hook"`
	Source    demand.Settings `yaml:"source"`
	Target    target.Settings `yaml:"target"`
}

// Defaults lacks a name, a source and a target.
func Defaults() Settings {
	r := warehouse.DefaultRules()
	return Settings{
		Size: warehouse.Sizes()[0].Name, Policy: string(r.Policy), Headroom: r.Headroom,
		Wait: r.Wait, TargetWait: r.TargetWait, QueryTime: r.QueryTime,
		Suspend: r.Suspend, Interval: r.Interval, StartTime: r.StartTime, StartTimeout: r.StartTimeout, Timeout: 10 * time.Second,
	}
}

// SetDefaults comes before the file's values.
func (s *Settings) SetDefaults() { *s = Defaults() }

// Validate reports the first setting at fault, by its key.
func (s Settings) Validate() error {
	switch {
	case s.Name == "":
		return errors.New("name is missing: give the warehouse one, like \"name: reports\"")
	case !regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`).MatchString(s.Name):
		return fmt.Errorf("name: %.70q will not do: use up to 63 letters, digits, dots, dashes and underscores, and begin with a letter or digit",
			s.Name)
	case s.Interval < 100*time.Millisecond || s.Interval > 10*time.Minute:
		return errors.New("interval is out of range: use 100ms to 10m")
	case s.Timeout < 100*time.Millisecond || s.Timeout > time.Minute:
		return errors.New("timeout is out of range: use 100ms to 1m")
	}
	if _, err := s.plan(); err != nil {
		return err
	}
	if s.DrainHook != nil {
		if err := s.DrainHook.Validate(); err != nil {
			return fmt.Errorf("drain_hook: %w", err)
		}
	}
	if err := s.Source.Validate(); err != nil {
		return fmt.Errorf("source: %w", err)
	}
	if err := s.Target.Validate(); err != nil {
		return fmt.Errorf("target: %w", err)
	}
	return nil
}

// plan is settings with what follows from them.
type plan struct {
	Settings
	rules     warehouse.Rules
	executors int
}

func (s Settings) plan() (p plan, err error) {
	p.Settings, p.rules = s, warehouse.Rules{
		Headroom: s.Headroom, Wait: s.Wait, TargetWait: s.TargetWait, QueryTime: s.QueryTime, Suspend: s.Suspend, Interval: s.Interval,
		StartTime: s.StartTime, StartTimeout: s.StartTimeout, DrainDeadline: s.DrainDeadline, StopKept: s.StopKept, ObserveOnly: s.ObserveOnly,
	}
	if p.executors, err = warehouse.ParseSize(s.Size); err != nil {
		return p, fmt.Errorf("size: %w", err)
	}
	if p.rules.Policy, err = warehouse.ParsePolicy(s.Policy); err != nil {
		return p, fmt.Errorf("policy: %w", err)
	}
	switch {
	case s.Slots != nil:
		p.rules.Slots = *s.Slots
	case s.Source.Impala != nil:
		p.rules.Slots = impalaSlots
	default:
		p.rules.Slots = p.executors
	}
	var badMin, badMax error
	p.rules.Min, badMin = p.bound("min", s.MinGroups, s.MinExecutors, warehouse.DefaultRules().Min)
	p.rules.Max, badMax = p.bound("max", s.MaxGroups, s.MaxExecutors, warehouse.DefaultRules().Max)
	switch {
	case badMin != nil || badMax != nil:
		return p, cmp.Or(badMin, badMax)
	case s.MaxExecutors != nil && p.rules.Max == 0:
		return p, fmt.Errorf("max_executors leaves no room for a group: use at least %d", p.executors)
	case s.MinExecutors != nil && p.rules.Min > p.rules.Max:
		return p, fmt.Errorf("min_executors is above the maximum of %d executors: lower it, or raise max_executors", p.rules.Max*p.executors)
	}
	return p, p.rules.Validate()
}

func (p plan) bound(end string, groups, executors *int, otherwise int) (int, error) {
	switch {
	case executors == nil:
		return *cmp.Or(groups, &otherwise), nil
	case groups != nil:
		return 0, fmt.Errorf("%[1]s_executors and %[1]s_groups say the same thing: remove one", end)
	case *executors > warehouse.MaxGroups*p.executors:
		return 0, fmt.Errorf("%s_executors makes more than %d groups: use at most %d, or a larger size",
			end, warehouse.MaxGroups, warehouse.MaxGroups*p.executors)
	case *executors%p.executors != 0:
		return 0, fmt.Errorf("%s_executors: %d is not a whole number of groups of %d: use a multiple, such as %d",
			end, *executors, p.executors, (*executors/p.executors+1)*p.executors)
	}
	return *executors / p.executors, nil
}

func (p plan) groupHourlyCost() float64 { return p.ExecutorHourlyCost * float64(p.executors) }

// staleAfter is the age at which a look at the warehouse says nothing of the present. A round can wait four times.
func (p plan) staleAfter() time.Duration { return max(30*time.Second, 2*p.Interval+4*p.Timeout) }

// Warehouses is every warehouse's settings.
type Warehouses []Settings

// Validate reports the first setting at fault, by its key.
func (all Warehouses) Validate() error {
	named, owners := map[string]bool{}, map[string]string{}
	for _, s := range all {
		if err := s.Validate(); err != nil {
			return err
		}
		if named[s.Name] {
			return fmt.Errorf("name: two warehouses are called %s: rename one", s.Name)
		}
		groups := s.Target.Key(s.Name)
		if owner := owners[groups]; owner != "" {
			return fmt.Errorf("target: %s and %s would start and stop the same groups: give each its own", owner, s.Name)
		}
		named[s.Name], owners[groups] = true, s.Name
	}
	return nil
}
