package replay

import (
	"fmt"
	"math"

	"highwater/internal/api"
	"highwater/trend"
)

// Report is Highwater's result on a trace, beside the other ways to size a disk.
type Report struct {
	Seconds    float64 `json:"duration_s"`
	Points     int     `json:"points"`
	PeakBytes  int64   `json:"peak_used_bytes"`
	InitialGiB int64   `json:"initial_gib"`
	Latency    float64 `json:"latency_s"`
	Result
	FloorGiBHours float64  `json:"floor_gib_hours"`
	Changes       []Change `json:"changes"`
	Holds         []Hold   `json:"holds"`
	// CalledOff is nil unless the mount shrinks by itself.
	CalledOff  []CalledOff `json:"called_off,omitzero"`
	Comparison Comparison  `json:"comparison"`
	// Read says how the trace's file was read, and Notes what was assumed or adjusted.
	Read  string   `json:"read"`
	Notes []string `json:"notes"`
}

// Shrink is the volumes that left together, or were about to.
type Shrink struct {
	// From and To are the seconds between which their GiB were billed but unusable.
	From, To     float64
	GiB, Volumes int
	CalledOff    bool
}

// Shrinks lists the shrinks that ended well, and then those that were called off.
func (r Report) Shrinks() (list []Shrink) {
	add := func(from, to float64, gib int, calledOff bool) {
		if len(list) == 0 || list[len(list)-1].From != from {
			list = append(list, Shrink{From: from, To: to, CalledOff: calledOff})
		}
		list[len(list)-1].GiB += gib
		list[len(list)-1].Volumes++
	}
	for _, c := range r.Changes {
		if c.Kind == KindRelease {
			add(c.Ordered, c.Ready, -c.GiB, false)
		}
	}
	for _, c := range r.CalledOff {
		add(c.Ordered, c.Usable, c.GiB, true)
	}
	return list
}

// Comparison holds the other ways to size a disk. The peers' results come from models of their rules.
type Comparison struct {
	// Today is nil unless the disk's size is known.
	Today     *Result `json:"today,omitempty"`
	Fixed     Result  `json:"fixed_disk"`
	Autoscale Result  `json:"amazon_ebs_autoscale_model"`
	Qubole    Result  `json:"qubole_model"`
	Floor     Result  `json:"floor"`
}

// Run plays a trace against every policy. The first volume is rounded up to a whole GiB, as EBS
// sells it, and made larger if the trace's first reading would not fit on it.
func Run(t Trace, o Options) Report {
	notes := []string{}
	o.Initial = int64(api.Size(o.Initial).WholeGiB()) * api.GiB
	if first := t[0].Used; first >= o.Initial {
		const startingShare = 0.8
		larger := int64(math.Ceil(float64(first)/startingShare/api.GiB)) * api.GiB
		notes = append(notes,
			fmt.Sprintf("The trace starts with %s used, which would fill a first volume of %s. "+
				"Every policy starts with %d GiB instead, 80%% used; --initial sets another size.",
				api.Size(first), api.Size(o.Initial), larger/api.GiB))
		o.Initial = larger
	} else if float64(first) > ceiling*float64(o.Initial) {
		notes = append(notes,
			"The trace starts over 90% of the first volume, so some seconds over 90% cannot be avoided; --initial sets another size.")
	}
	peak := t.Peak()
	if float64(peak) > ceiling*float64(o.Settings.MaxSize) {
		notes = append(notes,
			fmt.Sprintf("The trace peaks at %s, and Highwater grows a mount no further than %s; raise max_size in a file given with --config.",
				api.Size(peak), api.Size(o.Settings.MaxSize)))
	}

	floor, fixed := Floor(t, o.Initial), o
	fixed.Initial = Fixed(t, o.Initial)
	play := Highwater(t, o)
	if o.Settings.Shrink && play.CalledOff == nil {
		play.CalledOff = []CalledOff{}
	}
	result := play.Score(t, o)
	if o.Settings.Strategy == trend.Modify && result.SecondsFull > 0 && float64(peak) <= ceiling*float64(o.Settings.MaxSize) {
		notes = append(notes, "This disk fills too fast for growth in place alone, which must wait for EC2 between changes. "+
			"It needs LVM and --strategy auto, or a larger --initial.")
	}
	others := Comparison{
		Fixed:     Score(t, fixed, nil),
		Autoscale: Score(t, o, Autoscale(t, o)),
		Qubole:    Score(t, o, Qubole(t, o)),
		Floor: Result{
			GiBHours: floor, Dollars: price(o, floor, t.Seconds()), CostOverFloor: 1, Volumes: 1,
			FinalGiB: max(float64(o.Initial), float64(peak)/ceiling) / api.GiB,
		},
	}
	others.Fixed.CostOverFloor = others.Fixed.GiBHours / floor
	if today := o; o.Today > 0 {
		today.Initial = int64(api.Size(o.Today).WholeGiB()) * api.GiB
		others.Today = new(Score(t, today, nil))
		others.Today.CostOverFloor = others.Today.GiBHours / floor
	}
	return Report{
		Seconds: t.Seconds(), Points: len(t), PeakBytes: peak, InitialGiB: o.Initial / api.GiB, Latency: o.Latency.Seconds(),
		Result: result, FloorGiBHours: floor, Changes: play.Changes, Holds: play.Holds, CalledOff: play.CalledOff,
		Comparison: others, Notes: notes,
	}
}
