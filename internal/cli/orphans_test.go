package cli_test

import (
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"highwater/ebs"
	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
)

// account points the SDK at a stand-in.
func account(t *testing.T) *fakeaws.Cloud {
	cloud := fakeaws.New(fakeaws.Options{})
	server := httptest.NewServer(cloud)
	t.Cleanup(server.Close)
	t.Cleanup(cloud.Close)
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	for name, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		"AWS_ENDPOINT_URL": server.URL, "AWS_REGION": fakeaws.Region, "AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test",
	} {
		t.Setenv(name, value)
	}
	return cloud
}

// accountWithOrphan has one set of kept data, whose tags hold terminal escapes.
func accountWithOrphan(t *testing.T) (*fakeAgent, *fakeaws.Cloud) {
	cloud := account(t)
	node := cloud.Launch(fakeaws.InstanceSpec{})
	_, err := node.AddVolume(fakeaws.VolumeSpec{SizeGiB: 100, Tags: map[string]string{
		ebs.TagManaged: "true", ebs.TagInstance: node.ID, ebs.TagGroup: "vg\tx\ny",
		ebs.TagMount: "/data\u009b2J\u202e", ebs.TagLifecycle: ebs.Keep,
	}})
	if err != nil {
		t.Fatal(err)
	}
	node.Terminate()
	return &fakeAgent{T: t}, cloud
}

func TestOrphans(t *testing.T) {
	a, cloud := accountWithOrphan(t)
	a.prints(a.run("orphans"), 0, "terminated", `vg\tx\ny`, `/data\u009b2J\u202e`, "KEPT", "1 volume, 100 GiB", "$8.00 a month")
	var o api.Orphans
	a.decode(a.run("orphans --region US-EAST-1 --json --region us-east-1"), &o)
	if len(o.Sets) != 1 {
		t.Fatalf("got %+v", o)
	}
	id := o.Sets[0].ID

	a.fails(a.run("orphans delete "+id), "pass --yes")
	declined := a.typing("no\n", "orphans", "delete", id)
	a.fails(declined, "KEPT DATA")
	a.fails(declined, `/data\u009b2J\u202e`)
	a.fails(a.run("orphans delete"), "name one set")
	a.fails(a.run("orphans remove "+id), "no command")
	a.fails(a.run("orphans delete --yes "+o.Sets[0].Volumes[0].ID), "is not a set")
	if len(cloud.Volumes()) != 1 {
		t.Fatal("deleted without a yes")
	}
	a.prints(a.typing("Yes\r\n", "orphans", "delete", id), 0, "deleted "+o.Sets[0].Volumes[0].ID)
	a.fails(a.run("orphans delete "+id+" --yes"), "there is no set")
	a.prints(a.run("orphans"), 0, "No volume")
}

func TestOrphansWithoutAccess(t *testing.T) {
	a, cloud := accountWithOrphan(t)
	if err := cloud.Inject(fakeaws.Fault{Kind: fakeaws.Denied, Count: 2}); err != nil {
		t.Fatal(err)
	}
	a.fails(a.run("orphans"), "ec2:DescribeVolumes")
	partial := a.run("orphans --region eu-west-1,us-east-1")
	if a.prints(partial, 1, "KEPT"); !strings.Contains(partial.err, "eu-west-1: DescribeVolumes") {
		t.Errorf("got %+v", partial)
	}
	a.fails(a.run("orphans --region us-east-1a"), "is a zone")
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	a.fails(a.run("orphans"), "no valid AWS credentials")
	t.Setenv("AWS_REGION", "")
	a.fails(a.run("orphans"), "pass --region")
}
