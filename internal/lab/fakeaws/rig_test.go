package fakeaws_test

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/smithy-go"

	"highwater/internal/lab/fakeaws"
)

const (
	noReply  = "no reply"
	notFound = "InvalidVolume.NotFound"
	mismatch = "IdempotentParameterMismatch"
	badValue = "InvalidParameterValue"
	badMix   = "InvalidParameterCombination"
	badState = "IncorrectState"
)

// rig is one instance and a real SDK client that does not retry.
type rig struct {
	*testing.T
	cloud *fakeaws.Cloud
	node  *fakeaws.Instance
	host  *recordingHost
	api   *ec2.Client
}

func simulate(t *testing.T, opts fakeaws.Options, test func(r *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		cloud := fakeaws.New(opts)
		defer cloud.Close()
		test((&rig{T: t, cloud: cloud}).launch(fakeaws.InstanceSpec{}))
	})
}

func (r *rig) launch(spec fakeaws.InstanceSpec) *rig {
	host := &recordingHost{}
	spec.Host = host
	node := r.cloud.Launch(spec)
	return &rig{r.T, r.cloud, node, host, newEC2(node.Client(), "http://ec2.invalid")}
}

func newEC2(client aws.HTTPClient, url string) *ec2.Client {
	return ec2.New(ec2.Options{
		Region: fakeaws.Region, BaseEndpoint: &url, HTTPClient: client, Retryer: aws.NopRetryer{},
		Credentials: credentials.NewStaticCredentialsProvider("test", "test", ""),
	})
}

type recordingHost struct {
	mu    sync.Mutex
	calls []string
	takes time.Duration // Plug only
	err   error
}

func (h *recordingHost) note(format string, args ...any) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.calls = append(h.calls, fmt.Sprintf(format, args...))
	return h.err
}

func (h *recordingHost) Plug(d fakeaws.Disk) error {
	time.Sleep(h.takes)
	return h.note("plug %s %d", d.Device, d.SizeGiB)
}
func (h *recordingHost) Unplug(d fakeaws.Disk) error      { return h.note("unplug %s", d.Device) }
func (h *recordingHost) Resize(d fakeaws.Disk) error      { return h.note("resize %d", d.SizeGiB) }
func (h *recordingHost) Snapshot(map[string]string) error { return h.note("snapshot") }
func (h *recordingHost) Erase(string) error               { return h.note("erase") }

func (r *rig) hostSaw(calls ...string) {
	r.Helper()
	r.equal(r.host.calls, calls)
}

func (r *rig) equal(got, want any) {
	r.Helper()
	if !reflect.DeepEqual(got, want) {
		r.Fatalf("got %+v, want %+v", got, want)
	}
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// code returns a call's error code: "" for success.
func code(_ any, err error) string {
	var refusal smithy.APIError
	switch {
	case err == nil:
		return ""
	case errors.As(err, &refusal):
		return refusal.ErrorCode()
	}
	return noReply
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (r *rig) inject(kind fakeaws.FaultKind, count int) {
	r.Helper()
	r.ok(r.cloud.Inject(fakeaws.Fault{Kind: kind, Count: count}))
}

func tags(pairs ...string) []types.Tag {
	var out []types.Tag
	for pair := range slices.Chunk(pairs, 2) {
		out = append(out, types.Tag{Key: &pair[0], Value: &pair[1]})
	}
	return out
}

func where(name string, values ...string) types.Filter {
	return types.Filter{Name: &name, Values: values}
}

// order asks for 10 GiB of gp3. With no token the SDK makes one up.
func order(token string, tagPairs ...string) *ec2.CreateVolumeInput {
	in := &ec2.CreateVolumeInput{AvailabilityZone: aws.String(fakeaws.Zone), Size: aws.Int32(10), VolumeType: "gp3"}
	if token != "" {
		in.ClientToken = &token
	}
	if len(tagPairs) > 0 {
		in.TagSpecifications = []types.TagSpecification{{ResourceType: "volume", Tags: tags(tagPairs...)}}
	}
	return in
}

func (r *rig) tryCreate(in *ec2.CreateVolumeInput) string {
	return code(r.api.CreateVolume(r.Context(), in))
}

func (r *rig) create(in *ec2.CreateVolumeInput) string {
	r.Helper()
	out, err := r.api.CreateVolume(r.Context(), in)
	r.ok(err)
	return *out.VolumeId
}

func (r *rig) available() string {
	r.Helper()
	id := r.create(order(""))
	pass(10 * time.Second)
	return id
}

func (r *rig) attached(device string) string {
	r.Helper()
	id := r.available()
	r.equal(r.attach(id, device), "")
	pass(10 * time.Second)
	return id
}

func (r *rig) attach(id, device string) string {
	return code(r.api.AttachVolume(r.Context(), &ec2.AttachVolumeInput{VolumeId: &id, InstanceId: &r.node.ID, Device: &device}))
}

func (r *rig) detach(id string) string {
	return code(r.api.DetachVolume(r.Context(), &ec2.DetachVolumeInput{VolumeId: &id, InstanceId: &r.node.ID}))
}

func (r *rig) remove(id string) string {
	return code(r.api.DeleteVolume(r.Context(), &ec2.DeleteVolumeInput{VolumeId: &id}))
}

func (r *rig) resize(id string, size int32) string {
	return code(r.api.ModifyVolume(r.Context(), &ec2.ModifyVolumeInput{VolumeId: &id, Size: &size}))
}

func (r *rig) setFlag(id, device string, on *bool) string {
	return code(r.api.ModifyInstanceAttribute(r.Context(), &ec2.ModifyInstanceAttributeInput{
		InstanceId: &r.node.ID,
		BlockDeviceMappings: []types.InstanceBlockDeviceMappingSpecification{
			{DeviceName: &device, Ebs: &types.EbsInstanceBlockDeviceSpecification{VolumeId: &id, DeleteOnTermination: on}},
		},
	}))
}

func (r *rig) describe(id string) types.Volume {
	r.Helper()
	out, err := r.api.DescribeVolumes(r.Context(), &ec2.DescribeVolumesInput{VolumeIds: []string{id}})
	r.ok(err)
	return out.Volumes[0]
}

// state returns the attachment's state, else the volume's, else the error code.
func (r *rig) state(id string) string {
	out, err := r.api.DescribeVolumes(r.Context(), &ec2.DescribeVolumesInput{VolumeIds: []string{id}})
	switch {
	case err != nil:
		return code(out, err)
	case len(out.Volumes[0].Attachments) > 0:
		return string(out.Volumes[0].Attachments[0].State)
	}
	return string(out.Volumes[0].State)
}

func (r *rig) modification(id string) string {
	out, err := r.api.DescribeVolumesModifications(r.Context(), &ec2.DescribeVolumesModificationsInput{VolumeIds: []string{id}})
	if err != nil {
		return code(out, err)
	}
	return string(out.VolumesModifications[0].ModificationState)
}

// turns checks that a state lasts for exactly d, and what follows it.
func (r *rig) turns(read func(string) string, id, from string, d time.Duration, to string) {
	r.Helper()
	pass(d - time.Millisecond)
	r.equal(read(id), from)
	pass(time.Millisecond)
	r.equal(read(id), to)
}

// list returns the sorted IDs of the matching volumes, and the size of each page.
func (r *rig) list(in *ec2.DescribeVolumesInput) (ids []string, pages []int) {
	r.Helper()
	for p := ec2.NewDescribeVolumesPaginator(r.api, in); p.HasMorePages(); {
		out, err := p.NextPage(r.Context())
		r.ok(err)
		pages = append(pages, len(out.Volumes))
		for _, v := range out.Volumes {
			ids = append(ids, *v.VolumeId)
		}
	}
	slices.Sort(ids)
	return ids, pages
}

func (r *rig) finds(filters []types.Filter, want ...string) {
	r.Helper()
	got, _ := r.list(&ec2.DescribeVolumesInput{Filters: filters})
	r.equal(got, slices.Sorted(slices.Values(want)))
}
