package fakeaws

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

const rootDevice = "/dev/xvda"

// Disk is a volume as a guest gets it.
type Disk struct {
	VolumeID, InstanceID, Device string
	SizeGiB                      int
	Encrypted                    bool
	// Snapshot is what it was made from, if anything.
	Snapshot string
}

// Host is the hypervisor of an instance's guest. Calls are made with no lock
// held, and one at a time for each volume. Errors show in Cloud.HostErr.
type Host interface {
	// Plug runs after the attach delay. The attachment turns attached once it
	// returns, and stays attaching if it fails.
	Plug(Disk) error
	// Unplug runs after the detach delay. The attachment turns busy if it fails.
	Unplug(Disk) error
	// Resize gives a plugged disk its new size. The modification turns
	// optimizing once it returns, and failed if it fails.
	Resize(Disk) error
	// Erase runs when a volume that was ever given to Plug is deleted.
	Erase(volumeID string) error
	// Snapshot keeps the content of plugged disks as of one moment, each under its snapshot's ID. The
	// snapshots turn completed once it returns, and error if it fails.
	Snapshot(volumesBySnapshot map[string]string) error
}

// InstanceSpec describes an instance to launch.
type InstanceSpec struct {
	Type string // one of InstanceTypes; "" = m5.large
	// Slots is the most volumes attached at once, the root volume included;
	// 0 = the type's. DescribeInstanceTypes reports it to this instance.
	Slots int
	ENIs  int    // network interfaces; 0 = one. Extra ones take shared slots
	Zone  string // "" = Zone
	Tags  map[string]string
	Host  Host // nil = no guest
	// RootGiB is the size of a root volume that the Host has plugged in itself, and is told to resize. With 0, the Host never sees it.
	RootGiB int
	// Hibernates only shows in its metadata.
	Hibernates bool
	// Outpost is the ARN of the Outpost that it runs on. Such an instance can attach no volume of the Region.
	Outpost string
	// Account and Role are who it is to STS and in its metadata; "" = the constants of those names. EC2 knows only one account.
	Account, Role string
}

// Instance is an EC2 instance. As an http.Handler it serves its own metadata
// (/latest/...) and the account's EC2 API (POST /).
type Instance struct {
	ID string

	cloud         *Cloud
	seq           int
	kind          instanceType
	enis          int
	zone          string
	host          Host
	launchTime    time.Time
	hibernates    bool
	outpost       string
	account, role string

	tags          map[string]string
	volumes       []*volume // every volume ever attached, the root first
	terminated    bool
	terminatedAt  time.Time
	stopped       bool
	spotDeadline  time.Time
	sessions      map[string]time.Time // metadata tokens and their expiry
	calls         map[string]int
	metadataCalls int
}

// Launch starts an instance, by default with a root volume of 8 GiB. It panics on a type that is not in InstanceTypes.
func (c *Cloud) Launch(spec InstanceSpec) *Instance {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.launch(spec)
}

func (c *Cloud) launch(spec InstanceSpec) *Instance {
	kind, ok := findInstanceType(cmp.Or(spec.Type, "m5.large"))
	if !ok {
		panic(fmt.Sprintf("fakeaws: instance type %q is not one of %v", spec.Type, InstanceTypes()))
	}
	kind.slots = cmp.Or(spec.Slots, kind.slots)

	in := &Instance{
		ID: c.newID("i"), cloud: c, seq: len(c.launched), kind: kind, enis: max(1, spec.ENIs),
		zone: cmp.Or(spec.Zone, Zone), host: spec.Host, launchTime: time.Now(), hibernates: spec.Hibernates, outpost: spec.Outpost,
		account: cmp.Or(spec.Account, Account), role: cmp.Or(spec.Role, Role),
		tags: maps.Clone(spec.Tags), sessions: map[string]time.Time{}, calls: map[string]int{},
	}
	c.instances[in.ID] = in
	c.launched = append(c.launched, in)

	root := c.newVolume(in.zone, false, "", shape{"gp3", cmp.Or(spec.RootGiB, 8), gp3BaseIOPS, gp3BaseThroughput}, nil)
	root.root, root.plugged = true, spec.RootGiB > 0
	in.beginAttachment(root, rootDevice)
	root.attachment.state, root.attachment.deleteOnTermination = attached, true
	root.backdate()
	return in
}

// PrivateIP returns the instance's address. Nothing listens on it.
func (in *Instance) PrivateIP() string {
	return fmt.Sprintf("10.%d.%d.%d", in.seq/250/256, in.seq/250%256, 4+in.seq%250)
}

// PrivateDNS returns the instance's host name.
func (in *Instance) PrivateDNS() string {
	return "ip-" + strings.ReplaceAll(in.PrivateIP(), ".", "-") + ".ec2.internal"
}

// VolumeSpec describes a volume that an operator adds.
type VolumeSpec struct {
	SizeGiB             int
	Type                string // "" = gp3
	IOPS, Throughput    int    // 0 = the type's default
	Encrypted           bool
	KMSKey              string
	Tags                map[string]string
	Snapshot            string // what it was restored from; "" = it is new
	DeleteOnTermination bool
	MultiAttach         bool
	Device              string // "" = the first free name from /dev/sdf
}

// AddVolume makes an operator's own volume and attaches it at once, without
// any EC2 call. It returns after Host.Plug.
func (in *Instance) AddVolume(spec VolumeSpec) (Volume, error) {
	c := in.cloud
	c.mu.Lock()
	defer c.mu.Unlock()

	sh, err := shape{cmp.Or(spec.Type, "gp3"), spec.SizeGiB, spec.IOPS, spec.Throughput}.resolve()
	if err != nil {
		return Volume{}, err
	}
	if err = checkTags(nil, spec.Tags); err != nil {
		return Volume{}, err
	}
	key, err := c.encryptionKey(spec.Encrypted, spec.KMSKey)
	if err != nil {
		return Volume{}, err
	}
	device := cmp.Or(spec.Device, in.freeDevice())
	if err = in.checkAttach(device); err != nil {
		return Volume{}, err
	}

	v := c.newVolume(in.zone, key != "", key, sh, spec.Tags)
	v.snapshot, v.multiAttach = spec.Snapshot, spec.MultiAttach
	in.beginAttachment(v, device)
	v.attachment.deleteOnTermination = spec.DeleteOnTermination
	c.inTurn(v, func() { err = c.plug(v, v.attachment.serial) })
	v.backdate()
	return v.export(), err
}

// Terminate ends the instance at once. Its volumes are deleted or become
// available, as their flags say, with no Host.Unplug. From then on its
// requests get no reply, and after an hour DescribeInstances forgets it.
func (in *Instance) Terminate() {
	in.cloud.mu.Lock()
	defer in.cloud.mu.Unlock()
	in.terminate()
}

func (in *Instance) terminate() {
	c := in.cloud
	in.terminated, in.terminatedAt = true, cmp.Or(in.terminatedAt, time.Now())
	for _, v := range in.attachedVolumes() {
		doomed := v.attachment.deleteOnTermination
		c.endAttachment(v)
		if doomed {
			c.beginDelete(v)
		}
	}
}

// Stop makes the instance show as stopped. Its volumes stay attached, and its requests get no reply.
func (in *Instance) Stop() {
	in.cloud.mu.Lock()
	defer in.cloud.mu.Unlock()
	in.stopped = true
}

// Start undoes Stop. As on EC2, the launch time becomes now.
func (in *Instance) Start() {
	in.cloud.mu.Lock()
	defer in.cloud.mu.Unlock()
	in.stopped, in.launchTime = false, time.Now()
}

// SpotNotice announces in the metadata that the instance ends in two minutes.
// Ending it is left to Terminate.
func (in *Instance) SpotNotice() {
	in.cloud.mu.Lock()
	defer in.cloud.mu.Unlock()
	in.spotDeadline = time.Now().Add(2 * time.Minute)
}

// Calls counts this instance's share of Cloud.Calls.
func (in *Instance) Calls() map[string]int {
	in.cloud.mu.Lock()
	defer in.cloud.mu.Unlock()
	return maps.Clone(in.calls)
}

// MetadataCalls counts the requests to this instance's metadata service.
func (in *Instance) MetadataCalls() int {
	in.cloud.mu.Lock()
	defer in.cloud.mu.Unlock()
	return in.metadataCalls
}

// attachedVolumes returns the volumes that hold a slot, in any attachment state.
func (in *Instance) attachedVolumes() []*volume {
	return slices.DeleteFunc(slices.Clone(in.volumes), func(v *volume) bool { return v.attachment.instance != in })
}

func (c *Cloud) findInstance(id string) (*Instance, error) {
	if in := c.instances[id]; in != nil && !in.forgotten() {
		return in, nil
	}
	return nil, refuse("InvalidInstanceID.NotFound", "The instance ID '%s' does not exist", id)
}
