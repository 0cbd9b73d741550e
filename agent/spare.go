package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"highwater/agent/state"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/lvm"
	"highwater/trend"
)

const (
	// lowUse is the trigger of a shrink that nobody asked for.
	lowUse = "low-use"
	// restAfterFailedShrink is long, because each attempt may move a lot of data.
	restAfterFailedShrink = 6 * time.Hour
)

// shrinkable says why the mount cannot give space back, whatever its use.
func (m *mount) shrinkable(g lvm.Group, lv lvm.LV) error {
	if err := m.Shrinker.CheckShrinkable(m.record().Filesystem); err != nil {
		return err
	}
	switch {
	case m.record().Store == api.StoreCache || lv.Cache != "":
		return &lvm.Refusal{Reason: "LVM cannot shrink a cached volume", Cure: "use a mount without a cache"}
	case len(g.LVs) > 1:
		return &lvm.Refusal{Reason: "the volume group " + g.Name + " has other logical volumes", Cure: "shrink it by hand"}
	}
	return nil
}

// spare is the space on our volumes that the present use does not need, at their mean price.
func (m *mount) spare(g lvm.Group, u lvm.Usage, volumes []api.Volume) *api.Spare {
	lv, ok := g.LV(m.record().LV)
	if !ok {
		return nil
	}
	s := &api.Spare{Automatic: m.settings().Shrink}
	if err := m.shrinkable(g, lv); err != nil {
		s.Blocked, s.Automatic = diagnose(err).cause, false
	}
	var ours int64
	var cost float64
	for _, v := range volumes {
		if v.Ours {
			ours, cost = ours+int64(v.GiB), cost+v.MonthlyCost
		}
	}
	size := u.Size
	if len(g.LVs) == 1 {
		size += withoutStore(g, lv).Usable(m.stripesOf(lv))
	}
	if gib := min(ours, (size-m.guard().Least(m.situation(u)))/api.GiB); gib > 0 {
		s.Bytes, s.MonthlyCost = api.Size(gib*api.GiB), cost*float64(gib)/float64(ours)
	}
	return s
}

// pvsOf finds volumes in the group, in their order.
func (a *Agent) pvsOf(g lvm.Group, volumes []ebs.Volume) (pvs []lvm.PV) {
	for _, v := range volumes {
		pvs = append(pvs, g.Where(func(pv lvm.PV) bool { return a.isDisk(v, pv.Disk) })...)
	}
	return pvs
}

// stock describes the mount to the policy. Its holdings are the sets, and last whatever else the LV lies on.
func (m *mount) stock(v view, k market, sets [][]ebs.Volume) (trend.Volumes, error) {
	spec, err := m.spec(k.members)
	slots := min(m.freeSlots(k), m.slotsLeft(k))
	if v.group.NoNewDisks != nil {
		slots = 0
	}
	s := trend.Volumes{Size: v.lv.Size, Used: v.usage.Used, Room: roomOf(v, spec, slots), Monthly: spec.MonthlyCost}
	s.Room.Size, s.Room.Strategy = s.Room.Size+v.slack(), m.settings().Strategy
	var rest trend.VolumeSet
	for _, pv := range v.group.PVs {
		rest.Size += pv.Used
	}
	for _, set := range sets {
		pvs := m.pvsOf(v.group, set)
		h := trend.VolumeSet{Ours: len(pvs) == len(set), Size: roomOn(pvs, v.lv.Stripes)}
		for _, member := range set {
			gib := m.diskGiB(member, v.group)
			h.GiB, h.Monthly, h.Ours = h.GiB+gib, h.Monthly+member.Spec.MonthlyCost(gib), h.Ours && member.MadeBy(k.self.ID)
		}
		for _, pv := range pvs {
			rest.Size -= pv.Used
			h.Ours = h.Ours && pv.Device == pv.Disk.Path && !pv.Barred // an operator has neither partitioned nor barred it
		}
		for _, seg := range v.lv.Segments {
			if slices.ContainsFunc(pvs, func(pv lvm.PV) bool { return slices.Contains(seg.Devices, pv.Device) }) {
				h.Spans = append(h.Spans, trend.Span{Start: seg.Start, Size: seg.Size})
			}
		}
		s.Sets = append(s.Sets, h)
	}
	s.Sets = append(s.Sets, rest)
	return s, err
}

// roomOn is how much of an LV one set can hold. Stripes can use only what each of them has.
func roomOn(set []lvm.PV, stripes int) (room int64) {
	for i, pv := range set {
		if stripes == 1 {
			room += pv.Used + pv.Free
		} else if all := int64(stripes) * (pv.Used + pv.Free); i == 0 || all < room {
			room = all
		}
	}
	return room
}

// planShrink has choose pick what to give back, and makes a job of it. It changes nothing.
func (m *mount) planShrink(v view, k market, choose func(trend.Volumes) (trend.Release, bool)) (*state.Job, string, error) {
	if open, _ := m.pending(v.group); len(open) > 0 {
		return nil, "", stalled(open[0])
	}
	sets := setsOf(k.members, v.lv.Stripes)
	stock, err := m.stock(v, k, sets)
	if err != nil {
		return nil, "", err
	}
	r, ok := choose(stock)
	if !ok {
		return nil, "", nil
	}
	job := &state.Job{Kind: api.EventShrink, Target: r.Size, Smaller: r.NewGiB, Moves: r.Moved, FromSize: v.usage.Size, FromSpan: v.span}
	for _, i := range r.Leaving {
		for _, member := range sets[i] {
			job.Doomed = append(job.Doomed, m.doom(member, "the mount has shrunk, and its data has moved"))
		}
	}
	plan := fmt.Sprintf("shrink %s from %s to %s, ", m.path, api.Size(v.lv.Size), api.Size(r.Size))
	if r.NewGiB > 0 {
		plan += fmt.Sprintf("attach %s of %d GiB, ", count(v.lv.Stripes, "volume"), r.NewGiB)
	}
	plan += fmt.Sprintf("move about %s in about %s, and delete %s, which saves $%.2f a month",
		api.Size(r.Moved), strings.Replace((m.moveTime(r.Moved)+time.Minute).Round(time.Minute).String(), "m0s", "m", 1), idsOf(job.Doomed), r.Saves)
	return job, plan, nil
}

// moveTime goes by one volume's speed, since stripes are moved one after another.
func (m *mount) moveTime(bytes int64) time.Duration {
	return time.Duration(float64(bytes) / m.settings().Volume.Over(ebs.DefaultSpec()).Speed(int(bytes/api.GiB)+1024) * float64(time.Second))
}

// shrinkIfDue decides from what the agent knows already, and so makes no call unless a shrink is due.
func (m *mount) shrinkIfDue(ctx context.Context) {
	if time.Since(m.shrinkFailed) < restAfterFailedShrink {
		return
	}
	m.note("shrink", api.Info, nil)
	r, self, limits := m.record(), m.self.Load(), m.limits.Load()
	if !m.settings().Shrink || r.Forgotten || r.Paused || r.Job != nil || r.Exposed() || self == nil || limits == nil || m.config.Load().ObserveOnly {
		return
	}
	v, err := m.survey(ctx, false)
	if err != nil || m.shrinkable(v.group, v.lv) != nil {
		return // inspect, or status, says why
	}
	k, complete := market{self: *self, limits: *limits, attached: m.lastDescribed()}, false
	if k.members, complete = m.members(v.group, k.attached); !complete {
		return
	}
	s, policy := m.situation(v.usage), m.guard()
	job, plan, err := m.planShrink(v, k, func(stock trend.Volumes) (r trend.Release, due bool) {
		m.gauge.withEbb(func(ebb *trend.ShrinkPolicy, now time.Duration) { r, due = ebb.Due(now, policy, s, stock) })
		return r, due
	})
	if err != nil || job == nil {
		return
	}
	job.Cause = api.Cause{Trigger: lowUse, Reason: fmt.Sprintf("use has stayed low, and is %s", api.Size(v.usage.Used)), Used: api.Size(v.usage.Used)}
	if m.startJob(*job) == nil { // a failure is a condition
		m.Log.Info().Msg("about to " + plan)
	}
}

// requestShrink starts the job that the command then follows.
func (m *mount) requestShrink(ctx context.Context, cmd api.Command) (api.Result, error) {
	if cmd.To <= 0 {
		return api.Result{}, errors.New("give a size above zero with --to")
	}
	if job := m.record().Job; job != nil {
		return api.Result{}, fmt.Errorf("%s is not done with its %s: see agentctl status", m.path, job.Kind)
	}
	v, err := m.survey(ctx, !cmd.DryRun)
	if err != nil {
		return api.Result{}, err
	}
	if err := m.shrinkable(v.group, v.lv); err != nil {
		return api.Result{}, err
	}
	if paid := v.lv.Size + v.free(); int64(cmd.To) > paid-api.GiB+v.slack() {
		return api.Result{Message: fmt.Sprintf("%s has only %s, so no whole GiB is over", m.path, api.Size(paid))}, nil
	}
	least := m.guard().Least(m.situation(v.usage)) + v.slack()
	if int64(cmd.To) < least {
		return api.Result{}, fmt.Errorf("with %s used, %s would grow again at once: use at least --to %dGiB", api.Size(v.usage.Used), m.path, least/api.GiB+1)
	}
	var k market
	limit, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	limit, giveWay := m.untilPressed(limit)
	defer giveWay()
	if err := persist(limit, func() (err error) { k, err = m.readVolumes(limit, v.group); return err }); err != nil {
		return api.Result{}, err
	}
	job, plan, err := m.planShrink(v, k, func(stock trend.Volumes) (trend.Release, bool) { return stock.To(int64(cmd.To)) })
	switch {
	case err != nil:
		return api.Result{}, err
	case job == nil:
		return api.Result{}, fmt.Errorf("no volume can be given back on the way to %s. Only Highwater's own can, and a smaller one in its place needs a free slot and room under max_size", cmd.To)
	case cmd.DryRun:
		return api.Result{Message: "would " + plan}, nil
	}
	job.Cause = api.Cause{Trigger: manual, Reason: "shrink to " + cmd.To.String(), Used: api.Size(v.usage.Used)}
	if err := m.startJob(*job); err != nil {
		return api.Result{}, err
	}
	m.work = retry{}
	return api.Result{Message: "Going to " + plan, Event: &api.Event{ID: m.record().Job.ID}}, nil
}

// shrink follows the job from outside the reconciler, which must stay free for growth and for other commands.
func (a *Agent) shrink(ctx context.Context, cmd api.Command, step func(string)) (api.Result, error) {
	started, err := a.submit(ctx, cmd, step, (*mount).requestShrink)
	if err != nil || started.Event == nil {
		return started, err
	}
	m, err := a.find(cmd.Path)
	if err != nil {
		return api.Result{}, err
	}
	step(started.Message)
	var said string
	follow := func(done func() bool) error {
		for !done() {
			if text := m.progress.current(); text != "" && text != said {
				said = text
				step(text)
			}
			if err := errors.Join(sleep(ctx, sampleEvery/5), a.life.Err()); err != nil {
				return err
			}
		}
		return nil
	}
	if err := follow(func() bool { job := m.record().Job; return job == nil || job.ID != started.Event.ID }); err != nil {
		return api.Result{}, err
	}
	events := a.History(m.path)
	i := slices.IndexFunc(events, func(e api.Event) bool { return e.ID == started.Event.ID })
	if i < 0 {
		return api.Result{}, errJobDropped
	} else if events[i].Kind != api.EventShrink {
		return api.Result{}, errors.New(events[i].Message)
	}
	deadline := time.Now().Add(patience)
	if err := follow(func() bool { return len(m.record().Unwanted()) == 0 || time.Now().After(deadline) }); err != nil {
		return api.Result{}, err
	} else if left := m.record().Unwanted(); len(left) > 0 {
		return api.Result{}, fmt.Errorf("%s has shrunk, but %s is not deleted yet; the agent keeps trying: see agentctl status", m.path, idsOf(left))
	}
	return resultOf(&events[i], nil)
}
