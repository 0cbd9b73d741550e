package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"highwater/controlplane/store"
	"highwater/ebs"
	"highwater/internal/api"
)

// fixedDiskUse is how full a fixed disk is allowed to get, as in a replay.
const fixedDiskUse = 0.9

// Bill is what a node costs now, and would with disks that cannot grow, in dollars a month.
type Bill struct {
	*store.Node
	Presence       api.Presence
	Monthly, Fixed float64
	GiB            int
	Used           api.Size
}

// Baseline says in a sentence or two how fixed disks are priced.
func (f *Fleet) Baseline() string {
	if fixed := f.settings.FixedDiskSize; fixed != 0 {
		return fmt.Sprintf("Each mount is compared with one fixed disk of %s (the setting fixed_disk_size), of its present type. "+
			"Instance store is free.", fixed)
	}
	return "An adopted disk is compared with the size that it had when it was first reported. " +
		"Any other mount is compared with one fixed disk, of its present type, that the highest use at that path in its cluster " +
		"would fill to 90%. Instance store is free."
}

// fixedDisk stands for a mount. Its size follows from all the mounts in its place, which is an index into baseline.places.
type fixedDisk struct {
	place int
	spec  ebs.Spec
}

// placeUse is the most that a mount in a place uses now, and the most instance store that one has.
type placeUse struct {
	store.Place
	used, local api.Size
}

// baseline gathers, while a snapshot is made, all that pricing its fixed disks needs. A second pass over the nodes' states
// would cost more than the snapshot does, since those of a large fleet do not fit in the processor's cache.
type baseline struct {
	fleet  *Fleet
	places []placeUse
	index  map[store.Place]int
	disks  []fixedDisk
}

func (b *baseline) place(cluster, path string) int {
	place := store.Place{Cluster: cluster, Path: path}
	i, found := b.index[place]
	if !found {
		i, b.places = len(b.places), append(b.places, placeUse{Place: place})
		b.index[place] = i
	}
	return i
}

// add prices the mounts of a node whose fixed disks are known already, and notes the others.
// A mount whose volumes are unknown counts on neither side.
func (b *baseline) add(l *line) {
	f, first, counted := b.fleet, len(b.disks), map[string]bool{}
	set, adopts := f.settings.FixedDiskSize, slices.ContainsFunc(l.member.Readings, func(r store.Reading) bool { return r.AdoptedGiB > 0 })
	for i := range l.member.State.Mounts {
		m := &l.member.State.Mounts[i]
		local, priced := localBytes(*m), len(m.Volumes) > 0
		if priced = priced || m.Volumes != nil && local > 0; set > 0 {
			if priced && set > local {
				l.fixed += f.price(typical(m.Volumes), (set - local).WholeGiB())
			}
			continue
		}
		r, _ := f.reading(l.member, m.Path)
		place, own := b.place(l.Cluster, m.Path), 0
		use := &b.places[place]
		if use.used, use.local = max(use.used, r.Used), max(use.local, local); adopts {
			own = uncounted(m.Volumes, counted)
		}
		if priced && r.AdoptedGiB > 0 {
			l.fixed += f.priceAsAdopted(m.Volumes, r.AdoptedGiB, own)
		} else if priced {
			v := typical(m.Volumes)
			b.disks = append(b.disks, fixedDisk{place, ebs.Spec{Type: v.Type, IOPS: v.IOPS, Throughput: v.Throughput}})
		}
	}
	l.disks = b.disks[first:]
}

// pricer gives what a node's fixed disks cost a month. It takes stored peaks of up to an age.
func (b *baseline) pricer(ctx context.Context, now time.Time, maxAge time.Duration) (_ func(*line) float64, err error) {
	var peaks map[store.Place]store.Peak
	if len(b.disks) > 0 {
		if peaks, err = b.fleet.peaks.get(ctx, b.fleet.store, now, maxAge); err != nil {
			return nil, err
		}
	}
	sizes := make([]api.Size, len(b.places))
	for i, p := range b.places {
		// History does not say how much of a peak was on instance store. Assuming the most keeps the saving from being overstated.
		sizes[i] = api.Size(float64(max(p.used, peaks[p.Place].Used))/fixedDiskUse) - p.local
	}
	return func(l *line) float64 {
		monthly := l.fixed
		for _, d := range l.disks {
			if size := sizes[d.place]; size > 0 {
				monthly += b.fleet.settings.Prices.Monthly(d.spec, size.WholeGiB())
			}
		}
		return monthly
	}, nil
}

// FixedCost sums the nodes that have not ended, of a cluster or with an empty name of the whole snapshot.
func (s *Snapshot) FixedCost(ctx context.Context, cluster string) (monthly float64, err error) {
	price, err := s.baseline.pricer(ctx, s.Time, stalePeaksFor)
	if err != nil {
		return 0, err
	}
	for _, l := range s.lines {
		if l.Presence != api.Ended && (cluster == "" || cluster == l.Cluster) {
			monthly += price(l)
		}
	}
	return monthly, nil
}

// Bills has every node's. They go on record, so they wait for current peaks.
func (s *Snapshot) Bills(ctx context.Context) ([]Bill, error) {
	price, err := s.baseline.pricer(ctx, s.Time, peaksFor)
	if err != nil {
		return nil, err
	}
	bills, counted := make([]Bill, len(s.lines)), map[string]bool{}
	for i, l := range s.lines {
		bills[i] = Bill{Node: l.member.Node, Presence: l.Presence, Monthly: l.MonthlyCost, Fixed: price(l), Used: l.Used}
		clear(counted)
		for _, m := range l.member.State.Mounts {
			bills[i].GiB += uncounted(m.Volumes, counted)
		}
	}
	return bills, nil
}

// priceAsAdopted is that of the volumes which Highwater did not make, less what it has added to them.
// Mounts that share them count them once.
func (f *Fleet) priceAsAdopted(volumes []api.Volume, firstGiB, ownGiB int) (monthly float64) {
	foreign := slices.DeleteFunc(slices.Clone(volumes), func(v api.Volume) bool { return v.Ours })
	if ownGiB == 0 || len(foreign) == 0 {
		return 0
	}
	added, largest := -firstGiB, typical(foreign)
	for _, v := range foreign {
		monthly, added = monthly+f.price(v, v.GiB), added+v.GiB
	}
	return monthly - float64(added)*(f.price(largest, 1)-f.price(largest, 0))
}

// typical is a mount's largest volume, or the default one for a mount that has only instance store so far.
func typical(volumes []api.Volume) api.Volume {
	if len(volumes) == 0 {
		return api.Volume{Type: ebs.DefaultSpec().Type}
	}
	return slices.MaxFunc(volumes, func(a, b api.Volume) int { return cmp.Compare(a.GiB, b.GiB) })
}

func uncounted(volumes []api.Volume, counted map[string]bool) (gib int) {
	for _, v := range volumes {
		if !counted[v.ID] {
			counted[v.ID], gib = true, gib+v.GiB
		}
	}
	return gib
}
