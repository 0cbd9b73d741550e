package main

import (
	"cmp"
	"errors"
	"strings"

	"github.com/urfave/cli/v2"

	"highwater/controlplane/settings"
	"highwater/internal/iam"
	"highwater/internal/unattached"
)

func iamCommand() *cli.Command {
	return &cli.Command{
		Name: "iam", Usage: "print the IAM policy that a settings file needs", ArgsUsage: "[FILE]", HideHelpCommand: true,
		Flags: []cli.Flag{&cli.BoolFlag{Name: "executors", Usage: "print the policy for instances that drain under a lifecycle_hook instead"}},
		Action: func(c *cli.Context) error {
			if c.NArg() > 1 {
				return errors.New("iam takes one FILE, after any flag")
			}
			config, _ := given(c, "config")
			s, err := settings.Load(cmp.Or(c.Args().First(), config, settings.DefaultPath))
			if err != nil {
				return err
			}
			policy, err := policyFor(s, c.Bool("executors"))
			if err != nil {
				return err
			}
			return policy.Write(c.App.Writer)
		},
	}
}

func policyFor(s *settings.Settings, executors bool) (iam.Policy, error) {
	regions, err := unattached.ParseRegions(s.Orphans.Regions)
	if err != nil {
		return iam.Policy{}, err
	}
	needs := iam.Server{OrphanRegions: regions}
	for _, w := range s.Warehouses {
		t := w.Target.AutoScaling
		if t == nil {
			continue
		}
		most := 0
		if bound := cmp.Or(w.MaxGroups, w.MaxExecutors); bound != nil {
			most = *bound // there are never more groups than executors
		}
		needs.Warehouses = append(needs.Warehouses, iam.Warehouse{
			Groups: strings.ReplaceAll(cmp.Or(t.Name, "{warehouse}-{group}"), "{warehouse}", w.Name), Region: t.Region, MaxGroups: most,
			Hook: t.LifecycleHook != "", Unprotect: t.Unprotect, ObserveOnly: w.ObserveOnly,
		})
	}
	policy, callers := needs.Policy(), "only orphans.regions and Auto Scaling targets call AWS"
	if executors {
		policy, callers = needs.ExecutorPolicy(), "executors need one only under an Auto Scaling target's lifecycle_hook"
	}
	if len(policy.Statement) == 0 {
		return policy, errors.New("these settings need no IAM policy: " + callers)
	}
	return policy, nil
}
