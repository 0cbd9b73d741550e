package fakeaws

import (
	"slices"
	"strings"
)

type instanceType struct {
	name, hypervisor string
	vCPUs, memoryMiB int
	slots            int    // the first ENI and instance stores already taken off
	limitType        string // as the API reports it: Xen says shared, though ENIs take no slot
	instanceStore    bool
	baseMbps         int
	maxMbps          int
	baseIOPS         int
	maxIOPS          int
}

func instanceTypes() []instanceType {
	return []instanceType{
		{"m5.large", "nitro", 2, 8192, 27, "shared", false, 650, 4750, 3600, 18750},
		{"m7i.large", "nitro", 2, 8192, 32, "dedicated", false, 650, 10000, 3600, 40000},
		{"r5d.large", "nitro", 2, 16384, 26, "shared", true, 650, 4750, 3600, 18750},
		{"r5d.4xlarge", "nitro", 16, 131072, 25, "shared", true, 4750, 4750, 18750, 18750},
		{"m4.large", "xen", 2, 8192, 40, "shared", false, 450, 450, 3600, 3600},
	}
}

// InstanceTypes names the types that Launch accepts.
func InstanceTypes() []string {
	var names []string
	for _, t := range instanceTypes() {
		names = append(names, t.name)
	}
	return names
}

func findInstanceType(name string) (instanceType, bool) {
	for _, t := range instanceTypes() {
		if t.name == name {
			return t, true
		}
	}
	return instanceType{}, false
}

// FreeSlots is how many more volumes can be attached.
func (in *Instance) FreeSlots() int {
	in.cloud.mu.Lock()
	defer in.cloud.mu.Unlock()
	return in.freeSlots()
}

func (in *Instance) freeSlots() int {
	limit := in.kind.slots
	if in.kind.limitType == "shared" && in.kind.hypervisor == "nitro" {
		limit -= in.enis - 1
	}
	return limit - len(in.attachedVolumes())
}

// checkAttach says why the instance cannot take one more volume as device.
func (in *Instance) checkAttach(device string) error {
	switch {
	case in.terminated:
		return refuse("IncorrectState", "Instance '%s' is not 'running'.", in.ID)
	case !legalDevice(device):
		return invalid("Value (%s) for parameter device is invalid. %[1]s is not a valid EBS device name.", device)
	case in.deviceTaken(device):
		return errNameTaken(device)
	case in.freeSlots() <= 0:
		return errNoSlot(in)
	}
	return nil
}

func errNameTaken(device string) error {
	return invalid("Invalid value '%s' for unixDevice. Attachment point %[1]s is already in use", device)
}

func errNoSlot(in *Instance) error {
	return refuse("AttachmentLimitExceeded", "Instance '%s' has reached its limit of attached volumes.", in.ID)
}

// legalDevice accepts /dev/sd[a-z], /dev/xvd[a-z] and /dev/xvdaa to /dev/xvddx.
func legalDevice(device string) bool {
	letter := func(s string) bool { return len(s) == 1 && s >= "a" && s <= "z" }
	if s, ok := strings.CutPrefix(device, "/dev/sd"); ok {
		return letter(s)
	}
	s, ok := strings.CutPrefix(device, "/dev/xvd")
	return ok && (letter(s) || len(s) == 2 && s >= "aa" && s <= "dx" && letter(s[1:]))
}

func (in *Instance) deviceTaken(device string) bool {
	canonical := func(name string) string {
		if in.kind.hypervisor == "xen" {
			return strings.Replace(name, "/dev/sd", "/dev/xvd", 1)
		}
		return name
	}
	return slices.ContainsFunc(in.volumes, func(v *volume) bool {
		return v.attachment.instance == in && canonical(v.attachment.device) == canonical(device)
	})
}

func (in *Instance) freeDevice() string {
	for _, prefix := range []string{"/dev/sd", "/dev/xvdb", "/dev/xvdc"} {
		for letter := 'f'; letter <= 'z'; letter++ {
			if name := prefix + string(letter); !in.deviceTaken(name) {
				return name
			}
		}
	}
	return ""
}
