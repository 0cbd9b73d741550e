package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"highwater/agent/settings"
	"highwater/internal/api"
	"highwater/trend"
)

func configCommand() *cli.Command {
	return &cli.Command{
		Name: "config", Usage: "work with settings files; needs no agent, root or AWS",
		Subcommands: []*cli.Command{{
			Name: "check", Usage: "check a settings file, and show what it means for each mount", ArgsUsage: "[FILE]",
			Flags:  []cli.Flag{&cli.BoolFlag{Name: "quiet", Usage: "print errors only", DisableDefaultText: true}},
			Action: checkConfig,
		}, importCommand()},
	}
}

type mountSummary struct {
	// Path is empty for the defaults.
	Path          string            `json:"path"`
	MaxBytes      api.Size          `json:"max_bytes"`
	MaxUsed       float64           `json:"max_used"`
	MinFree       api.Size          `json:"min_free_bytes"`
	FixedTrigger  bool              `json:"fixed_trigger"`
	TrendTrigger  bool              `json:"trend_trigger"`
	MaxInodes     float64           `json:"max_inodes_used"`
	Strategy      trend.Strategy    `json:"strategy"`
	ModifyAdopted bool              `json:"modify_adopted"`
	VolumeType    string            `json:"volume_type,omitempty"`
	IOPS          int               `json:"volume_iops,omitempty"`
	Throughput    int               `json:"volume_throughput,omitempty"`
	Encrypted     *bool             `json:"volume_encrypted,omitempty"`
	KMSKey        string            `json:"volume_kms_key,omitempty"`
	Tags          map[string]string `json:"volume_tags,omitempty"`
	InstanceTags  bool              `json:"volume_instance_tags"`
	MaxVolumes    int               `json:"max_volumes,omitempty"`
	MaxHold       float64           `json:"max_hold_seconds"`
	Create        bool              `json:"create"`
	Size          api.Size          `json:"size_bytes,omitempty"`
	Filesystem    string            `json:"filesystem"`
	Keep          bool              `json:"keep"`
	Owner         string            `json:"owner,omitempty"`
	Mode          string            `json:"mode,omitempty"`
	Shrink        bool              `json:"shrink"`
	Shrinkable    bool              `json:"shrinkable"`
	// Stripes is a number or auto, as in the file.
	Stripes       string `json:"stripes"`
	InstanceStore string `json:"instance_store,omitempty"`
}

func checkConfig(c *cli.Context) error {
	if c.NArg() > 1 {
		return usageError(c, fmt.Errorf("%q is one file too many", c.Args().Get(1)), false)
	}
	file := cmp.Or(c.Args().First(), settings.DefaultPath)
	s, err := settings.Load(file)
	if err != nil || c.Bool("quiet") {
		return err
	}
	var mounts []mountSummary
	for _, path := range append([]string{""}, s.Paths()...) {
		m, err := s.For(path, nil)
		if err != nil {
			return err
		}
		mounts = append(mounts, mountSummary{
			path, api.Size(m.MaxSize), m.Policy.MaxUsed, api.Size(m.Policy.MinFree),
			m.Policy.Fixed, m.Policy.Trend, m.Policy.MaxInodesUsed, m.Strategy, m.ModifyAdopted,
			m.Volume.Type, m.Volume.IOPS, m.Volume.Throughput, m.Volume.Encrypted, m.Volume.KMSKey, m.Volume.Tags,
			m.InstanceTags, m.MaxVolumes, m.MaxHold.Seconds(), m.Create && path != "", api.Size(m.Making.Size),
			m.Making.Filesystem, m.Making.Keep, m.Making.Owner, m.Making.Mode,
			m.Shrink, m.Making.Shrinkable, stripesText(m.Making.Stripes), m.Making.InstanceStore,
		})
	}
	if c.Bool("json") {
		return printJSON(c, map[string]any{"observe_only": s.ObserveOnly, "debug": s.Debug, "metrics_listen": s.MetricsListen, "mounts": mounts})
	}
	t := newTable(c.App.Writer)
	fmt.Fprintln(t, "The settings are valid.\n\nMOUNT\tMAX SIZE\tMAX USED\tMIN FREE\tFIXED\tTREND\tSHRINK\tMAX HOLD\tSTRATEGY\tVOLUME TYPE")
	for _, m := range mounts {
		fmt.Fprintf(t, "%s\t%s\t%.4g%%\t%s\t%t\t%t\t%t\t%g s\t%s\t%s\n",
			cmp.Or(m.Path, "(defaults)"), m.MaxBytes, 100*m.MaxUsed, m.MinFree, m.FixedTrigger,
			m.TrendTrigger, m.Shrink, m.MaxHold, m.Strategy, cmp.Or(m.VolumeType, "as the mount's, else gp3"))
	}
	for _, m := range mounts {
		if m.Create {
			fmt.Fprintf(t, "\n%s\n", m.making())
		}
	}
	return t.Flush()
}

func (m mountSummary) making() string {
	size, fate := "the default size", "are deleted with the instance"
	if m.Size > 0 {
		size = m.Size.String()
	}
	if m.InstanceStore == api.StoreScratch {
		size = "its local disks' worth"
	}
	if m.Keep {
		fate = "outlive the instance"
	}
	mode := cmp.Or(strings.TrimPrefix(m.Mode, "0"), "0755")
	return fmt.Sprintf("The agent makes %s: %s of %s, owner %s, mode %s. Its volumes %s.%s",
		m.Path, size, m.Filesystem, cmp.Or(m.Owner, "root"), mode, fate, m.layout())
}

func (m mountSummary) layout() (text string) {
	switch m.Stripes {
	case "1":
	case "auto":
		text = " It has as many stripes as the instance's EBS bandwidth feeds."
	default:
		text = " It has " + m.Stripes + " stripes."
	}
	switch m.InstanceStore {
	case api.StoreScratch:
		text += " It fills instance store before it buys EBS, so a stop and start empties it."
	case api.StoreCache:
		text += " Instance store is its write-through cache."
	}
	if m.Shrink && !m.Shrinkable && m.Filesystem != "btrfs" {
		text += " It will not shrink: an XFS or ext4 needs shrinkable: true when it is made."
	}
	return text
}

func stripesText(n int) string {
	if n == settings.AutoStripes {
		return "auto"
	}
	return strconv.Itoa(max(1, n))
}
