package fakeaws

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

const (
	modificationWindow = 24 * time.Hour
	maxModifications   = 4
)

func (q call) modifyVolume() (any, error) {
	c, now := q.cloud, time.Now()
	v, err := q.namedVolume()
	if err != nil {
		return nil, err
	}
	to, err := q.targetShape(v.shape)
	v.modifiedAt = slices.DeleteFunc(v.modifiedAt, func(t time.Time) bool { return now.Sub(t) >= modificationWindow })
	switch state := v.modification.state; {
	case v.state != available && v.state != inUse:
		return nil, refuse("IncorrectState", "The volume '%s' is '%s'.", v.id, v.state)
	case state == modifying || state == optimizing:
		return nil, refuse("IncorrectModificationState",
			"Volume '%s' cannot be modified in modification state '%s'.", v.id, strings.ToUpper(state))
	case err != nil:
		return nil, err
	case len(v.modifiedAt) >= maxModifications:
		return nil, errModifyLimit(v.modifiedAt[0])
	case q.hit(ModifyLimit) != nil:
		return nil, errModifyLimit(now)
	}

	v.modifiedAt = append(v.modifiedAt, now)
	c.edit(v).modification = modification{state: modifying, from: v.shape, to: to, start: now}
	step := func() { c.optimize(v) }
	if q.hit(ModifyFail) != nil {
		step = func() { c.endModification(v, failed) }
	}
	unlessHeld(q.hit(ModifyStall), func() { c.schedule(v, c.opts.Delays.Modify, step) })
	return struct {
		Modification modificationXML `xml:"volumeModification"`
	}{v.modificationXML()}, nil
}

func errModifyLimit(oldest time.Time) error {
	return refuse("VolumeModificationRateExceeded", "You've reached the maximum modification rate per volume limit. "+
		"You can modify this volume again at %s.", rfc3339(oldest.Add(modificationWindow)))
}

// targetShape keeps what the call leaves out, except that performance does not carry over to another type.
func (q call) targetShape(from shape) (shape, error) {
	to, err := q.shape()
	if err != nil {
		return to, err
	}
	to.volumeType, to.sizeGiB = cmp.Or(to.volumeType, from.volumeType), cmp.Or(to.sizeGiB, from.sizeGiB)
	if to.sizeGiB < from.sizeGiB {
		return to, invalid("New size cannot be smaller than existing size")
	}
	if lim, _ := limitsOf(to.volumeType); to.volumeType == from.volumeType && lim.maxIOPS > 0 {
		to.iops, to.throughput = cmp.Or(to.iops, from.iops), cmp.Or(to.throughput, from.throughput)
	}
	return to.resolve()
}

// modifyInstanceAttribute knows one attribute: the volumes' delete-on-termination flags.
func (q call) modifyInstanceAttribute() (any, error) {
	if err := q.require("InstanceId"); err != nil {
		return nil, err
	}
	in, err := q.cloud.findInstance(q.Get("InstanceId"))
	if err != nil {
		return nil, err
	}
	flags := map[*volume]bool{}
	for n := 1; q.Has(item("BlockDeviceMapping", n) + ".DeviceName"); n++ {
		mapping := item("BlockDeviceMapping", n)
		device, id := q.Get(mapping+".DeviceName"), q.Get(mapping+".Ebs.VolumeId")
		if id != "" {
			if _, err = q.findVolume(id); err != nil {
				return nil, err
			}
		}
		i := slices.IndexFunc(in.volumes, func(v *volume) bool {
			a := v.attachment
			return a.instance == in && a.state == attached && a.device == device && (id == "" || id == v.id)
		})
		if i < 0 {
			return nil, refuse("InvalidInstanceAttributeValue", "No device is currently mapped at %s", device)
		}
		flags[in.volumes[i]] = q.Get(mapping+".Ebs.DeleteOnTermination") != "false"
	}
	if len(flags) == 0 {
		return nil, conflict("No attributes specified.")
	}
	for v, on := range flags {
		q.cloud.edit(v).attachment.deleteOnTermination = on
	}
	return returnXML{true}, nil
}

func (q call) createTags() (any, error) {
	if err := q.require("ResourceId.1"); err != nil {
		return nil, err
	}
	tags, err := q.tags("Tag")
	if err != nil {
		return nil, err
	}
	if len(tags) == 0 {
		return nil, q.require("Tag.1.Key")
	}
	// One bad resource fails the whole call.
	var changes []func()
	for _, id := range q.list("ResourceId") {
		change, err := q.planTags(id, tags)
		if err != nil {
			return nil, err
		}
		changes = append(changes, change)
	}
	for _, change := range changes {
		change()
	}
	return returnXML{true}, nil
}

func (q call) planTags(id string, tags map[string]string) (func(), error) {
	if strings.HasPrefix(id, "i-") {
		in, err := q.cloud.findInstance(id)
		if err != nil {
			return nil, err
		}
		return func() { in.tags = merged(in.tags, tags) }, checkTags(in.tags, tags)
	}
	v, err := q.findVolume(id)
	if err != nil {
		return nil, err
	}
	return func() { q.cloud.tagVolume(v, tags) }, checkTags(v.tags, tags)
}
