package migrate

import (
	"fmt"
	"strconv"
	"strings"

	"highwater/agent/settings"
	"highwater/ebs"
	"highwater/internal/yamlfile"
)

// AutoscalePath is where amazon-ebs-autoscale mounts unless it is told otherwise.
const AutoscalePath = "/scratch"

// autoscaleIOPS is its installer's default. Highwater has none for io1 and io2.
const autoscaleIOPS = "3000"

func autoscaleRules() map[string]rule {
	steps := noEqual("each step is sized from the fill rate, the free slots and max_size")
	names := noEqual("init picks unique names, and adopt finds the existing ones")
	logs := noEqual("the agent logs to the journal")
	return map[string]rule{
		"mountpoint":         mountPoint,
		"filesystem":         filesystem,
		"initial_size":       size("size"), // a flag only
		"imdsv2":             noEqual("IMDSv2 is always used"),
		"lvm.volume_group":   names,
		"lvm.logical_volume": names,
		"volume.type":        volumeType,
		"volume.iops":        count("volume.iops"),
		"volume.throughput":  count("volume.throughput"),
		"volume.encrypted":   encrypted,
		"detection_interval": noEqual("the agent paces its own readings"),

		"limits.min_ebs_volume_size":           steps,
		"limits.max_ebs_volume_size":           steps,
		"limits.max_logical_volume_size":       size("max_size"),
		"limits.max_ebs_volume_count":          count("max_volumes"),
		"limits.initial_utilization_threshold": threshold,
		"logging.log_file":                     logs,
		"logging.log_interval":                 logs,
	}
}

// Autoscale translates amazon-ebs-autoscale's settings, given by their dotted keys in its file.
func Autoscale(values map[string]Value) (*Plan, error) {
	// Its mounts always have this mode, and jobs that are not root depend on it.
	p := &Plan{Source: "amazon-ebs-autoscale", Settings: settings.Layer{"mode": "1777"}}
	if err := p.apply(autoscaleRules(), values); err != nil {
		return nil, err
	}
	// It carries IOPS and throughput for every type, and uses them only where they apply.
	kind := p.Settings["volume.type"]
	provisioned := strings.HasPrefix(kind, "io")
	for _, key := range []string{"volume.iops", "volume.throughput"} {
		if applies := kind == "" || kind == "gp3" || provisioned && key == "volume.iops"; !applies && p.Settings[key] != "" {
			delete(p.Settings, key)
			p.note(values[key], "left out, since %s volumes do not take it", kind)
		}
	}
	if provisioned && p.Settings["volume.iops"] == "" {
		p.Settings["volume.iops"] = autoscaleIOPS
		p.note(values["volume.type"], "%s volumes need IOPS, and get %s as before", kind, autoscaleIOPS)
	}
	return p, nil
}

// autoscaleFile also keeps the copying of tags. A command line cannot: init would fail under the default policy.
func autoscaleFile(values map[string]Value) (*Plan, error) {
	p, err := Autoscale(values)
	if err != nil {
		return nil, err
	}
	p.Settings["volume.instance_tags"] = "true"
	p.note(Value{Name: "volume.instance_tags"},
		"copies the instance's tags as before, and needs ec2:DescribeInstances: agentctl iam FILE prints the policy")
	return p, nil
}

func mountPoint(p *Plan, v Value) (err error) {
	p.Path, err = settings.CleanPath(v.Text)
	return err
}

func filesystem(p *Plan, v Value) error {
	name := strings.TrimPrefix(strings.ToLower(v.Text), "lvm.")
	switch name {
	case "btrfs":
		p.note(v, "a new btrfs is made on LVM; an existing one on plain disks cannot be adopted")
	case "ext4", "xfs":
	default:
		return fmt.Errorf("%.40q is not a known filesystem: use lvm.ext4, btrfs or xfs", v.Text)
	}
	p.Settings["filesystem"] = name
	return nil
}

func volumeType(p *Plan, v Value) error {
	p.Settings["volume.type"] = strings.ToLower(v.Text)
	return ebs.CheckType(p.Settings["volume.type"])
}

func encrypted(p *Plan, v Value) error {
	on, err := yamlfile.ParseBool(strings.TrimSuffix(v.Text, ".0"))
	p.Settings["volume.encrypted"] = strconv.FormatBool(on)
	return err
}

func threshold(p *Plan, v Value) error {
	percent, err := percentage(v.Text)
	if err != nil {
		return err
	}
	if p.setMaxUsed(v, percent); percent < 90 {
		p.note(v, "as max_used it holds for good, not only for the first three volumes; "+
			"the default, 90%%, costs less and still grows early for a fast writer")
	}
	return nil
}
