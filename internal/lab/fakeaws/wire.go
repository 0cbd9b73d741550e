package fakeaws

import (
	"maps"
	"slices"
	"time"
)

func timestamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

type returnXML struct {
	Return bool `xml:"return"`
}

func (c *Cloud) tagsXML(tags map[string]string) []tag {
	var out []tag
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		out = append(out, tag{key, tags[key]})
	}
	return shuffled(c, out)
}

type volumeXML struct {
	ID          string          `xml:"volumeId"`
	Size        int             `xml:"size"`
	Zone        string          `xml:"availabilityZone"`
	ZoneID      string          `xml:"availabilityZoneId"`
	State       string          `xml:"status"`
	Created     string          `xml:"createTime"`
	Type        string          `xml:"volumeType"`
	IOPS        int             `xml:"iops,omitempty"`
	Throughput  int             `xml:"throughput,omitempty"`
	Encrypted   bool            `xml:"encrypted"`
	KMSKey      string          `xml:"kmsKeyId,omitempty"`
	Snapshot    string          `xml:"snapshotId"`
	MultiAttach bool            `xml:"multiAttachEnabled"`
	Attachments []attachmentXML `xml:"attachmentSet>item"`
	Tags        []tag           `xml:"tagSet>item"`
}

// shownShape runs ahead of the disk, as DescribeVolumes can.
func (v *view) shownShape() shape {
	if v.modification.state == modifying {
		return v.modification.to
	}
	return v.shape
}

func (c *Cloud) volumeXML(v *view) volumeXML {
	sh := v.shownShape()
	out := volumeXML{
		ID: v.id, Size: sh.sizeGiB, Zone: v.zone, ZoneID: zoneIDs()[v.zone], State: v.state, Created: timestamp(v.born),
		Type: sh.volumeType, IOPS: sh.iops, Throughput: sh.throughput, Encrypted: v.encrypted, KMSKey: v.kmsKey,
		Snapshot: v.snapshot, MultiAttach: v.multiAttach, Tags: c.tagsXML(v.tags),
	}
	if v.attachment.instance != nil {
		out.Attachments = []attachmentXML{v.attachmentXML()}
	}
	return out
}

type attachmentXML struct {
	VolumeID            string `xml:"volumeId"`
	InstanceID          string `xml:"instanceId,omitempty"`
	Device              string `xml:"device,omitempty"`
	State               string `xml:"status"`
	Since               string `xml:"attachTime"`
	DeleteOnTermination bool   `xml:"deleteOnTermination"`
}

func (v *view) attachmentXML() attachmentXML {
	a := v.attachment
	return attachmentXML{v.id, a.instanceID(), a.device, a.state, timestamp(a.since), a.deleteOnTermination}
}

type modificationXML struct {
	VolumeID       string `xml:"volumeId"`
	State          string `xml:"modificationState"`
	Message        string `xml:"statusMessage,omitempty"`
	Progress       int    `xml:"progress"`
	Start          string `xml:"startTime"`
	End            string `xml:"endTime,omitempty"`
	FromType       string `xml:"originalVolumeType"`
	FromSize       int    `xml:"originalSize"`
	FromIOPS       int    `xml:"originalIops,omitempty"`
	FromThroughput int    `xml:"originalThroughput,omitempty"`
	ToType         string `xml:"targetVolumeType"`
	ToSize         int    `xml:"targetSize"`
	ToIOPS         int    `xml:"targetIops,omitempty"`
	ToThroughput   int    `xml:"targetThroughput,omitempty"`
}

func (v *view) modificationXML() modificationXML {
	m := v.modification
	out := modificationXML{
		VolumeID: v.id, State: m.state, Start: timestamp(m.start),
		FromType: m.from.volumeType, FromSize: m.from.sizeGiB, FromIOPS: m.from.iops, FromThroughput: m.from.throughput,
		ToType: m.to.volumeType, ToSize: m.to.sizeGiB, ToIOPS: m.to.iops, ToThroughput: m.to.throughput,
	}
	switch m.state {
	case completed:
		out.End, out.Progress = timestamp(m.end), 100
	case failed:
		out.End, out.Message = timestamp(m.end), "The modification failed. The volume is unchanged."
	}
	return out
}

type reservationXML struct {
	ID       string      `xml:"reservationId"`
	Owner    string      `xml:"ownerId"`
	Instance instanceXML `xml:"instancesSet>item"`
}

type instanceXML struct {
	ID           string       `xml:"instanceId"`
	Type         string       `xml:"instanceType"`
	StateCode    int          `xml:"instanceState>code"`
	State        string       `xml:"instanceState>name"`
	Launched     string       `xml:"launchTime"`
	Zone         string       `xml:"placement>availabilityZone"`
	PrivateIP    string       `xml:"privateIpAddress,omitempty"`
	PrivateDNS   string       `xml:"privateDnsName"`
	Hypervisor   string       `xml:"hypervisor"`
	EBSOptimized bool         `xml:"ebsOptimized"`
	RootType     string       `xml:"rootDeviceType"`
	RootDevice   string       `xml:"rootDeviceName"`
	Mappings     []mappingXML `xml:"blockDeviceMapping>item"`
	ENIs         []eniXML     `xml:"networkInterfaceSet>item"`
	Tags         []tag        `xml:"tagSet>item"`
}

type mappingXML struct {
	Device string        `xml:"deviceName"`
	EBS    attachmentXML `xml:"ebs"`
}

type eniXML struct {
	MAC   string `xml:"macAddress"`
	Index int    `xml:"attachment>deviceIndex"`
}

func (in *Instance) instanceXML(lag time.Duration) instanceXML {
	out := instanceXML{
		ID: in.ID, Type: in.kind.name, Launched: timestamp(in.launchTime), Zone: in.zone,
		Hypervisor:   "xen", // EC2 says so of Nitro too
		EBSOptimized: true, RootType: "ebs", RootDevice: rootDevice, Tags: in.cloud.tagsXML(in.tags),
	}
	out.StateCode, out.State = in.state()
	if !in.terminated {
		out.PrivateIP, out.PrivateDNS = in.PrivateIP(), in.PrivateDNS()
	}
	for _, v := range in.volumes {
		if seen := v.asOf(lag); seen.attachment.instance == in {
			ebs := seen.attachmentXML()
			ebs.InstanceID, ebs.Device = "", ""
			out.Mappings = append(out.Mappings, mappingXML{seen.attachment.device, ebs})
		}
	}
	out.Mappings = shuffled(in.cloud, out.Mappings)
	for n := range in.enis {
		out.ENIs = append(out.ENIs, eniXML{in.mac(n), n})
	}
	return out
}

type instanceTypeXML struct {
	Name          string  `xml:"instanceType"`
	Hypervisor    string  `xml:"hypervisor"`
	BareMetal     bool    `xml:"bareMetal"`
	VCPUs         int     `xml:"vCpuInfo>defaultVCpus"`
	MemoryMiB     int     `xml:"memoryInfo>sizeInMiB"`
	InstanceStore bool    `xml:"instanceStorageSupported"`
	NVMe          string  `xml:"ebsInfo>nvmeSupport"`
	Slots         int     `xml:"ebsInfo>maximumEbsAttachments"`
	LimitType     string  `xml:"ebsInfo>attachmentLimitType"`
	Optimized     string  `xml:"ebsInfo>ebsOptimizedSupport"`
	BaseMbps      int     `xml:"ebsInfo>ebsOptimizedInfo>baselineBandwidthInMbps"`
	BaseMBps      float64 `xml:"ebsInfo>ebsOptimizedInfo>baselineThroughputInMBps"`
	BaseIOPS      int     `xml:"ebsInfo>ebsOptimizedInfo>baselineIops"`
	MaxMbps       int     `xml:"ebsInfo>ebsOptimizedInfo>maximumBandwidthInMbps"`
	MaxMBps       float64 `xml:"ebsInfo>ebsOptimizedInfo>maximumThroughputInMBps"`
	MaxIOPS       int     `xml:"ebsInfo>ebsOptimizedInfo>maximumIops"`
}

func (t instanceType) typeXML() instanceTypeXML {
	nvme := "required"
	if t.hypervisor == "xen" {
		nvme = "unsupported"
	}
	return instanceTypeXML{
		Name: t.name, Hypervisor: t.hypervisor, VCPUs: t.vCPUs, MemoryMiB: t.memoryMiB, InstanceStore: t.instanceStore,
		NVMe: nvme, Slots: t.slots, LimitType: t.limitType, Optimized: "default",
		BaseMbps: t.baseMbps, BaseMBps: float64(t.baseMbps) / 8, BaseIOPS: t.baseIOPS,
		MaxMbps: t.maxMbps, MaxMBps: float64(t.maxMbps) / 8, MaxIOPS: t.maxIOPS,
	}
}
