package fakeaws

import (
	"slices"
	"time"
)

// snapshot is one as the API shows it.
type snapshot struct {
	ID          string `xml:"snapshotId"`
	Volume      string `xml:"volumeId"`
	GiB         int    `xml:"volumeSize"`
	Started     string `xml:"startTime"`
	Description string `xml:"description"`
	Owner       string `xml:"ownerId"`
	Tags        []tag  `xml:"tagSet>item"`
	// Status is named state in the reply of CreateSnapshots.
	Status string `xml:"status,omitempty"`
	State  string `xml:"state,omitempty"`

	seq int
}

func (c *Cloud) snapshot(id string) *snapshot {
	if i := slices.IndexFunc(c.snapshots, func(s *snapshot) bool { return s.ID == id }); i >= 0 {
		return c.snapshots[i]
	}
	return nil
}

// Snapshot takes snapshots of volumes as one set, as an operator would.
func (c *Cloud) Snapshot(volumeIDs ...string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var volumes []*volume
	for _, id := range volumeIDs {
		if c.volumes[id] == nil {
			return errNoVolume(id)
		}
		volumes = append(volumes, c.volumes[id])
	}
	c.takeSnapshots(volumes, "", false)
	return nil
}

// takeSnapshots gives a set one start time. Its volumes are all of one instance, or there is only one.
func (c *Cloud) takeSnapshots(volumes []*volume, description string, copyTags bool) (taken []snapshot) {
	var set []*snapshot
	var host Host
	plugged, now := map[string]string{}, timestamp(time.Now())
	for _, v := range volumes {
		s := &snapshot{
			ID: c.newID("snap"), Volume: v.id, GiB: v.sizeGiB, Started: now, Description: description, Owner: Account, Status: "pending",
			seq: len(c.snapshots),
		}
		if copyTags {
			s.Tags = c.tagsXML(v.tags)
		}
		if v.plugged && !v.root {
			host, plugged[s.ID] = v.attachment.instance.host, v.id
		}
		c.snapshots, set, taken = append(c.snapshots, s), append(set, s), append(taken, *s)
	}
	c.after(0, func() {
		status := completed
		if host != nil && c.callHost("snapshot", volumes[0].id, func() error { return host.Snapshot(plugged) }) != nil {
			status = "error"
		}
		for _, s := range set {
			s.Status = status
		}
	})
	return taken
}

func (q call) createSnapshot() (any, error) {
	v, err := q.namedVolume()
	if err != nil {
		return nil, err
	}
	return q.cloud.takeSnapshots([]*volume{v}, q.Get("Description"), false)[0], nil
}

func (q call) createSnapshots() (any, error) {
	if err := q.require("InstanceSpecification.InstanceId"); err != nil {
		return nil, err
	}
	in, err := q.cloud.findInstance(q.Get("InstanceSpecification.InstanceId"))
	if err != nil {
		return nil, err
	}
	volumes := slices.DeleteFunc(in.attachedVolumes(), func(v *volume) bool {
		return v.attachment.state != attached || v.root && q.flag("InstanceSpecification.ExcludeBootVolume")
	})
	taken := q.cloud.takeSnapshots(volumes, q.Get("Description"), q.Get("CopyTagsFromSource") == "volume")
	for i := range taken {
		taken[i].State, taken[i].Status = taken[i].Status, ""
	}
	return struct {
		Snapshots []snapshot `xml:"snapshotSet>item"`
	}{taken}, nil
}

func (q call) describeSnapshots() (any, error) {
	filters, err := q.filters()
	if err != nil {
		return nil, err
	}
	var all []snapshot
	for _, s := range q.cloud.snapshots {
		if ids := q.list("SnapshotId"); len(ids) == 0 || slices.Contains(ids, s.ID) {
			all = append(all, *s)
		}
	}
	page, next, err := listing[snapshot]{
		ids: "SnapshotId", maxPage: 1000, position: func(s snapshot) int { return s.seq },
		fields: func(s snapshot, name string) ([]string, bool) {
			value, known := map[string]string{"snapshot-id": s.ID, "volume-id": s.Volume, "status": s.Status}[name]
			return []string{value}, known
		},
	}.page(q, filters, all)
	return struct {
		Snapshots []snapshot `xml:"snapshotSet>item"`
		Next      string     `xml:"nextToken,omitempty"`
	}{page, next}, err
}
