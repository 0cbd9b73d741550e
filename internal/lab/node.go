// Package lab makes an EC2 node out of a QEMU guest, the stand-in for AWS and Highwater's binaries.
// No shipped program imports it.
package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"highwater/internal/lab/fakeaws"
	"highwater/internal/lab/guest"
)

// AgentMode says how far Start sets the agent up.
type AgentMode int

// The modes of the agent.
const (
	AgentRunning AgentMode = iota // installed, enabled and started
	AgentStopped                  // only installed
	AgentAbsent
)

// Options configures a Node. Only Bin and Units are required.
type Options struct {
	Bin      string // folder of built programs
	Units    string // folder of systemd units
	Release  string // as for guest.Prepare
	Amazon   bool   // udev, LVM and the tools are as on Amazon Linux
	EBSRoot  bool   // the root is a partition of a volume that can be enlarged; the node starts with a whole boot
	Agent    AgentMode
	Server   bool   // the central service and its unit are installed too, and not started
	Settings string // text of /etc/highwater/agent.yaml; "" = no file
	NVMe     bool   // disks appear as on Nitro, but cannot be resized
	Atari    bool   // the noise on new encrypted volumes probes as an Atari partition table
	Type     string // instance type; "" = the stand-in's default, or r5d.large with Local
	Local    []int  // sizes in GiB of the instance-store disks
	Rate     int64  // most bytes a second of each volume; 0 = no limit
	Slots    int    // most volumes attached at once, the root volume included; 0 = the type's
	Cloud    fakeaws.Options
	Progress io.Writer // told of slow steps; may be nil
}

// Node is a running guest that believes itself to be an instance of Cloud.
type Node struct {
	*guest.Guest
	Cloud    *fakeaws.Cloud
	Instance *fakeaws.Instance // replaced by Relaunch

	opts    Options
	server  *http.Server
	port    int
	current atomic.Pointer[hypervisor]
	writers atomic.Uint64
	locals  atomic.Uint64 // instance-store disks made so far

	throttling sync.Mutex
	rate       int64 // of volumes yet to be attached
}

// Start returns once the node is ready. Close it when done.
func Start(ctx context.Context, opts Options) (*Node, error) {
	if opts.Progress == nil {
		opts.Progress = io.Discard
	}
	if opts.Type == "" && len(opts.Local) > 0 {
		opts.Type = "r5d.large"
	}
	if err := opts.Check(); err != nil {
		return nil, err
	}
	image, err := guest.Prepare(ctx, opts.Release, opts.Progress)
	if err != nil {
		return nil, err
	}
	var g *guest.Guest
	if opts.EBSRoot {
		g, err = image.NewOnVolume(ctx, opts.Progress)
	} else {
		g, err = image.Start(ctx)
	}
	if err != nil {
		return nil, err
	}
	n := &Node{Guest: g, Cloud: fakeaws.New(opts.Cloud), opts: opts, rate: opts.Rate}
	n.server = &http.Server{Handler: http.HandlerFunc(n.serve), ReadHeaderTimeout: time.Minute}
	n.launch()
	if err := n.setUp(ctx); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

func (n *Node) setUp(ctx context.Context) error {
	if n.opts.EBSRoot {
		if err := n.PowerOn(ctx); err != nil {
			return err
		}
	}
	if n.opts.Amazon {
		if err := n.imitateAmazonLinux(ctx); err != nil {
			return err
		}
	}
	if err := errors.Join(n.listen(ctx), n.plugLocal()); err != nil {
		return err
	}
	if err := n.awaitLocal(ctx); err != nil {
		return err
	}
	return n.install(ctx)
}

func (n *Node) listen(ctx context.Context) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	n.port = listener.Addr().(*net.TCPAddr).Port
	n.Env = endpoints(n.url(guest.HostAddress))
	go func() { _ = n.server.Serve(listener) }()
	return nil
}

func (n *Node) serve(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == installPath {
		n.serveInstall(w)
		return
	}
	n.current.Load().instance.ServeHTTP(w, r)
}

func (n *Node) url(host string) string {
	return "http://" + net.JoinHostPort(host, strconv.Itoa(n.port))
}

func endpoints(url string) []string {
	return []string{"AWS_ENDPOINT_URL=" + url, "AWS_EC2_METADATA_SERVICE_ENDPOINT=" + url}
}

// HostEnv returns the variables that point an AWS SDK on the host at the stand-in, as NAME=value.
func (n *Node) HostEnv() []string {
	return append(endpoints(n.url("127.0.0.1")), "AWS_REGION="+fakeaws.Region,
		"AWS_ACCESS_KEY_ID=lab", "AWS_SECRET_ACCESS_KEY=lab", "AWS_SESSION_TOKEN=")
}

// Close ends the guest and the stand-in, and deletes the disks.
func (n *Node) Close() error {
	n.PowerOff() // first, to release the stand-in's calls that wait for the guest
	n.Cloud.Close()
	return errors.Join(n.server.Close(), n.Guest.Close())
}

// Reboot shuts down cleanly and boots with the disks in reverse order.
func (n *Node) Reboot(ctx context.Context) error {
	if err := n.Shutdown(ctx); err != nil {
		return err
	}
	return n.PowerOn(ctx)
}

// PowerCut kills the guest and boots it with the disks in reverse order.
func (n *Node) PowerCut(ctx context.Context) error {
	n.PowerOff()
	return n.PowerOn(ctx)
}

// PowerOn boots a node that is off, and waits until systemd has mounted and started all that it will.
func (n *Node) PowerOn(ctx context.Context) error {
	if err := n.Boot(ctx); err != nil {
		return err
	}
	// A failed unit gives a non-zero status, and is for the caller to judge.
	_, err := n.Run(ctx, guest.Command{Args: []string{"systemctl", "is-system-running", "--wait"}})
	return err
}

// Relaunch boots the same root disk as a new instance, like one made from an image of this one.
// The old instance keeps its volumes. With copies, the new one has their contents under new IDs
// and without tags; without, Relaunch does not wait for the mounts that cannot come.
func (n *Node) Relaunch(ctx context.Context, copies bool) error {
	if err := n.Shutdown(ctx); err != nil && !errors.Is(err, guest.ErrOff) {
		return err
	}
	old := n.Instance.ID
	n.launch()
	if err := n.renewLocal(ctx, true); err != nil {
		return err
	}
	for _, v := range n.Cloud.Volumes() {
		if v.Instance != old {
			continue
		}
		if err := n.Unplug(ctx, serial(v.ID)); err != nil {
			return err
		}
		if copies && v.Attachment == "attached" {
			if err := n.attachCopy(ctx, v); err != nil {
				return fmt.Errorf("copy %s: %w", v.ID, err)
			}
		}
	}
	if !copies {
		return n.Boot(ctx)
	}
	return n.PowerOn(ctx)
}

func (n *Node) attachCopy(ctx context.Context, v fakeaws.Volume) error {
	clone, err := n.Instance.AddVolume(fakeaws.VolumeSpec{
		SizeGiB: v.SizeGiB, Type: v.Type, Encrypted: v.Encrypted, KMSKey: v.KMSKey,
		DeleteOnTermination: v.DeleteOnTermination, Device: v.Device,
		IOPS: provisioned(v.IOPS, v.Type, "gp3", "io1", "io2"), Throughput: provisioned(v.Throughput, v.Type, "gp3"),
	})
	if err != nil {
		return err
	}
	return n.Copy(ctx, serial(v.ID), serial(clone.ID))
}

// provisioned drops a figure that EC2 reports for every volume type but accepts only for some.
func provisioned(figure int, volumeType string, accepting ...string) int {
	if slices.Contains(accepting, volumeType) {
		return figure
	}
	return 0
}

// AddDisk attaches an operator's own volume, and returns once the guest has its device.
func (n *Node) AddDisk(ctx context.Context, spec fakeaws.VolumeSpec) (volumeID, device string, err error) {
	v, err := n.Instance.AddVolume(spec)
	if err != nil {
		return "", "", err
	}
	device, err = n.Device(ctx, v.ID)
	return v.ID, device, err
}

// Device waits for a volume or a local disk to show in the guest and returns its path there, which a boot may change.
func (n *Node) Device(ctx context.Context, volumeID string) (string, error) {
	const script = `for _ in $(seq 300); do
	for link in /dev/disk/by-id/*"$1"; do [ -b "$link" ] && exec readlink -f "$link"; done
	sleep 0.2
done
echo "no device has the serial $1" >&2; exit 1`
	out, err := n.Output(ctx, "sh", "-c", script, "sh", serial(volumeID))
	return strings.TrimSpace(out), err
}

// WriteFile makes a file in the guest, with its folders, and syncs it.
// One that starts with "#!" is executable.
func (n *Node) WriteFile(ctx context.Context, path, text string) error {
	mode := "644"
	if strings.HasPrefix(text, "#!") {
		mode = "755"
	}
	_, err := n.Check(ctx, guest.Command{
		Args:  []string{"sh", "-c", `install -D -T -m "$1" /dev/stdin "$2" && sync -f "$2"`, "sh", mode, path},
		Stdin: strings.NewReader(text),
	})
	return err
}

// Usage returns the size of the filesystem at path, and the bytes that an ordinary user could still write.
func (n *Node) Usage(ctx context.Context, path string) (size, free int64, err error) {
	out, err := n.Output(ctx, "stat", "--file-system", "--format", "%S %b %a", "--", path)
	if err != nil {
		return 0, 0, err
	}
	var block int64
	_, err = fmt.Sscan(out, &block, &size, &free)
	return size * block, free * block, err
}

// Journal returns what the agent has logged, over all boots.
func (n *Node) Journal(ctx context.Context) (string, error) {
	return n.Output(ctx, "journalctl", "--no-pager", "--no-hostname", "--output", "short-precise", "--unit", agentUnit)
}
