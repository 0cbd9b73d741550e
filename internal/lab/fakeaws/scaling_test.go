package fakeaws_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"highwater/internal/lab/fakeaws"
)

func (r *rig) scaling() *autoscaling.Client {
	return autoscaling.New(autoscaling.Options{
		Region: fakeaws.Region, BaseEndpoint: aws.String("http://aws.invalid"), HTTPClient: r.cloud.Client(), Retryer: aws.NopRetryer{},
		Credentials: credentials.NewStaticCredentialsProvider("test", "test", ""),
	})
}

func (r *rig) desire(name string, n int32) string {
	return code(r.scaling().SetDesiredCapacity(r.Context(),
		&autoscaling.SetDesiredCapacityInput{AutoScalingGroupName: &name, DesiredCapacity: &n}))
}

func TestAScalingGroupsInstanceLivesAndEnds(t *testing.T) {
	simulate(t, fakeaws.Options{}, func(r *rig) {
		g := r.cloud.AddScalingGroup(fakeaws.ScalingGroupSpec{Name: "g", Max: 1, Hook: "drain"})
		after := func(d time.Duration, want string) {
			r.Helper()
			pass(d)
			out, err := r.scaling().DescribeAutoScalingGroups(r.Context(), &autoscaling.DescribeAutoScalingGroupsInput{})
			r.ok(err)
			got := ""
			for _, in := range out.AutoScalingGroups[0].Instances {
				got += string(in.LifecycleState)
			}
			r.equal(got, want)
		}
		r.equal([]string{r.desire("g", 2), r.desire("g", -1), r.desire("h", 1), r.desire("g", 1)},
			[]string{"ValidationError", "ValidationError", "ValidationError", ""})
		after(39*time.Second, "Pending")
		after(time.Second, "InService")
		node := g.Members()[0].Instance
		r.equal(r.desire("g", 0), "")
		after(59*time.Minute, "Terminating:Wait")
		after(time.Minute, "Terminating")
		after(30*time.Second, "")
		r.equal(code(newEC2(node.Client(), "http://ec2.invalid").DescribeVolumes(r.Context(), nil)), noReply)

		out, err := r.scaling().DescribeScalingActivities(r.Context(),
			&autoscaling.DescribeScalingActivitiesInput{AutoScalingGroupName: aws.String("g")})
		r.ok(err)
		r.equal([]any{len(out.Activities), *out.Activities[0].Description}, []any{2, "Terminating EC2 instance: " + node.ID})
	})
}

func TestScalingGroupsComeInPages(t *testing.T) {
	simulate(t, fakeaws.Options{}, func(r *rig) {
		var names []string
		for i := range 51 {
			names = append(names, fmt.Sprint("g", i))
			r.cloud.AddScalingGroup(fakeaws.ScalingGroupSpec{Name: names[i]})
		}
		type input = autoscaling.DescribeAutoScalingGroupsInput
		var sizes []int
		for pages := autoscaling.NewDescribeAutoScalingGroupsPaginator(r.scaling(), &input{}); pages.HasMorePages(); {
			out, err := pages.NextPage(r.Context())
			r.ok(err)
			sizes = append(sizes, len(out.AutoScalingGroups))
		}
		r.equal(sizes, []int{50, 1})
		r.equal(code(r.scaling().DescribeAutoScalingGroups(r.Context(), &input{AutoScalingGroupNames: names})), "ValidationError")
		r.equal(code(r.scaling().DescribeAutoScalingGroups(r.Context(), &input{MaxRecords: aws.Int32(101)})), "ValidationError")
		_, err := r.scaling().DescribeAutoScalingGroups(r.Context(), &input{NextToken: aws.String("7")})
		_, typed := errors.AsType[*types.InvalidNextToken](err)
		r.equal(typed, true)
	})
}

func TestAutoScalingWordsItsOwnRefusals(t *testing.T) {
	simulate(t, fakeaws.Options{Throttle: true}, func(r *rig) {
		g := r.cloud.AddScalingGroup(fakeaws.ScalingGroupSpec{Name: "g", Max: 1})
		for kind, want := range map[fakeaws.FaultKind]string{
			fakeaws.Throttle: "Throttling", fakeaws.ServerError: "ResourceContention",
			fakeaws.Denied: "AccessDenied", fakeaws.ExpiredCredentials: "ExpiredToken",
		} {
			r.inject(kind, 1)
			r.equal([]any{r.desire("g", 1), g.Desired()}, []any{want, 0})
		}
		pass(time.Minute)
		for range 50 {
			r.equal(r.desire("g", 0), "")
		}
		r.equal(r.desire("g", 0), "Throttling")
	})
}
