package fakeaws

import (
	"slices"
	"time"
)

// inTurn runs step after the volume's earlier steps. A step that calls a Host
// releases the lock, and an Unplug must not overtake a slow Plug.
func (c *Cloud) inTurn(v *volume, step func()) {
	v.steps = append(v.steps, step)
	if len(v.steps) > 1 {
		return // whoever is running the first step will get to it
	}
	for len(v.steps) > 0 && !c.closed {
		v.steps[0]()
		v.steps = v.steps[1:]
	}
}

func (c *Cloud) schedule(v *volume, d time.Duration, step func()) {
	c.after(d, func() { c.inTurn(v, step) })
}

func (v *volume) disk() Disk {
	return Disk{
		VolumeID: v.id, InstanceID: v.attachment.instanceID(), Device: v.attachment.device,
		SizeGiB: v.sizeGiB, Encrypted: v.encrypted, Snapshot: v.snapshot,
	}
}

func (in *Instance) beginAttachment(v *volume, device string) {
	v.attachments++
	in.cloud.edit(v).state = inUse
	v.attachment = attachment{instance: in, serial: v.attachments, device: device, state: attaching, since: time.Now()}
	if !slices.Contains(in.volumes, v) {
		in.volumes = append(in.volumes, v)
	}
}

func (c *Cloud) endAttachment(v *volume) {
	c.edit(v).state = available
	v.attachment, v.plugged = attachment{}, false
}

func (c *Cloud) plug(v *volume, serial int) error {
	if v.attachment.serial != serial || v.attachment.state != attaching {
		return nil
	}
	if in, disk := v.attachment.instance, v.disk(); in.host != nil {
		if !slices.Contains(v.pluggedInto, in) {
			v.pluggedInto = append(v.pluggedInto, in)
		}
		if err := c.callHost("plug", v.id, func() error { return in.host.Plug(disk) }); err != nil {
			return err
		}
		v.plugged = v.attachment.serial == serial
	}
	if v.attachment.serial == serial && v.attachment.state == attaching {
		c.edit(v).attachment.state = attached
	}
	return nil
}

func (c *Cloud) unplug(v *volume, serial int) {
	var err error
	if v.attachment.serial == serial && v.plugged {
		host, disk := v.attachment.instance.host, v.disk()
		err = c.callHost("unplug", v.id, func() error { return host.Unplug(disk) })
	}
	switch {
	case v.attachment.serial != serial: // the instance was terminated
	case err != nil:
		c.edit(v).attachment.state = busy
	default:
		c.endAttachment(v)
	}
}

func (c *Cloud) beginDelete(v *volume) {
	c.edit(v).state = deleting
	c.schedule(v, c.opts.Delays.Delete, func() {
		c.edit(v).state = deleted
		for _, in := range v.pluggedInto {
			_ = c.callHost("erase", v.id, func() error { return in.host.Erase(v.id) }) // kept for HostErr
		}
	})
}

// optimize makes a modification's target the volume's real shape.
func (c *Cloud) optimize(v *volume) {
	to := v.modification.to
	if v.plugged && to.sizeGiB != v.sizeGiB {
		host, disk := v.attachment.instance.host, v.disk()
		disk.SizeGiB = to.sizeGiB
		if c.callHost("resize", v.id, func() error { return host.Resize(disk) }) != nil {
			c.endModification(v, failed)
			return
		}
	}
	c.edit(v).shape = to
	v.modification.state = optimizing
	delays := c.opts.Delays
	took := max(delays.OptimizeMin, delays.OptimizePerTiB/1024*time.Duration(to.sizeGiB))
	c.after(took, func() { c.endModification(v, completed) })
}

func (c *Cloud) endModification(v *volume, state string) {
	c.edit(v).modification.state = state
	v.modification.end = time.Now()
}
