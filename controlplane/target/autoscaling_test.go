package target

import (
	"context"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"go.yaml.in/yaml/v3"

	"highwater/internal/lab/fakeaws"
	"highwater/internal/warehouse"
)

// account is warehouse bi, of at most two groups of two, on the stand-in.
type account struct {
	*testing.T
	cloud  *fakeaws.Cloud
	target *autoScaling
}

func inAccount(t *testing.T, s AutoScalingSettings, test func(a account)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		cloud := fakeaws.New(fakeaws.Options{PageSize: 1})
		defer cloud.Close()
		cfg := aws.Config{
			Region: fakeaws.Region, BaseEndpoint: aws.String("http://aws.invalid"), HTTPClient: cloud.Client(),
			Credentials: credentials.NewStaticCredentialsProvider("test", "test", ""),
		}
		test(account{t, cloud, openAutoScaling(cfg, s, Shape{Warehouse: "bi", Executors: 2, MaxGroups: 2})})
	})
}

func (a account) must(err error) {
	a.Helper()
	if err != nil {
		a.Fatal(err)
	}
}

func (a account) after(d time.Duration) []warehouse.Supply {
	a.Helper()
	time.Sleep(d)
	synctest.Wait()
	groups, err := a.target.Groups(a.Context())
	a.must(err)
	return groups
}

// shows checks group 0 after a while.
func (a account) shows(d time.Duration, want, trouble string) warehouse.Supply {
	a.Helper()
	s := a.after(d)[0]
	words := []string{fmt.Sprint(len(s.Members))}
	for word, set := range map[string]bool{"wanted": s.Wanted, "whole": s.Whole, "ready": s.Ready, "graceful": s.Graceful} {
		if set {
			words = append(words, word)
		}
	}
	slices.Sort(words)
	if got := strings.Join(words, " "); got != want || !strings.Contains(s.Trouble, trouble) || trouble == "" && s.Trouble != "" {
		a.Fatalf("got %q with trouble %q, want %q with %q", got, s.Trouble, want, trouble)
	}
	return s
}

func (a account) refuses(err error, want string) {
	a.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		a.Fatalf("got %v, want an error with %q", err, want)
	}
}

func TestAutoScalingStartsAndStopsOnce(t *testing.T) {
	inAccount(t, AutoScalingSettings{}, func(a account) {
		g := a.cloud.AddScalingGroup(fakeaws.ScalingGroupSpec{Name: "bi-0", Max: 2})
		other := a.cloud.AddScalingGroup(fakeaws.ScalingGroupSpec{Name: "bi-1", Max: 2, Desired: 2})
		a.shows(0, "0", "")
		a.must(a.target.Start(a.Context(), 0))
		a.must(a.target.Start(a.Context(), 0))
		a.shows(0, "2 wanted whole", "")
		lookUps := a.cloud.Calls()["DescribeInstances"]
		s := a.shows(time.Minute, "2 ready wanted whole", "")
		for _, m := range g.Members() {
			hosts := []string{m.PrivateIP, m.PrivateDNS, strings.TrimSuffix(m.PrivateDNS, ".ec2.internal")}
			if !slices.ContainsFunc(s.Members, func(got warehouse.Member) bool {
				return got.Instance == m.Instance.ID && got.Ready && slices.Equal(got.Hosts, hosts)
			}) {
				a.Errorf("%s at %v is not in %+v", m.Instance.ID, hosts, s.Members)
			}
		}
		a.must(a.target.Stop(a.Context(), 0))
		a.must(a.target.Stop(a.Context(), 0))
		a.shows(0, "2", "")
		a.shows(time.Minute, "0", "")
		if calls := a.cloud.Calls(); calls["SetDesiredCapacity"] != 2 || calls["DescribeInstances"] != lookUps || other.Desired() != 2 {
			a.Errorf("calls: %v, and the other group has %d", calls, other.Desired())
		}
	})
}

func TestAutoScalingDoesNotCountEndingInstancesAsReady(t *testing.T) {
	inAccount(t, AutoScalingSettings{}, func(a account) {
		g := a.cloud.AddScalingGroup(fakeaws.ScalingGroupSpec{Name: "bi-0", Max: 2, Desired: 2})
		a.shows(time.Minute, "2 ready wanted whole", "")
		g.Sicken(g.Members()[0].Instance.ID)
		a.shows(0, "2 wanted whole", "")
		a.shows(2*time.Minute, "2 ready wanted whole", "")
		a.must(a.target.Stop(a.Context(), 0))
		a.must(a.target.Start(a.Context(), 0))
		a.shows(0, "4 wanted whole", "")
	})
}

func TestAutoScalingCompletesAGroupAndNeverTrimsOne(t *testing.T) {
	inAccount(t, AutoScalingSettings{}, func(a account) {
		part := a.cloud.AddScalingGroup(fakeaws.ScalingGroupSpec{Name: "bi-0", Max: 5, Desired: 1})
		large := a.cloud.AddScalingGroup(fakeaws.ScalingGroupSpec{Name: "bi-1", Max: 5, Desired: 4})
		a.shows(time.Minute, "1 wanted", "")
		a.must(a.target.Start(a.Context(), 0))
		a.must(a.target.Start(a.Context(), 1))
		if part.Desired() != 2 || large.Desired() != 4 {
			a.Errorf("desired %d and %d, want 2 and 4", part.Desired(), large.Desired())
		}
	})
}

func TestAutoScalingListsLeftoversButNoStrangers(t *testing.T) {
	inAccount(t, AutoScalingSettings{}, func(a account) {
		for name, desired := range map[string]int{
			"bi-1": 0, "bi-2": 0, "bi-4": 2, "bi-49": 1, "bi-50": 1, "bi-2024": 2, "bi-03": 2, "bi-3-0": 2,
		} {
			a.cloud.AddScalingGroup(fakeaws.ScalingGroupSpec{Name: name, Max: 2, Desired: desired})
		}
		var indexes []int
		for _, s := range a.after(time.Minute) {
			indexes = append(indexes, s.Index)
		}
		if want := []int{0, 1, 4, 49, 50}; !slices.Equal(indexes, want) {
			a.Errorf("got groups %v, want %v", indexes, want)
		}
		a.shows(0, "0", "no Auto Scaling group bi-0 in us-east-1")
		a.refuses(a.target.Start(a.Context(), 0), "no Auto Scaling group bi-0")
		a.must(a.target.Stop(a.Context(), 0))
	})
}

func TestAutoScalingShowsWhyALaunchFailed(t *testing.T) {
	inAccount(t, AutoScalingSettings{}, func(a account) {
		g := a.cloud.AddScalingGroup(fakeaws.ScalingGroupSpec{Name: "bi-0", Max: 2})
		g.FailLaunches("We currently do not have sufficient r5d.4xlarge capacity <here>")
		a.must(a.target.Start(a.Context(), 0))
		a.shows(5*time.Minute, "0 wanted whole", "sufficient r5d.4xlarge capacity <here>")
		g.FailLaunches("")
		a.shows(time.Minute, "2 wanted whole", "")
		a.must(a.cloud.Inject(fakeaws.Fault{Kind: fakeaws.Denied, Action: "DescribeScalingActivities"}))
		a.shows(0, "2 wanted whole", "not authorized to perform: autoscaling:DescribeScalingActivities")
		a.shows(time.Minute, "2 ready wanted whole", "")
	})
}

func TestAutoScalingShowsACancelledLaunchBehindItsRetry(t *testing.T) {
	inAccount(t, AutoScalingSettings{}, func(a account) {
		g := a.cloud.AddScalingGroup(fakeaws.ScalingGroupSpec{Name: "bi-0", Max: 2})
		g.CancelLaunches("Instance became unhealthy while waiting for instance to be in InService state.")
		a.must(a.target.Start(a.Context(), 0))
		a.shows(time.Second, "2 wanted whole", "")
		a.shows(45*time.Second, "4 wanted whole", "bi-0 failed: Instance became unhealthy")
		a.must(a.target.Stop(a.Context(), 0))
		g.CancelLaunches("")
		a.shows(time.Hour, "0", "")
		a.must(a.target.Start(a.Context(), 0))
		a.shows(time.Second, "2 wanted whole", "")
	})
}

func TestAutoScalingAsksAgainForAMissingDNSName(t *testing.T) {
	for state, wait := range map[ec2types.InstanceStateName]time.Duration{"pending": 0, "running": time.Minute} {
		inAccount(t, AutoScalingSettings{}, func(a account) {
			a.cloud.AddScalingGroup(fakeaws.ScalingGroupSpec{Name: "bi-0", Max: 1, Desired: 1})
			describe := a.target.call.instances
			a.target.call.instances = func(
				ctx context.Context, in *ec2.DescribeInstancesInput, _ ...func(*ec2.Options),
			) (*ec2.DescribeInstancesOutput, error) {
				out, err := describe(ctx, in)
				a.must(err)
				instance := &out.Reservations[0].Instances[0]
				instance.PrivateDnsName, instance.State.Name = aws.String(""), state
				return out, nil
			}
			before := a.after(0)[0].Members[0].Hosts
			a.target.call.instances = describe
			if after := a.after(wait)[0].Members[0].Hosts; len(before) != 1 || len(after) != 3 {
				a.Errorf("%s: first %v, then %v", state, before, after)
			}
		})
	}
}

func TestAutoScalingNamesAGroupsWrongSettings(t *testing.T) {
	for _, c := range []struct {
		spec                        fakeaws.ScalingGroupSpec
		state, trouble, start, stop string
	}{
		{fakeaws.ScalingGroupSpec{Max: 1}, "0", "maximum size of 1", "above max value 1", ""},
		{fakeaws.ScalingGroupSpec{Min: 2, Max: 2, Desired: 2}, "2 ready wanted whole", "minimum size of 2", "", "below min value 2"},
		{fakeaws.ScalingGroupSpec{Max: 2, CapacityType: "vcpu"}, "0", "capacity in vcpu", "capacity in vcpu", ""},
		{fakeaws.ScalingGroupSpec{Max: 2, Desired: 2, Suspended: []string{"Launch"}}, "0 wanted whole", "Launch process suspended", "", ""},
	} {
		inAccount(t, AutoScalingSettings{Name: "impala-{group}-x"}, func(a account) {
			c.spec.Name = "impala-0-x"
			a.cloud.AddScalingGroup(c.spec)
			a.shows(time.Minute, c.state, c.trouble)
			if c.start != "" {
				a.refuses(a.target.Start(a.Context(), 0), c.start)
			}
			if c.stop != "" {
				a.refuses(a.target.Stop(a.Context(), 0), c.stop)
			}
		})
	}
}

func TestAutoScalingLiftsProtectionOnlyIfAllowed(t *testing.T) {
	inAccount(t, AutoScalingSettings{}, func(a account) {
		a.cloud.AddScalingGroup(fakeaws.ScalingGroupSpec{Name: "bi-0", Max: 60, Desired: 60, Protect: true})
		a.shows(time.Minute, "60 ready wanted whole", "")
		a.must(a.target.Stop(a.Context(), 0))
		a.shows(time.Hour, "60", "protected from scale-in")
		a.target.settings.Unprotect = true
		a.must(a.target.Stop(a.Context(), 0))
		a.shows(time.Minute, "0", "")

		// Instances that are stopped while pending keep their protection until a later Stop, which "wanted" brings about.
		a.must(a.target.Start(a.Context(), 0))
		a.must(a.target.Stop(a.Context(), 0))
		a.shows(0, "2 wanted", "")
		a.shows(time.Minute, "2 wanted", "")
		a.must(a.target.Stop(a.Context(), 0))
		a.shows(time.Minute, "0", "")
	})
}

func TestAutoScalingIsGracefulOnlyWithTheHook(t *testing.T) {
	inAccount(t, AutoScalingSettings{LifecycleHook: "drain"}, func(a account) {
		g := a.cloud.AddScalingGroup(fakeaws.ScalingGroupSpec{Name: "bi-0", Max: 2, Desired: 2, Hook: "drain"})
		a.shows(time.Minute, "2 graceful ready wanted whole", "")
		a.must(a.target.Stop(a.Context(), 0))
		a.shows(30*time.Minute, "2 graceful", "")
		g.Release(g.Members()[0].Instance.ID)
		a.shows(time.Minute, "1 graceful", "")
		a.must(a.cloud.Inject(fakeaws.Fault{Kind: fakeaws.Denied, Action: "DescribeLifecycleHooks"}))
		a.shows(time.Minute, "1", "cannot read the lifecycle hooks")
		a.shows(time.Hour, "0", "")
	})
	inAccount(t, AutoScalingSettings{LifecycleHook: "drain"}, func(a account) {
		a.cloud.AddScalingGroup(fakeaws.ScalingGroupSpec{Name: "bi-0", Max: 2, Desired: 2, Hook: "copy-logs"})
		a.shows(time.Minute, "2 ready wanted whole", "no termination hook named drain")
	})
}

func TestAutoScalingRidesOutBriefFaultsAndReportsLongOnes(t *testing.T) {
	for kind, want := range map[fakeaws.FaultKind]string{
		fakeaws.Throttle: "Throttling", fakeaws.ServerError: "ResourceContention", fakeaws.LostReply: "dropped",
	} {
		inAccount(t, AutoScalingSettings{}, func(a account) {
			a.cloud.AddScalingGroup(fakeaws.ScalingGroupSpec{Name: "bi-0", Max: 9})
			a.must(a.cloud.Inject(fakeaws.Fault{Kind: kind, Action: "SetDesiredCapacity", Count: 2}))
			a.must(a.target.Start(a.Context(), 0))
			a.shows(time.Minute, "2 ready wanted whole", "")
			a.must(a.cloud.Inject(fakeaws.Fault{Kind: kind}))
			_, err := a.target.Groups(a.Context())
			a.refuses(err, want)
			a.refuses(a.target.Stop(a.Context(), 0), want)
		})
	}
}

func TestAutoScalingSettingsAreChecked(t *testing.T) {
	for want, s := range map[string]AutoScalingSettings{
		"needs {group}": {Name: "impala"}, "may use only": {Name: "{name}-{group}"},
		"not the ARN": {Name: "arn:aws:autoscaling:{group}"}, `"us-east-1a" is not a Region`: {Region: "us-east-1a"},
	} {
		account{T: t}.refuses(s.Validate(), want)
	}
}

func TestAutoScalingPageWorksAsPasted(t *testing.T) {
	cloud := fakeaws.New(fakeaws.Options{})
	defer cloud.Close()
	server := httptest.NewServer(cloud)
	defer server.Close()
	none := filepath.Join(t.TempDir(), "none")
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL": server.URL, "AWS_EC2_METADATA_DISABLED": "true", "AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test",
		"AWS_CONFIG_FILE": none, "AWS_SHARED_CREDENTIALS_FILE": none, "AWS_PROFILE": "", "AWS_REGION": "", "AWS_DEFAULT_REGION": "",
	} {
		t.Setenv(name, value)
	}
	a, shape := account{T: t}, Shape{Warehouse: "bi", Executors: 2, MaxGroups: 1}
	page, err := os.ReadFile("../../docs/targets/autoscaling.md")
	a.must(err)
	var file struct{ Warehouses []struct{ Target Settings } }
	a.must(yaml.Unmarshal(regexp.MustCompile("(?s)```yaml\n(.*?)```").FindSubmatch(page)[1], &file))
	target, err := New(t.Context(), file.Warehouses[0].Target, shape)
	a.must(err)
	g := cloud.AddScalingGroup(fakeaws.ScalingGroupSpec{Name: "bi-0", Max: 2, Hook: "drain"})
	a.must(target.Start(t.Context(), 0))
	groups, err := target.Groups(t.Context())
	a.must(err)
	if g.Desired() != 2 || !groups[0].Graceful || len(groups[0].Members) != 2 {
		t.Errorf("desired %d, groups %+v", g.Desired(), groups)
	}
	_, err = newAutoScaling(t.Context(), AutoScalingSettings{}, shape)
	a.refuses(err, "no AWS Region is set")
}
