package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"highwater/agent/settings"
	"highwater/internal/api"
	"highwater/internal/migrate"
)

// installerFlag is a flag of amazon-ebs-autoscale's install.sh. key is its name in that tool's settings.
type installerFlag struct{ name, short, key, usage string }

func installerTable() []installerFlag {
	return []installerFlag{
		{"mountpoint", "m", "", "the mount's `PATH`, or else " + migrate.AutoscalePath},
		{"initial-device", "d", "", "as --device, but a volume is bought if the `DISK` is not there"},
		{"initial-size", "s", "initial_size", "as --size, in `GIB`"},
		{"file-system", "f", "filesystem", "the `FILESYSTEM`: lvm.ext4 or btrfs"},
		{"volume-type", "t", "volume.type", "the `TYPE` of new volumes"},
		{"volume-iops", "", "volume.iops", "their `IOPS`"},
		{"volume-throughput", "", "volume.throughput", "their throughput in `MIB/S`"},
		{"max-total-created-size", "", "limits.max_logical_volume_size", "as --max-size, in `GIB`"},
		{"max-attached-volumes", "", "limits.max_ebs_volume_count", "the mount's highest `COUNT` of volumes"},
		{"initial-utilization-threshold", "", "limits.initial_utilization_threshold", "keep use under this `PERCENT`"},
		{"min-ebs-volume-size", "", "limits.min_ebs_volume_size", "`GIB`, with no effect"},
		{"max-ebs-volume-size", "", "limits.max_ebs_volume_size", "`GIB`, with no effect"},
		{"imdsv2", "i", "imdsv2", "no effect"},
	}
}

func installerFlags() (flags []cli.Flag) {
	const category = "As in amazon-ebs-autoscale; any of these also sets mode 1777:"
	for _, f := range installerTable() {
		if short := strings.Fields(f.short); f.name == "imdsv2" {
			flags = append(flags, &cli.BoolFlag{Name: f.name, Aliases: short, Usage: f.usage, Category: category, DisableDefaultText: true})
		} else {
			flags = append(flags, &cli.StringFlag{Name: f.name, Aliases: short, Usage: f.usage, Category: category})
		}
	}
	return flags
}

// namesDevice is true for the installer's older form, MOUNTPOINT DEVICE. An unset variable leaves the device empty.
func namesDevice(c *cli.Context) bool {
	return c.NArg() == 2 && (c.Args().Get(1) == "" || strings.HasPrefix(c.Args().Get(1), "/dev/"))
}

func isInstallerLine(c *cli.Context) bool {
	return namesDevice(c) || slices.ContainsFunc(installerTable(), func(f installerFlag) bool { return c.IsSet(f.name) })
}

// initAsInstaller runs a line that was written for amazon-ebs-autoscale. Our own flags may be mixed in.
func initAsInstaller(c *cli.Context) error {
	path, device, err := installerPlaces(c)
	if err != nil {
		return err
	}
	cmd, err := initRequest(c, path)
	if err != nil {
		return err
	}
	values := map[string]migrate.Value{}
	for _, f := range installerTable() {
		if f.key != "" && c.IsSet(f.name) {
			values[f.key] = migrate.Value{Name: "--" + f.name, Text: c.String(f.name)}
		}
	}
	plan, err := migrate.Autoscale(values)
	if err != nil {
		return err
	}
	if err := mergePlan(&cmd, plan); err != nil {
		return err
	}
	printNotes(c, plan.Notes...)
	if cmd.Settings["volume.instance_tags"] == "" {
		printNotes(c, "the instance's tags are copied to volumes only with the setting volume.instance_tags")
	}
	if device == "" {
		return sendWithRetry(c, cmd)
	}
	// A name with no file may still be that of an attachment, which only the agent can tell.
	cmd.Device = settings.Resolve(device)
	_, missing := os.Stat(device)
	err = sendWithRetry(c, cmd)
	if err == nil || !errors.Is(missing, fs.ErrNotExist) || !strings.Contains(err.Error(), api.NoSuchDisk) {
		return err
	}
	printNotes(c, device+" is not there, so a volume is bought instead")
	cmd.Device = ""
	return sendWithRetry(c, cmd)
}

func installerPlaces(c *cli.Context) (path, device string, err error) {
	if c.NArg() > 1 && !namesDevice(c) {
		return "", "", usageError(c, fmt.Errorf("%q is one word too many", c.Args().Get(c.NArg()-1)), false)
	}
	path, pathErr := onlyOne("mount point", c.Args().First(), c.String("mountpoint"))
	device, deviceErr := onlyOne("device", c.Args().Get(1), c.String("initial-device"), c.String("device"))
	if err := cmp.Or(pathErr, deviceErr); err != nil {
		return "", "", err
	}
	if path == "" && (c.Args().Present() || c.IsSet("mountpoint")) {
		return "", "", usageError(c, errors.New("the mount's path is missing"), false)
	}
	path, err = filepath.Abs(cmp.Or(path, migrate.AutoscalePath))
	return settings.Resolve(path), device, err
}

func onlyOne(what string, given ...string) (string, error) {
	given = slices.Compact(slices.DeleteFunc(given, func(s string) bool { return s == "" }))
	if len(given) > 1 {
		return "", fmt.Errorf("the %s is given as both %q and %q: leave one out", what, given[0], given[1])
	}
	return cmp.Or(given...), nil
}

// mergePlan adds the installer's settings to those of our own flags, and refuses two answers to one question.
func mergePlan(cmd *api.Command, plan *migrate.Plan) (err error) {
	for key, value := range plan.Settings {
		_, given := cmd.Settings[key]
		switch {
		case given && key == "mode": // implied, not asked for
		case given, key == "size" && cmd.Size != 0, key == "filesystem" && cmd.Filesystem != "":
			return fmt.Errorf("%s is set by a flag of amazon-ebs-autoscale and by one of Highwater: leave one out", key)
		case key == "size":
			if cmd.Size, err = api.ParseSize(value); err != nil {
				return err
			}
		case key == "filesystem":
			cmd.Filesystem = value
		default:
			cmd.Settings[key] = value
		}
	}
	return nil
}
