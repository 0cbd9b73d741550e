package ebs

import (
	"errors"
	"fmt"
	"strings"
)

// Spec is everything about a volume except its size. Zero IOPS or throughput means the type's baseline.
type Spec struct {
	Type       string `json:"type"`
	IOPS       int    `json:"iops,omitempty"`
	Throughput int    `json:"throughput,omitempty"` // MiB/s
	Encrypted  bool   `json:"encrypted"`
	KMSKey     string `json:"kms_key,omitempty"`
}

const (
	gp3IOPS       = 3000
	gp3Throughput = 125
	gp3MaxSpeed   = 2000
	// gp2FullSpeed is the size from which a gp2 volume sustains 250 MiB/s and 1,000 IOPS without burst credits.
	gp2FullSpeed = 334
)

// volumeType holds EBS's limits for one type, and its us-east-1 prices in dollars a month.
type volumeType struct {
	minGiB, maxGiB               int
	minIOPS, maxIOPS, iopsPerGiB int
	perGiB, perIOPS              float64
}

func typeOf(name string) (volumeType, bool) {
	switch name {
	case "gp3":
		return volumeType{1, 65536, gp3IOPS, 80000, 500, 0.08, 0.005}, true
	case "gp2":
		return volumeType{1, 16384, 0, 0, 0, 0.10, 0}, true
	case "io1":
		return volumeType{4, 16384, 100, 64000, 50, 0.125, 0.065}, true
	case "io2":
		return volumeType{4, 65536, 100, 256000, 1000, 0.125, 0.065}, true
	case "st1":
		return volumeType{125, 16384, 0, 0, 0, 0.045, 0}, true
	case "sc1":
		return volumeType{125, 16384, 0, 0, 0, 0.015, 0}, true
	case "standard":
		return volumeType{1, 1024, 0, 0, 0, 0.05, 0}, true
	}
	return volumeType{}, false
}

// CheckType reports a name that is no volume type.
func CheckType(name string) error {
	if _, ok := typeOf(name); !ok {
		return fmt.Errorf("%q is not an EBS volume type: use gp3, gp2, io1, io2, st1, sc1 or standard", name)
	}
	return nil
}

// Validate reports a combination that EC2 would refuse at any size.
func (s Spec) Validate() error {
	t, ok := typeOf(s.Type)
	switch {
	case !ok:
		return CheckType(s.Type)
	case s.IOPS != 0 && t.maxIOPS == 0:
		return fmt.Errorf("%s volumes take no iops: remove it, or use gp3", s.Type)
	case s.IOPS == 0 && strings.HasPrefix(s.Type, "io"):
		return fmt.Errorf("%s volumes need iops: set it between %d and %d", s.Type, t.minIOPS, t.maxIOPS)
	case s.IOPS != 0 && (s.IOPS < t.minIOPS || s.IOPS > t.maxIOPS):
		return fmt.Errorf("%d iops is out of range for %s: use %d to %d", s.IOPS, s.Type, t.minIOPS, t.maxIOPS)
	case s.Throughput != 0 && s.Type != "gp3":
		return fmt.Errorf("%s volumes take no throughput: remove it, or use gp3", s.Type)
	case s.Throughput != 0 && (s.Throughput < gp3Throughput || s.Throughput > gp3MaxSpeed):
		return fmt.Errorf("a throughput of %d is out of range: use %d to %d MiB/s", s.Throughput, gp3Throughput, gp3MaxSpeed)
	case 4*s.Throughput > max(s.IOPS, gp3IOPS):
		return fmt.Errorf("a throughput of %d MiB/s needs more iops: set at least %d", s.Throughput, 4*s.Throughput)
	case s.KMSKey != "" && !s.Encrypted:
		return errors.New("a KMS key needs encryption: remove one of kms_key and encrypted")
	}
	return nil
}

// Sizes gives the smallest and the largest volume, in GiB, that EC2 sells with this type and these IOPS.
func (s Spec) Sizes() (minGiB, maxGiB int) {
	t, _ := typeOf(s.Type)
	if t.iopsPerGiB > 0 && (s.Type != "gp3" || s.IOPS > gp3IOPS) {
		return max(t.minGiB, (s.IOPS+t.iopsPerGiB-1)/t.iopsPerGiB), t.maxGiB
	}
	return t.minGiB, t.maxGiB
}

// Speed is the most that one volume can write, in bytes per second.
func (s Spec) Speed(gib int) float64 {
	mib := 90.0
	switch s.Type {
	case "gp3":
		mib = float64(max(s.Throughput, gp3Throughput))
	case "gp2":
		mib = 250
		if gib <= gp2FullSpeed/2 {
			mib = 128
		}
	case "io1":
		mib = min(float64(s.IOPS)/4, 1000)
	case "io2":
		mib = min(float64(s.IOPS)/4, 4000)
	case "st1":
		mib = min(250*float64(gib)/1024, 500)
	case "sc1":
		mib = min(80*float64(gib)/1024, 250)
	}
	return mib * (1 << 20)
}

// MonthlyCost is the list price of one volume in us-east-1, in dollars.
func (s Spec) MonthlyCost(gib int) float64 { return Prices{}.Monthly(s, gib) }

// orderable drops what EC2 reports for a volume but refuses in an order, such as gp2's IOPS.
func (s Spec) orderable() Spec {
	if t, _ := typeOf(s.Type); t.maxIOPS == 0 {
		s.IOPS = 0
	}
	if s.Type != "gp3" {
		s.Throughput = 0
	}
	return s
}

// VolumeOptions are an operator's settings for new volumes. A zero field is unset.
type VolumeOptions struct {
	Type             string
	IOPS, Throughput int
	Encrypted        *bool
	KMSKey           string
	Tags             map[string]string
}

// Over fills the unset options from base.
func (w VolumeOptions) Over(base Spec) Spec {
	s := base
	if w.Type != "" && w.Type != s.Type {
		s.Type, s.IOPS, s.Throughput = w.Type, 0, 0
	}
	if w.IOPS != 0 {
		s.IOPS = w.IOPS
	}
	if w.Throughput != 0 {
		s.Throughput = w.Throughput
	}
	if w.KMSKey != "" {
		s.Encrypted, s.KMSKey = true, w.KMSKey
	}
	if w.Encrypted != nil && !*w.Encrypted {
		s.KMSKey = w.KMSKey
	}
	if w.Encrypted != nil {
		s.Encrypted = *w.Encrypted
	}
	return s
}

// DefaultSpec is for a mount that has no volume to copy settings from.
func DefaultSpec() Spec { return Spec{Type: "gp3", Encrypted: true} }
