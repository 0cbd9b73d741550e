package target

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"highwater/internal/lab/fakeaws"
)

func TestAutoScalingUnderTheShippedPolicy(t *testing.T) {
	inAccount(t, AutoScalingSettings{LifecycleHook: "drain", Unprotect: true}, func(a account) {
		text, err := os.ReadFile("../../packaging/iam/server.json")
		a.must(err)
		policy, err := fakeaws.ParsePolicy(text)
		a.must(err)
		a.cloud.EnforceOutside(policy)
		g := a.cloud.AddScalingGroup(fakeaws.ScalingGroupSpec{Name: "bi-0", Max: 2, Hook: "drain", Protect: true})
		g.FailLaunches("no capacity")
		a.must(a.target.Start(a.Context(), 0))
		a.shows(time.Second, "0 graceful wanted whole", "no capacity")
		g.FailLaunches("")
		a.shows(5*time.Minute, "2 graceful ready wanted whole", "")
		a.must(a.target.Stop(a.Context(), 0))
		if left := a.after(2 * time.Hour)[0].Members; len(left) != 0 {
			a.Errorf("left: %+v", left)
		}
		allowed, denied := a.cloud.Accesses()
		// The statements for orphans allow DescribeInstances too.
		spare := slices.DeleteFunc(policy.Unneeded(allowed), func(s string) bool { return strings.Contains(s, "Orphans") })
		if len(denied) > 0 || !slices.Equal(spare, []string{"ReadGroups ec2:DescribeInstances"}) {
			a.Errorf("denied %+v, never needed %q", denied, spare)
		}

		a.cloud.AddScalingGroup(fakeaws.ScalingGroupSpec{Name: "web-0", Max: 2})
		a.target.shape.Warehouse = "web"
		a.refuses(a.target.Start(a.Context(), 0), "SetDesiredCapacity")
	})
}

func TestExecutorsMayMakeTheCallsThatTheManualGivesThem(t *testing.T) {
	a := account{T: t}
	text, err := os.ReadFile("../../packaging/iam/executor.json")
	a.must(err)
	policy, err := fakeaws.ParsePolicy(text)
	a.must(err)
	page, err := os.ReadFile("../../docs/targets/autoscaling.md")
	a.must(err)
	_, steps, _ := strings.Cut(string(page), "## Stopping without killing a query")
	var calls []fakeaws.Access
	for _, command := range regexp.MustCompile(`aws autoscaling ([a-z-]+)`).FindAllStringSubmatch(steps, -1) {
		call := fakeaws.Access{Action: "autoscaling:" + strings.ReplaceAll(command[1], "-", ""), Resource: "*"}
		if !strings.HasPrefix(command[1], "describe") {
			const groups = "arn:aws:autoscaling:us-east-1:" + fakeaws.Account + ":autoScalingGroup:1:autoScalingGroupName/"
			if call.Resource = groups + "web-0"; policy.Allows(call) {
				t.Errorf("%s is allowed on another group", call.Action)
			}
			call.Resource = groups + "bi-1"
		}
		if calls = append(calls, call); !policy.Allows(call) {
			t.Errorf("%s is denied", call.Action)
		}
	}
	if spare := policy.Unneeded(calls); len(spare) > 0 {
		t.Errorf("never needed: %q", spare)
	}
}
