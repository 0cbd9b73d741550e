//go:build engines

package engines

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"highwater/ebs"
	"highwater/internal/lab/fakeaws"
)

// metadataAt points the SDK at a server of the test's own, whatever the environment says.
type metadataAt string

func (metadataAt) GetEC2IMDSClientEnableState() (imds.ClientEnableState, bool, error) {
	return imds.ClientEnabled, true, nil
}

func (url metadataAt) GetEC2IMDSEndpoint() (string, bool, error) { return string(url), true, nil }

// startMoto returns its URL once it answers.
func startMoto(t *testing.T) string {
	port := freePort()
	launch(t, t.TempDir(), []string{"MOTO_EC2_LOAD_DEFAULT_AMIS=false"}, installed(t, "moto/bin/moto_server"), "-H", "127.0.0.1", "-p", port)
	await(t, "moto", func() bool {
		conn, err := net.Dial("tcp", "127.0.0.1:"+port)
		return err == nil && conn.Close() == nil
	})
	return "http://127.0.0.1:" + port
}

// onMoto launches an instance there. Moto has no identity document, so the test serves one.
func onMoto(t *testing.T) (cfg aws.Config, instance string) {
	cfg = aws.Config{
		Region: "us-east-1", BaseEndpoint: aws.String(startMoto(t)),
		Credentials: credentials.NewStaticCredentialsProvider("test", "test", ""),
	}
	await(t, "an instance on moto", func() bool {
		out, err := ec2.NewFromConfig(cfg,
			func(o *ec2.Options) { o.Retryer = aws.NopRetryer{} }).RunInstances(t.Context(), &ec2.RunInstancesInput{
			ImageId: aws.String("ami-12345678"), InstanceType: "m5.large", MinCount: aws.Int32(1), MaxCount: aws.Int32(1),
		})
		if err == nil {
			instance = *out.Instances[0].InstanceId
		}
		return err == nil
	})
	metadata := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/latest/api/token":
			w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "300")
			fmt.Fprint(w, "token")
		case "/latest/dynamic/instance-identity/document":
			fmt.Fprintf(w,
				`{"instanceId": %q, "instanceType": "m5.large", "availabilityZone": "us-east-1a", "region": "us-east-1", "accountId": "123456789012"}`,
				instance)
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(metadata.Close)
	cfg.ConfigSources = []any{metadataAt(metadata.URL)}
	return cfg, instance
}

func TestEBSOnMoto(t *testing.T) {
	t.Parallel()
	cfg, instance := onMoto(t)
	ctx, c, account := t.Context(), ebs.New(cfg, func(string, ebs.Kind) {}), ebs.NewAccount(cfg, cfg.Region)
	expect := func(what string, holds bool, got any) {
		t.Helper()
		if !holds {
			t.Fatalf("%s: %+v", what, got)
		}
	}
	limits := must(c.Limits(ctx))
	expect("limits", limits.Slots >= 27 && !limits.Xen && limits.Bandwidth > 0, limits)

	spec := ebs.Spec{Type: "gp3", IOPS: 4000, Throughput: 250, Encrypted: true}
	id := must(c.Create(ctx, ebs.Order{Token: "first", GiB: 20, Spec: spec, Tags: map[string]string{
		ebs.TagManaged: "true", ebs.TagInstance: instance, ebs.TagToken: "first", ebs.TagLifecycle: ebs.Scratch, ebs.TagMount: "/my data",
	}}))
	v := must(c.ByToken(ctx, "first"))
	spec.KMSKey = v.Spec.KMSKey // the account's default
	expect("created",
		v.ID == id && v.GiB == 20 && v.Spec == spec && v.MadeBy(instance) && v.Tags[ebs.TagMount] == "/my data" && v.Device == "", v)

	name := must(ebs.FreeName(nil, ""))
	check(t, c.Attach(ctx, id, name))
	v = must(c.ByID(ctx, id))
	expect("attached", v.Attached && v.Device == name && !v.Elsewhere && !v.DeleteOnTermination, v)
	attached, bought := must(c.Attached(ctx)), must(c.Bought(ctx))
	expect("the root volume and ours", len(attached) == 2 && len(bought) == 1, []any{attached, bought})

	check(t, c.SetDeleteOnTermination(ctx, *v, true))
	described := must(ec2.NewFromConfig(cfg).DescribeInstances(ctx, &ec2.DescribeInstancesInput{InstanceIds: []string{instance}}))
	flagged := false
	for _, m := range described.Reservations[0].Instances[0].BlockDeviceMappings {
		flagged = flagged || *m.Ebs.VolumeId == id && *m.Ebs.DeleteOnTermination
	}
	expect("flagged", flagged, id)

	check(t, c.Enlarge(ctx, id, 30))
	change := must(c.Modifications(ctx, []string{id}))[id]
	expect("modification", change.GiB == 30 && !change.Failed && !change.Started.IsZero(), change)
	check(t, c.MarkKept(ctx, id))
	v = must(c.ByID(ctx, id))
	expect("grown and kept", v.GiB == 30 && v.Tags[ebs.TagLifecycle] == ebs.Keep, v)

	check(t, c.Detach(ctx, id))
	left, states := must(account.Unattached(ctx)), must(account.States(ctx, []string{instance}))
	expect("as the server sees it",
		len(left) == 1 && left[0].ID == id && left[0].Available && states[instance] == "running", []any{left, states})
	check(t, c.Delete(ctx, id))
	v = must(c.ByID(ctx, id))
	expect("deleted", v == nil, v)
	err := c.Delete(ctx, id)
	expect("deleted twice", ebs.KindOf(err) == ebs.NotFound, err)
}

// The CLI parses replies by AWS's own description of the API, with no code in common with the Go SDK.
func TestAWSCLIReadsTheStandIn(t *testing.T) {
	t.Parallel()
	cloud := fakeaws.New(fakeaws.Options{PageSize: 1, Delays: fakeaws.Delays{Create: -1, Attach: -1, Modify: -1}})
	defer cloud.Close()
	server := httptest.NewServer(cloud)
	defer server.Close()
	node := cloud.Launch(fakeaws.InstanceSpec{Tags: map[string]string{"Team": "<a&b>"}})
	cloud.AddScalingGroup(fakeaws.ScalingGroupSpec{Name: "bi-0", Max: 2})
	run := func(line string) (string, error) {
		cmd := exec.Command("/usr/bin/aws", append(strings.Fields(line), "--endpoint-url", server.URL, "--output", "json")...)
		cmd.Env = []string{
			"HOME=" + t.TempDir(), "AWS_EC2_METADATA_DISABLED=true", "AWS_PAGER=",
			"AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test", "AWS_DEFAULT_REGION=" + fakeaws.Region,
		}
		out, err := cmd.CombinedOutput()
		return strings.Join(strings.Fields(string(out)), ""), err
	}
	var id string
	out, err := run("ec2 create-volume --availability-zone us-east-1a --size 10 --volume-type gp3 --encrypted --query VolumeId " +
		"--tag-specifications ResourceType=volume,Tags=[{Key=k,Value=v}]")
	if err != nil || json.Unmarshal([]byte(out), &id) != nil {
		t.Fatalf("%v: %s", err, out)
	}
	ids := strings.NewReplacer("VOLUME", id, "NODE", node.ID)
	for _, step := range [][2]string{
		{"ec2 attach-volume --volume-id VOLUME --instance-id NODE --device /dev/xvdba --query [State,Device]", `["attaching","/dev/xvdba"]`},
		{"ec2 modify-volume --volume-id VOLUME --size 20 --query VolumeModification.[OriginalSize,TargetSize]", `[10,20]`},
		{
			"ec2 describe-volumes --query " +
				"sort_by(Volumes,&Size)[].[Size,Encrypted,Tags[0].Value,Attachments[0].InstanceId,Attachments[0].DeleteOnTermination]",
			`[[8,false,null,"NODE",true],[20,true,"v","NODE",false]]`,
		},
		{
			"ec2 describe-instances --query Reservations[].Instances[].[State.Name,Tags[0].Value,length(BlockDeviceMappings)]",
			`[["running","<a&b>",2]]`,
		},
		{"autoscaling describe-auto-scaling-groups --query AutoScalingGroups[].[AutoScalingGroupName,MaxSize]", `[["bi-0",2]]`},
	} {
		if out, err := run(ids.Replace(step[0])); err != nil || out != ids.Replace(step[1]) {
			t.Errorf("aws %s: got %s (%v), want %s", step[0], out, err, step[1])
		}
	}
	cloud.EnforceOutside(must(fakeaws.ParsePolicy(must(os.ReadFile("../../../packaging/iam/agent.json")))))
	if out, err := run("ec2 delete-volume --volume-id " + id); err == nil || !strings.Contains(out, "(UnauthorizedOperation)") {
		t.Errorf("a refusal reads as %s", out)
	}
}
