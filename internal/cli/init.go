package cli

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"highwater/agent/settings"
	"highwater/internal/api"
)

func initCommand() *cli.Command {
	return &cli.Command{
		Name: "init", Usage: "make a new mount that grows: volumes, LVM and filesystem", ArgsUsage: "PATH",
		Flags: append([]cli.Flag{
			&cli.StringFlag{Name: "size", Usage: "the first `SIZE`", DefaultText: "100GiB"},
			&cli.StringFlag{Name: "fs", Usage: "the `FILESYSTEM`: xfs, ext4 or btrfs", DefaultText: "xfs"},
			&cli.BoolFlag{Name: "keep", Usage: "let the volumes outlive the instance", DisableDefaultText: true},
			&cli.StringFlag{Name: "owner", Usage: "give the mount to `USER[:GROUP]`", DefaultText: "root"},
			&cli.StringFlag{Name: "mode", Usage: "the mount's octal `MODE`", DefaultText: "0755"},
			&cli.StringFlag{Name: "device", Usage: "begin on this blank `DISK`, and buy only when it fills"},
			&cli.StringFlag{
				Name: "stripes", Usage: "spread the data over `N` volumes, or with auto as many as the instance's EBS bandwidth feeds",
				DefaultText: "1",
			},
			&cli.StringFlag{
				Name:  "instance-store",
				Usage: "`USE` the instance's blank local disks: scratch fills them before any EBS is bought, cache puts them before EBS",
			},
			timeoutFlag(),
		}, append(settingFlags(), installerFlags()...)...),
		Action: func(c *cli.Context) error {
			if isInstallerLine(c) {
				return initAsInstaller(c)
			}
			path, err := pathArg(c, true)
			if err != nil {
				return err
			}
			cmd, err := initRequest(c, path)
			if err != nil {
				return err
			}
			return sendWithRetry(c, cmd)
		},
	}
}

func initRequest(c *cli.Context, path string) (cmd api.Command, err error) {
	cmd = api.Command{Verb: api.Init, Path: path, Filesystem: strings.ToLower(c.String("fs")), Keep: c.Bool("keep")}
	if c.IsSet("device") {
		cmd.Device = settings.Resolve(c.String("device"))
	}
	if cmd.Settings, err = givenSettings(c); err != nil {
		return cmd, err
	} else if c.Bool("shrink") {
		cmd.Settings["shrinkable"] = "true"
	}
	cmd.Size, err = sizeFlag(c, "size")
	return cmd, err
}

func adoptCommand() *cli.Command {
	return &cli.Command{
		Name: "adopt", Usage: "watch and grow a mount that exists: on a volume, a partition or LVM, / included", ArgsUsage: "PATH",
		Description: "A mount that is not on LVM grows by enlarging its EBS volume, and handing it over is your consent to that.",
		Flags:       append(settingFlags(), timeoutFlag()),
		Action: func(c *cli.Context) error {
			cmd, err := commandWithSettings(c, api.Adopt)
			if err != nil {
				return err
			}
			return sendWithRetry(c, cmd)
		},
	}
}

func settingFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "max-size", Usage: "never grow past `SIZE`", DefaultText: "8TiB; for /, 512GiB"},
		&cli.BoolFlag{Name: "shrink", Usage: "give space back when use has stayed low", DisableDefaultText: true},
		&cli.StringSliceFlag{Name: "set", Usage: "any other setting of this mount as `KEY=VALUE`, such as volume.type=st1", KeepSpace: true},
	}
}

func commandWithSettings(c *cli.Context, verb api.Verb) (api.Command, error) {
	path, err := pathArg(c, true)
	if err != nil {
		return api.Command{}, err
	}
	given, err := givenSettings(c)
	return api.Command{Verb: verb, Path: path, Settings: given}, err
}

func givenSettings(c *cli.Context) (map[string]string, error) {
	given := map[string]string{}
	for _, pair := range c.StringSlice("set") {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, fmt.Errorf("--set: %q lacks a value: write it like max_used=80%%", pair)
		}
		given[key] = value
	}
	for _, flag := range []string{"max-size", "owner", "mode"} {
		if c.IsSet(flag) {
			given[strings.ReplaceAll(flag, "-", "_")] = c.String(flag)
		}
	}
	for _, flag := range []string{"stripes", "instance-store"} {
		if c.IsSet(flag) {
			given[strings.ReplaceAll(flag, "-", "_")] = strings.ToLower(c.String(flag))
		}
	}
	if c.IsSet("shrink") {
		given["shrink"] = strconv.FormatBool(c.Bool("shrink"))
	}
	return given, nil
}
