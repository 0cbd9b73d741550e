package move

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"highwater/ebs"
	"highwater/internal/api"
	"highwater/lvm"
)

const baselineIOPS, baselineThroughput = 3000, 125 // of gp3

// oldVolumes are those under the old data.
type oldVolumes struct {
	list []api.Attached
	// outlive is true unless every disk is known to end with the instance.
	outlive bool
	// monthly is the filesystem's share of their cost.
	monthly float64
}

func (m *Mover) volumesUnder(ctx context.Context, old lvm.Mount) (oldVolumes, error) {
	attached, err := m.Agent.Volumes(ctx)
	if err != nil {
		return oldVolumes{}, fmt.Errorf("ask EC2 about the old volumes: %w", err)
	}
	disks := m.Host.DisksUnder(old)
	o := oldVolumes{outlive: len(disks) == 0}
	for _, d := range disks {
		i := slices.IndexFunc(attached, func(v api.Attached) bool { return v.Disk == d.Path })
		if i < 0 {
			o.outlive = o.outlive || !d.InstanceStore
			continue
		}
		v := attached[i]
		o.list, o.outlive = append(o.list, v), o.outlive || !v.DeleteOnTermination
		o.monthly += v.MonthlyCost * min(1, float64(old.Size)/float64(d.Size))
	}
	return o, nil
}

// matching is what a volume of any size must be to be as fast. A small gp2 is slow, so that becomes gp3.
func matching(v api.Attached) ebs.Spec {
	s := ebs.Spec{Type: v.Type, IOPS: v.IOPS, Throughput: v.Throughput}
	if v.Type == "gp2" {
		s = ebs.Spec{Type: "gp3", IOPS: min(3*v.GiB, 16000), Throughput: int(s.Speed(v.GiB)) >> 20}
	}
	if s.Type == "gp3" && s.IOPS <= baselineIOPS {
		s.IOPS = 0
	}
	if s.Throughput <= baselineThroughput {
		s.Throughput = 0
	}
	return s
}

// inherited gives, for what the user has not set, the settings that match the fastest old volume and the last encrypted one.
func (o oldVolumes) inherited(set ebs.VolumeOptions) map[string]string {
	layer := map[string]string{}
	for _, v := range o.list {
		if v.KMSKey != "" && set.KMSKey == "" && (set.Encrypted == nil || *set.Encrypted) {
			layer["volume.kms_key"] = v.KMSKey
		}
	}
	if len(o.list) == 0 {
		return layer
	}
	spec := set.Over(matching(slices.MaxFunc(o.list, func(a, b api.Attached) int {
		return cmp.Or(cmp.Compare(matching(a).Speed(a.GiB), matching(b).Speed(b.GiB)), matching(a).IOPS-matching(b).IOPS)
	})))
	if set.Type == "" && spec.Type != ebs.DefaultSpec().Type {
		layer["volume.type"] = spec.Type
	}
	if spec.IOPS != set.IOPS {
		layer["volume.iops"] = strconv.Itoa(spec.IOPS)
	}
	if spec.Throughput != set.Throughput {
		layer["volume.throughput"] = strconv.Itoa(spec.Throughput)
	}
	return layer
}

// weighVolumes says what the move means for the old volumes.
func (p *planner) weighVolumes() {
	spec := p.Plan.Volume
	p.Plan.OldVolumes, p.Init.Keep = []string{}, p.Init.Keep || p.under.outlive
	for _, v := range p.under.list {
		p.Plan.OldVolumes = append(p.Plan.OldVolumes, v.ID)
		if old := matching(v); old.Speed(v.GiB) > spec.Speed(int(p.Init.Size/api.GiB)) || old.IOPS > max(spec.IOPS, baselineIOPS) {
			const format = "%s is a %s volume that is faster than the new %s: to match it, --set volume.type, volume.iops or volume.throughput."
			p.note(format, v.ID, v.Type, spec.Type)
		}
		if v.KMSKey != "" && v.KMSKey != spec.KMSKey {
			p.note("%s has the KMS key %s, which is not the one named for the new volumes.", v.ID, v.KMSKey)
		}
	}
	volumes := cmp.Or(strings.Join(p.Plan.OldVolumes, ", "), p.Plan.From)
	p.Plan.Keep = p.Init.Keep
	p.Plan.Backups = fmt.Sprintf("Snapshots of %s will no longer hold this data. The new mount can span several volumes, "+
		"so snapshot the instance's volumes as one set: see docs/backups.md.", volumes)
	switch {
	case !p.place.isMount():
		p.Plan.Cleanup = "rm -rf --one-file-system " + quote(p.Plan.Aside)
		return
	case p.made():
		p.Plan.Cleanup = "agentctl destroy " + quote(p.Path+api.OldSuffix)
	case p.old.VG != "":
		p.Plan.Cleanup = fmt.Sprintf("lvremove %s, and if nothing else is on %s, detach and delete that", p.old.Place(), volumes)
	default:
		p.Plan.Cleanup = fmt.Sprintf("if nothing else is on %s, aws ec2 detach-volume and then aws ec2 delete-volume", volumes)
	}
	p.Plan.OldMonthlyCost = p.under.monthly
}

// keepIfOldIsKept asks again, since the plan may be days old.
func (m *Mover) keepIfOldIsKept(ctx context.Context, r *record, at place) error {
	if r.Plan.Keep {
		return nil
	}
	old, err := m.Host.Locate(at.mount.Mountpoint)
	if err != nil {
		return err
	} else if under, err := m.volumesUnder(ctx, old); err != nil || !under.outlive {
		return err
	} else if _, err := m.Agent.Do(ctx, api.Command{Verb: api.Keep, Path: m.Staging}, m.Report.Step); err != nil {
		return fmt.Errorf("let the new volumes outlive the instance, as the old now do: %w", err)
	}
	r.Plan.Keep, r.Init.Keep = true, true
	return nil
}

// Lifetime says what the instance's end does to the new volumes.
func (p Plan) Lifetime() string {
	if p.Keep {
		return "The new volumes outlive the instance."
	}
	return "The new volumes are deleted with the instance, like the old (agentctl keep changes that)."
}
