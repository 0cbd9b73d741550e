package fleet

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"highwater/controlplane/store"
	"highwater/ebs"
	"highwater/internal/api"
)

const (
	peaksFor = 30 * time.Second
	// fixedDiskUse is how full a fixed disk is allowed to get, as in a replay.
	fixedDiskUse = 0.9
)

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

// FixedCost sums the nodes that have not ended, of a cluster or with an empty name of the whole fleet.
func (s *Snapshot) FixedCost(ctx context.Context, cluster string) (monthly float64, err error) {
	bills, err := s.Bills(ctx)
	for _, b := range bills {
		if b.Presence != api.Ended && (cluster == "" || cluster == b.State.Cluster) {
			monthly += b.Fixed
		}
	}
	return monthly, err
}

// Bills has every node's. A mount whose volumes are unknown counts on neither side.
func (s *Snapshot) Bills(ctx context.Context) ([]Bill, error) {
	sizes, err := s.fixedSizes(ctx)
	if err != nil {
		return nil, err
	}
	bills, counted := make([]Bill, len(s.lines)), map[string]bool{}
	for i, l := range s.lines {
		b := Bill{Node: l.member.Node, Presence: l.Presence, Monthly: l.MonthlyCost, Used: l.Used}
		clear(counted)
		for _, m := range b.State.Mounts {
			own, local := uncounted(m.Volumes, counted), localBytes(m)
			if b.GiB += own; m.Volumes == nil || len(m.Volumes) == 0 && local == 0 {
				continue
			}
			size := sizes[store.Place{Cluster: l.Cluster, Path: m.Path}]
			if set := s.fleet.settings.FixedDiskSize; set > 0 {
				size = set - local
			} else if r, _ := s.fleet.reading(l.member, m.Path); r.AdoptedGiB > 0 {
				size, b.Fixed = 0, b.Fixed+s.fleet.priceAsAdopted(m.Volumes, r.AdoptedGiB, own)
			}
			if size > 0 {
				b.Fixed += s.fleet.price(typical(m.Volumes), size.WholeGiB())
			}
		}
		bills[i] = b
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

// storedPeaks holds the store's answer, which changes slowly.
type storedPeaks struct {
	mu   sync.Mutex
	read time.Time
	used map[store.Place]api.Size
}

// fixedSizes is the EBS that a disk which cannot grow needs in each place.
func (s *Snapshot) fixedSizes(ctx context.Context) (map[store.Place]api.Size, error) {
	stored := &s.fleet.peaks
	stored.mu.Lock()
	defer stored.mu.Unlock()
	if s.Time.Sub(stored.read) > peaksFor {
		peaks, err := s.fleet.store.Peaks(ctx)
		if err != nil {
			return nil, err
		}
		stored.read, stored.used = s.Time, map[store.Place]api.Size{}
		for place, p := range peaks {
			stored.used[place] = p.Used
		}
	}
	used, mostLocal := maps.Clone(stored.used), map[store.Place]api.Size{}
	for _, l := range s.lines {
		for _, r := range l.member.Readings {
			place := store.Place{Cluster: l.Cluster, Path: r.Path}
			used[place] = max(used[place], r.Used)
		}
		for _, m := range l.member.State.Mounts {
			if place, local := (store.Place{Cluster: l.Cluster, Path: m.Path}), localBytes(m); local > 0 {
				mostLocal[place] = max(mostLocal[place], local)
			}
		}
	}
	// History does not say how much of a peak was on instance store. Assuming the most keeps the saving from being overstated.
	for place, peak := range used {
		used[place] = api.Size(float64(peak)/fixedDiskUse) - mostLocal[place]
	}
	return used, nil
}
