package fleet

import (
	"context"
	"strings"
	"unicode"
	"unicode/utf8"

	"highwater/controlplane/store"
	"highwater/internal/api"
)

// Limits that no real instance reaches. A report that exceeds them is truncated, not refused, since its node would only resend it.
const (
	maxMounts     = api.MaxMounts
	maxVolumes    = 128
	maxConditions = 16
	maxLocalDisks = 64
	maxSettings   = 32
	maxLayers     = 10
	maxSteps      = 64
	maxCommands   = 64
	maxVolumeGiB  = 65536
	maxIOPS       = 256000
	maxThroughput = 4000
	maxMountSize  = 1024 * api.TiB
	maxRate       = 100 * api.GiB
	maxSeconds    = 366 * 24 * 3600

	maxWord = 128
	maxPath = 512
	maxText = 2000
)

// Report stores a node's report, and returns once it is durable. The store corrects the node's clock.
func (f *Fleet) Report(ctx context.Context, from *store.Node, r api.Report) (api.Ack, error) {
	if len(r.Samples) > api.MaxReportSamples || len(r.Events) > api.MaxReportEvents {
		return api.Ack{}, api.Errorf(ErrTooLarge, "a report holds at most %d samples and %d events: split it",
			api.MaxReportSamples, api.MaxReportEvents)
	}
	clean(&r, from.Instance)
	wantState, err := f.store.Ingest(ctx, from.ID, r)
	return api.Ack{WantState: wantState, IntervalSeconds: f.settings.ReportInterval.Seconds()}, err
}

// clean bounds every list, text and number of a report. Kinds and names that this release does not know pass.
func clean(r *api.Report, instance string) {
	r.Digest = word(r.Digest)
	if r.State != nil {
		cleanState(r.State, instance)
	}
	r.Samples = cleanSamples(r.Samples)
	for i := range r.Events {
		cleanEvent(&r.Events[i])
	}
	r.Commands = first(r.Commands, maxCommands)
	for i := range r.Commands {
		c := &r.Commands[i]
		c.ID, c.Message, c.Steps = word(c.ID), clip(c.Message, maxText), first(c.Steps, maxSteps)
		for j := range c.Steps {
			c.Steps[j] = clip(c.Steps[j], maxText)
		}
	}
}

func cleanSamples(samples []api.Sample) []api.Sample {
	paths, kept := map[string]bool{}, samples[:0]
	for _, s := range samples {
		if s.Path = oneLine(s.Path, maxPath); s.Size <= 0 || s.Size > maxMountSize || s.Used < 0 || s.Used > s.Size {
			continue
		}
		if !paths[s.Path] && len(paths) == maxMounts {
			continue
		}
		paths[s.Path] = true
		s.Rate = inRangeOrZero(s.Rate, -maxRate, maxRate)
		kept = append(kept, s)
	}
	return kept
}

func cleanState(s *api.NodeState, instance string) {
	s.Cluster, s.Version = word(s.Cluster), word(s.Version)
	s.Instance = api.Instance{ID: instance, Type: word(s.Instance.Type), Zone: word(s.Instance.Zone)}
	s.Conditions = cleanConditions(s.Conditions)
	if p := s.Policy; p != nil {
		p.Cluster, p.OverBudget, p.MaxSize = word(p.Cluster), oneLine(p.OverBudget, maxPath), inRangeOrZero(p.MaxSize, 0, maxMountSize)
	}
	paths, volumes, mounts := map[string]bool{}, map[string]bool{}, []api.Mount{}
	for _, m := range first(s.Mounts, maxMounts) {
		if m.Path = oneLine(m.Path, maxPath); paths[m.Path] {
			continue
		}
		paths[m.Path] = true
		m.Filesystem, m.VG, m.LV, m.Activity = word(m.Filesystem), word(m.VG), word(m.LV), clip(m.Activity, maxText)
		m.Device = word(m.Device)
		m.Usage, m.MonthlyCost, m.MaxBytes = nil, 0, inRangeOrZero(m.MaxBytes, 0, maxMountSize)
		m.Conditions, m.Volumes = cleanConditions(m.Conditions), cleanVolumes(m.Volumes, volumes)
		m.Settings = cleanSettings(m.Settings)
		cleanLayout(&m)
		mounts = append(mounts, m)
	}
	s.Mounts = mounts
}

func cleanSettings(list []api.Setting) []api.Setting {
	cleanValue := func(v *api.SettingValue) { v.Value, v.Source = word(v.Value), api.Source(word(string(v.Source))) }
	list = first(list, maxSettings)
	for i := range list {
		s := &list[i]
		s.Key, s.Overrides = word(s.Key), first(s.Overrides, maxLayers)
		cleanValue(&s.SettingValue)
		for j := range s.Overrides {
			cleanValue(&s.Overrides[j])
		}
	}
	return list
}

func cleanLayout(m *api.Mount) {
	m.Stripes = inRangeOrZero(m.Stripes, 2, maxVolumes)
	if s := m.Spare; s != nil {
		m.Spare = &api.Spare{
			Bytes: inRangeOrZero(s.Bytes, 0, maxMountSize), Blocked: oneLine(s.Blocked, maxText), NeedsMove: s.NeedsMove, Automatic: s.Automatic,
		}
	}
	if s := m.InstanceStore; s != nil {
		m.InstanceStore = &api.InstanceStore{
			Use: word(s.Use), Disks: inRangeOrZero(s.Disks, 0, maxLocalDisks), Bytes: inRangeOrZero(s.Bytes, 0, maxMountSize),
		}
	}
}

// cleanVolumes keeps nil apart from empty. Prices are the server's, so the node's are dropped.
func cleanVolumes(list []api.Volume, onNode map[string]bool) []api.Volume {
	kept := list[:0]
	for _, v := range first(list, maxVolumes) {
		if v.ID = word(v.ID); !onNode[v.ID] && len(onNode) == maxVolumes {
			continue
		}
		onNode[v.ID] = true
		v.Device, v.Type, v.MonthlyCost = word(v.Device), word(v.Type), 0
		v.GiB = inRangeOrZero(v.GiB, 0, maxVolumeGiB)
		v.IOPS, v.Throughput = inRangeOrZero(v.IOPS, 0, maxIOPS), inRangeOrZero(v.Throughput, 0, maxThroughput)
		kept = append(kept, v)
	}
	return kept
}

func cleanConditions(list []api.Condition) []api.Condition {
	list = first(list, maxConditions)
	for i := range list {
		c := &list[i]
		c.Name, c.Cause, c.Cure = word(c.Name), clip(c.Cause, maxText), clip(c.Cure, maxText)
		if c.Severity != api.Info && c.Severity != api.Critical {
			c.Severity = api.Warning // one from a later release is worth a look
		}
	}
	return list
}

func cleanEvent(e *api.Event) {
	e.Kind, e.Path, e.Message = api.EventKind(word(string(e.Kind))), oneLine(e.Path, maxPath), clip(e.Message, maxText)
	if e.From < 0 || e.To < 0 || max(e.From, e.To) > maxMountSize {
		e.From, e.To = 0, 0
	}
	e.Seconds, e.Volumes, e.Steps = inRangeOrZero(e.Seconds, 0, maxSeconds), first(e.Volumes, maxVolumes), first(e.Steps, maxSteps)
	for i := range e.Volumes {
		e.Volumes[i] = word(e.Volumes[i])
	}
	for i, s := range e.Steps {
		e.Steps[i] = api.Step{Name: word(s.Name), Seconds: inRangeOrZero(s.Seconds, 0, maxSeconds)}
	}
	if c := e.Cause; c != nil {
		c.Trigger, c.Reason = word(c.Trigger), clip(c.Reason, maxText)
		c.Used, c.Limit = inRangeOrZero(c.Used, 0, maxMountSize), inRangeOrZero(c.Limit, 0, maxMountSize)
		c.Rate, c.LeadSeconds = inRangeOrZero(c.Rate, -maxRate, maxRate), inRangeOrZero(c.LeadSeconds, 0, maxSeconds)
	}
}

// inRangeOrZero gives zero for an impossible number. The nearest possible one would still swamp the fleet's totals.
func inRangeOrZero[T int | float64 | api.Size](n, least, most T) T {
	if n >= least && n <= most {
		return n
	}
	return 0
}

func first[T any](list []T, n int) []T { return list[:min(len(list), n)] }

func word(text string) string { return oneLine(text, maxWord) }

// oneLine makes text one line, which cannot steer a terminal.
func oneLine(text string, most int) string { return strings.ReplaceAll(clip(text, most), "\n", " ") }

func clip(text string, most int) string {
	if len(text) > most && utf8.RuneCountInString(text) > most {
		text = string([]rune(text)[:most-1]) + "…"
	}
	return strings.Map(func(r rune) rune {
		if r != '\n' && unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
