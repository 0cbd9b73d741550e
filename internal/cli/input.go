package cli

import (
	"fmt"
	"io"
	"os"

	"github.com/urfave/cli/v2"

	"highwater/internal/input"
)

func inputName(file string) string {
	if file == "-" {
		return "standard input"
	}
	return file
}

// readInput opens a file, or standard input for "-", and names it in read's error.
func readInput(c *cli.Context, file string, read func(io.Reader) error) error {
	r := c.App.Reader
	if file != "-" {
		f, err := os.Open(file)
		if err != nil {
			return err
		}
		defer f.Close()
		if info, err := f.Stat(); err == nil && info.Size() > input.MaxBytes {
			return fmt.Errorf("%s: %w", file, input.ErrTooLarge)
		}
		r = f
	}
	if err := read(r); err != nil {
		return fmt.Errorf("%s: %w", inputName(file), err)
	}
	return nil
}

func diskFileFlags() []cli.Flag {
	column := func(name, what string) cli.Flag {
		return &cli.StringFlag{Name: name, Usage: "the CSV column of " + what + ", by `NAME` or number"}
	}
	return []cli.Flag{
		&cli.StringFlag{Name: "size", Usage: "the `SIZE` of today's disk, where the readings do not have it"},
		column("time-column", "times"), column("column", "used space"), column("free-column", "free space"),
		column("size-column", "the disk's size"), column("percent-column", "the percentage in use"),
		&cli.StringFlag{Name: "name-column", Usage: "further CSV columns that tell disks apart, as `NAME,NAME`"},
		&cli.StringFlag{Name: "unit", Usage: "the `UNIT` of bare sizes, such as KiB", DefaultText: "as the header says, else bytes"},
		&cli.StringFlag{Name: "time-unit", Usage: "the `UNIT` of bare times, such as minutes", DefaultText: "as the header says, else seconds"},
	}
}

func diskHints(c *cli.Context) input.Hints {
	return input.Hints{
		Time: c.String("time-column"), Used: c.String("column"), Free: c.String("free-column"), Size: c.String("size-column"),
		Percent: c.String("percent-column"), Names: c.String("name-column"), Unit: c.String("unit"), TimeUnit: c.String("time-unit"),
	}
}
