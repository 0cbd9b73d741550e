package agent

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"highwater/agent/state"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/trend"
)

// freeSlots counts the purchases of every mount as attached.
func (a *Agent) freeSlots(k market) int {
	free := k.limits.Slots - len(k.attached)
	for _, r := range a.record.Get().Mounts {
		for _, p := range r.Wanted() {
			if !slices.ContainsFunc(k.attached, func(v ebs.Volume) bool { return v.ID == p.ID }) {
				free--
			}
		}
	}
	return max(0, free)
}

// slotsLeft is how many more volumes max_volumes allows the mount.
func (m *mount) slotsLeft(k market) int {
	if most := m.settings().MaxVolumes; most > 0 {
		return max(0, most-len(k.members))
	}
	return math.MaxInt
}

func roomOf(v view, spec ebs.Spec, slots int) trend.Room {
	room := trend.Room{Size: v.lv.Size + v.free(), Max: v.limit.Size - v.stranded(), Slots: slots, Stripes: v.lv.Stripes}
	room.MinGiB, room.MaxGiB = spec.Sizes()
	return room
}

// checkMaximum fails for a mount that can neither take spare space nor buy any. It makes no call.
func (m *mount) checkMaximum(v view, job state.Job) error {
	if v.reach(job.Target)-v.span > tail {
		return nil
	}
	members, _ := m.members(v.group, m.lastDescribed())
	spec, err := m.spec(members)
	if err != nil {
		spec = ebs.DefaultSpec()
	}
	room := roomOf(v, spec, v.lv.Stripes)
	if m.settings().Strategy != trend.Attach && slices.ContainsFunc(members, func(member ebs.Volume) bool { return m.mayEnlarge(member, v.group) }) {
		room.MinGiB = 1
	}
	_, err = room.Exactly(1)
	return m.explain(v, err)
}

func (m *mount) explain(v view, err error) error {
	if !errors.Is(err, trend.ErrAtMaximum) {
		return err
	}
	return &problem{
		name: "at-maximum", cause: fmt.Sprintf("%s is filling, and no volume fits under its maximum of %s", m.path, describeLimit(v.limit)),
		cure: "delete files, or " + v.limit.Cure,
	}
}

// plan sizes the job's purchase. A trigger's steps leave the maximum within reach of this mount's share of the slots.
func (m *mount) plan(k market, v view, job state.Job) (trend.Purchase, ebs.Spec, error) {
	spec, err := m.spec(k.members)
	if err != nil {
		return trend.Purchase{}, spec, err
	}
	room := roomOf(v, spec, m.freeSlots(k))
	if v.group.NoNewDisks != nil && len(k.ready) == 0 {
		return trend.Purchase{}, spec, v.group.NoNewDisks
	} else if v.group.NoNewDisks != nil {
		room.Slots = 0
	}
	if job.Kind == api.EventShrink { // which was planned whole, within the maximum
		if room.Slots < v.lv.Stripes {
			err = trend.ErrNoSlots
		}
		return trend.Purchase{Count: v.lv.Stripes, GiB: job.Smaller}, spec, err
	}
	room.Shrinks = m.settings().Shrink && m.shrinkable(v.group, v.lv) == nil
	need := job.Target - room.Size - v.slack()
	if v.group.Extent >= api.GiB { // a volume gives only whole extents, and its label takes one
		need = max(need, 2*v.group.Extent*int64(v.lv.Stripes))
	}
	// A stalled change is no help now, but it may still arrive, and must not take the mount past its maximum then.
	open, pending := m.pending(v.group)
	room.Size += pending
	room.Strategy, room.WorthGiB, room.Rate = k.strategy, spec.WorthGiB(int(room.Size/api.GiB)/v.lv.Stripes), m.gauge.get().rate
	for _, ready := range k.ready {
		_, largest := ready[0].Spec.Sizes()
		room.Ready = append(room.Ready, trend.Volume{GiB: ready[0].GiB, MaxGiB: largest})
	}
	buy := trend.Room.Exactly
	if automatic(&job) {
		room.Slots = min(room.Slots, max(room.Slots/max(1, len(m.watched())), v.lv.Stripes))
		buy = trend.Room.Plan
	}
	capped := m.slotsLeft(k) < room.Slots
	room.Slots = min(room.Slots, m.slotsLeft(k))
	p, err := buy(room, need)
	if capped && errors.Is(err, trend.ErrNoSlots) {
		err = &problem{name: "no-slots", cause: fmt.Sprintf("%s may have no more than %s", m.path, count(m.settings().MaxVolumes, "volume")), cure: "raise max_volumes and reload"}
	}
	if err != nil && len(open) > 0 {
		err = stalled(open[0])
	}
	return p, spec, m.explain(v, err)
}

// describeGrowth says what the job would do, and changes nothing.
func (m *mount) describeGrowth(ctx context.Context, v view, job state.Job) (string, error) {
	spare := v.reach(job.Target) - v.span
	local := fmt.Sprintf("use %s of free space in the volume group", api.Size(spare))
	if spare > tail && (automatic(&job) || v.reach(job.Target) >= job.Target-v.slack()) {
		return local + ", and buy nothing", nil
	}
	if err := m.checkMaximum(v, job); err != nil {
		return "", err
	}
	k, err := m.readMarket(ctx, v, job)
	if err != nil {
		return "", err
	}
	p, spec, err := m.plan(k, v, job)
	text := fmt.Sprintf("buy %s for $%.2f a month", describePurchase(p, spec), float64(p.Count)*spec.MonthlyCost(p.GiB))
	if p.InPlace {
		set := k.ready[p.Volume]
		each := set[0].Spec.MonthlyCost(p.GiB) - set[0].Spec.MonthlyCost(0)
		text = fmt.Sprintf("enlarge %s by %d GiB for $%.2f a month", strings.Join(volumeIDs(set), ", "), p.GiB, float64(len(set))*each)
	}
	if spare > tail {
		text = local + ", and " + text
	}
	return text, err
}

func describePurchase(p trend.Purchase, spec ebs.Spec) string {
	return fmt.Sprintf("%s of %d GiB", count(p.Count, spec.Type+" volume"), p.GiB)
}
