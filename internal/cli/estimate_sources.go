package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/cloudwatch"
	"github.com/urfave/cli/v2"

	"highwater/ebs"
	"highwater/internal/api"
	"highwater/internal/input"
)

func estimateSourceFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "prometheus", Usage: "read node_exporter's metrics from the Prometheus at `URL`"},
		&cli.StringFlag{Name: "token-file", Usage: "send Prometheus the bearer token in `FILE`"},
		&cli.StringFlag{Name: "match", Usage: "ask Prometheus only for the series with these `MATCHERS`, such as job=\"workers\""},
		&cli.BoolFlag{Name: "cloudwatch", Usage: "read the CloudWatch agent's disk metrics"},
		&cli.StringFlag{Name: "region", Usage: "CloudWatch's `REGION`", DefaultText: "that of AWS_REGION or the profile"},
		&cli.StringFlag{Name: "namespace", Usage: "the CloudWatch agent's `NAMESPACE`", Value: "CWAgent"},
		&cli.StringFlag{Name: "days", Usage: "ask for this `NUMBER` of days, up to now", DefaultText: "30"},
		&cli.StringFlag{Name: "step", Usage: "ask for a reading for each `TIME`", DefaultText: "1h"},
	}
}

// readEstate returns a line for each source on how it was read.
func readEstate(c *cli.Context, set *input.Set, progress func(float64)) (read []string, err error) {
	sources := []bool{c.NArg() > 0, c.IsSet("prometheus"), c.Bool("cloudwatch")}
	if len(slices.DeleteFunc(sources, func(given bool) bool { return !given })) != 1 {
		return nil, usageError(c, errors.New("give files, --prometheus URL or --cloudwatch: one of the three"), false)
	}
	for i, file := range c.Args().Slice() {
		progress(float64(i) / float64(c.NArg()))
		if err := readInput(c, file, func(r io.Reader) error { return set.ReadFile(inputName(file), r, diskHints(c)) }); err != nil {
			return nil, err
		}
		read = append(read, inputName(file)+": "+set.Read)
	}
	if c.NArg() > 0 {
		if c.IsSet("days") || c.IsSet("step") {
			err = errors.New("--days and --step are for --prometheus and --cloudwatch: a file is read whole")
		}
		return read, err
	}
	p, err := askedPeriod(c, progress)
	if err != nil {
		return nil, err
	}
	name, ask := "Prometheus", askPrometheus
	if c.Bool("cloudwatch") {
		name, ask = "CloudWatch", askCloudWatch
	}
	if err := ask(c, set, p); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return []string{name + ": " + set.Read}, nil
}

func askedPeriod(c *cli.Context, progress func(float64)) (input.Period, error) {
	f, days, p := &flagReader{c: c}, 30, input.Period{Step: time.Hour, Progress: progress}
	if f.count("days", &days, 1); days > input.MaxDays {
		f.fail("days", fmt.Errorf("the limit is %d", input.MaxDays))
	}
	if f.time("step", &p.Step); p.Step < time.Minute || p.Step%time.Minute != 0 || p.Step > 24*time.Hour {
		f.fail("step", errors.New("it must be whole minutes, from 1m to 24h"))
	} else if c.Bool("cloudwatch") && (days >= 15 && p.Step%(5*time.Minute) != 0 || days >= 63 && p.Step%time.Hour != 0) {
		f.fail("step", errors.New("CloudWatch keeps minutes for 15 days, five minutes for 63 days, and then only hours"))
	}
	p.To = time.Now().Truncate(min(max(p.Step, time.Minute), time.Hour))
	p.From = p.To.Add(-time.Duration(days) * 24 * time.Hour)
	return p, f.err
}

func askPrometheus(c *cli.Context, set *input.Set, p input.Period) (err error) {
	server := input.Prometheus{URL: c.String("prometheus"), Match: c.String("match")}
	if file := c.String("token-file"); file != "" {
		if server.Token, err = api.ReadToken(file); err != nil {
			return err
		}
	}
	return set.ReadPrometheus(c.Context, server, p)
}

func askCloudWatch(c *cli.Context, set *input.Set, p input.Period) error {
	cfg, err := ebs.LoadConfig(c.Context)
	if err != nil {
		return err
	} else if cfg.Region = cmp.Or(c.String("region"), cfg.Region); cfg.Region == "" {
		return errors.New("no AWS region is set: pass --region, or set AWS_REGION")
	}
	return set.ReadCloudWatch(c.Context, cloudwatch.NewFromConfig(cfg), c.String("namespace"), p)
}
