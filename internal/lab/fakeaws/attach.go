package fakeaws

import "slices"

// findVolume looks up the volume that a changing call names.
func (q call) findVolume(id string) (*volume, error) {
	v := q.cloud.volumes[id]
	if v == nil || v.state == deleted || v.asOf(q.cloud.opts.Delays.Stale).state == deleted && q.hit(Stale) != nil {
		return nil, errNoVolume(id)
	}
	return v, nil
}

// namedVolume returns the volume of VolumeId, if it and the other required parameters are there.
func (q call) namedVolume(required ...string) (*volume, error) {
	if err := q.require(append(required, "VolumeId")...); err != nil {
		return nil, err
	}
	return q.findVolume(q.Get("VolumeId"))
}

func (q call) attachVolume() (any, error) {
	c, device := q.cloud, q.Get("Device")
	v, err := q.namedVolume("InstanceId", "Device")
	if err != nil {
		return nil, err
	}
	in, err := c.findInstance(q.Get("InstanceId"))
	switch {
	case err != nil:
		return nil, err
	case v.state == inUse:
		return nil, refuse("VolumeInUse", "%s is already attached to an instance", v.id)
	case v.state != available:
		return nil, refuse("IncorrectState", "%s is not 'available'.", v.id)
	case v.zone != in.zone, in.outpost != "": // the code for an Outpost is a guess
		return nil, refuse("InvalidVolume.ZoneMismatch", "The volume '%s' is not in the same availability zone as instance '%s'", v.id, in.ID)
	}
	if err = in.checkAttach(device); err != nil {
		return nil, err
	}
	if q.hiddenMappingHolds(in.ID + device) {
		return nil, errNameTaken(device)
	}
	if q.hit(NoSlot) != nil {
		return nil, errNoSlot(in)
	}

	in.beginAttachment(v, device)
	serial := v.attachment.serial
	unlessHeld(q.hit(StuckAttaching), func() {
		c.schedule(v, c.opts.Delays.Attach, func() { _ = c.plug(v, serial) }) // kept for HostErr
	})
	return v.attachmentXML(), nil
}

// hiddenMappingHolds plays NameTaken: a name that it refused once stays refused.
func (q call) hiddenMappingHolds(name string) bool {
	if slices.ContainsFunc(q.cloud.faults, func(f *fault) bool { return f.names[name] }) {
		return true
	}
	f := q.hit(NameTaken)
	if f != nil {
		f.names[name] = true
	}
	return f != nil
}

func (q call) detachVolume() (any, error) {
	c := q.cloud
	v, err := q.namedVolume()
	if err != nil {
		return nil, err
	}
	instanceID, device, a := q.Get("InstanceId"), q.Get("Device"), v.attachment
	if instanceID != "" {
		if _, err = c.findInstance(instanceID); err != nil {
			return nil, err
		}
	}
	switch {
	case v.state != inUse:
		return nil, refuse("IncorrectState", "Volume '%s' is in the '%s' state.", v.id, v.state)
	case instanceID != "" && instanceID != a.instance.ID || device != "" && device != a.device:
		return nil, refuse("InvalidAttachment.NotFound", "The volume '%s' is not attached to that instance at that device.", v.id)
	case v.root:
		return nil, refuse("IncorrectState", "Unable to detach root volume '%s' from instance '%s'", v.id, a.instance.ID)
	case a.state == detaching:
		return nil, refuse("IncorrectState", "Volume '%s' is in the 'detaching' state.", v.id)
	}
	c.edit(v).attachment.state = detaching
	c.schedule(v, c.opts.Delays.Detach, func() { c.unplug(v, a.serial) })
	return v.attachmentXML(), nil
}

func (q call) deleteVolume() (any, error) {
	v, err := q.namedVolume()
	switch {
	case err != nil:
		return nil, err
	case v.state == inUse:
		return nil, refuse("VolumeInUse", "Volume %s is currently attached to %s", v.id, v.attachment.instance.ID)
	case v.state != available:
		return nil, refuse("IncorrectState", "The volume '%s' is '%s'.", v.id, v.state)
	}
	q.cloud.beginDelete(v)
	return returnXML{true}, nil
}
