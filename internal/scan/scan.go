// Package scan describes a node's filesystems, and how each could grow. It changes nothing.
package scan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"highwater/agent/plan"
	"highwater/agent/settings"
	"highwater/ebs"
	"highwater/internal/api"
	"highwater/lvm"
	"highwater/trend"
)

// Block is the node's block layer. lvm.Node is one.
type Block interface {
	MountPoints() ([]string, error)
	Locate(path string) (lvm.Mount, error)
	Usage(path string) (lvm.Usage, error)
	DisksUnder(lvm.Mount) []lvm.Disk
	ReadPlain(lvm.Mount) (lvm.Group, error)
	Describe(ctx context.Context, vg string) (lvm.Group, error)
	Limit(lvm.Mount) (lvm.Limit, error)
	HostsKubelet(lvm.Mount) bool
}

// Growth says whether a filesystem can grow.
type Growth string

// The answers. Unknown is mostly for lack of root.
const (
	Watched  Growth = "watched"
	Possible Growth = "yes"
	Refused  Growth = "no"
	Unknown  Growth = "unknown"
)

// Filesystem is one line of a scan.
type Filesystem struct {
	Path       string `json:"path"`
	Filesystem string `json:"filesystem"`
	Device     string `json:"device"`
	// Usage is nil if it cannot be read.
	Usage *api.Usage `json:"usage"`
	// Volumes are the IDs of the EBS volumes that it is known to lie on.
	Volumes []string `json:"volumes"`
	// MonthlyCost is its share of those volumes. It and Spare are nil if it lies on none.
	MonthlyCost *float64 `json:"monthly_cost_usd"`
	Spare       *Spare   `json:"spare"`
	// Estimated means that a volume's type is not known, and is taken to be gp3.
	Estimated bool   `json:"estimated"`
	Growth    Growth `json:"can_grow"`
	// How is the way that it grows, or why it does not. Command has it watched.
	How     string `json:"how"`
	Command string `json:"command,omitempty"`
}

// Spare is the paid space that the present use does not need under the default settings.
type Spare struct {
	Bytes       api.Size `json:"bytes"`
	MonthlyCost float64  `json:"monthly_cost_usd"`
	// Command gives it back. It is empty if none can, if the agent does so by itself, or if little is spare.
	Command string `json:"command,omitempty"`
}

// worthOffering is the share of a filesystem's cost that must be spare for a command to be named.
const worthOffering = 0.1

// MoveCommand moves a mount to one that can shrink.
func MoveCommand(path string) string { return "agentctl move " + quote(path) + " --shrink" }

// Node is what a scan looks at. Watched and Attached are nil where the agent has not told them.
type Node struct {
	Block    Block
	Watched  []api.Mount
	Attached []api.Attached
}

// Scan lists every filesystem on a local disk.
func (n Node) Scan(ctx context.Context) ([]Filesystem, error) {
	paths, err := n.Block.MountPoints()
	list := []Filesystem{}
	for _, path := range paths {
		switch m, err := n.Block.Locate(path); {
		case errors.Is(err, lvm.ErrNotMounted):
		case err != nil:
			f := Filesystem{Path: path, Filesystem: m.Filesystem, Volumes: []string{}}
			f.Growth, f.How = explain(err)
			list = append(list, f)
		default:
			list = append(list, n.describe(ctx, m))
		}
	}
	return list, err
}

func (n Node) describe(ctx context.Context, m lvm.Mount) Filesystem {
	f := Filesystem{Path: m.Path, Filesystem: m.Filesystem, Device: m.Device(), Volumes: []string{}}
	g, err := n.group(ctx, m)
	u, unread := n.Block.Usage(m.Path)
	if unread == nil {
		f.Usage = &api.Usage{
			Size: api.Size(u.Size), Used: api.Size(u.Used), Free: api.Size(u.Size - u.Used), Inodes: u.Inodes, InodesUsed: u.InodesUsed,
		}
	}
	n.price(&f, m, g)
	if err = cmp.Or(err, unread); err == nil {
		_, _, err = lvm.CheckGrowable(m, g, n.Block.Limit)
	}
	if err == nil && u.ReadOnly {
		err = &lvm.Refusal{Reason: m.Path + " is mounted read-only"}
	}
	if err == nil {
		f.How, err = n.way(m, g)
	}
	watched := slices.IndexFunc(n.Watched, func(w api.Mount) bool {
		other, _ := n.Block.Locate(w.Path) // one that is missing is no other path of this one
		return w.Path == m.Path || other.Covers(m)
	})
	switch {
	case err != nil && (watched < 0 || !errors.Is(err, fs.ErrPermission)):
		f.Growth, f.How = explain(err)
	case watched >= 0:
		w := n.Watched[watched]
		f.Growth, f.How = Watched, fmt.Sprintf("to at most %s; see agentctl status %s", w.MaxBytes, quote(w.Path))
	default:
		f.Growth, f.Command = Possible, "agentctl adopt "+quote(m.Path)
	}
	if f.Spare != nil && f.Spare.MonthlyCost >= worthOffering**f.MonthlyCost && f.Growth != Refused {
		if watched < 0 {
			f.Spare.Command = offerUnwatched(m)
		} else {
			f.Spare.Command = offerWatched(n.Watched[watched])
		}
	}
	return f
}

// offerUnwatched names no command for the root or a boot partition, which cannot be moved.
func offerUnwatched(m lvm.Mount) string {
	if m.Path == "/" || m.OnRoot || m.Balloon || strings.HasPrefix(m.Path+"/", "/boot/") {
		return ""
	}
	return MoveCommand(m.Path)
}

// offerWatched goes by the agent, which knows the mount's settings and whose its volumes are.
func offerWatched(w api.Mount) string {
	switch s := w.Spare; {
	case s == nil || s.Bytes == 0:
	case s.NeedsMove:
		return MoveCommand(w.Path)
	case s.Blocked == "" && (!s.Automatic || w.Paused):
		return "agentctl shrink " + quote(w.Path) + " --to SIZE"
	}
	return ""
}

func (n Node) group(ctx context.Context, m lvm.Mount) (lvm.Group, error) {
	if m.VG == "" {
		return n.Block.ReadPlain(m)
	}
	return n.Block.Describe(ctx, m.VG)
}

// way says how a mount that passes the node's checks would get its space.
func (n Node) way(m lvm.Mount, g lvm.Group) (string, error) {
	switch {
	case g.IsPlain():
	case len(lvm.DisksOf(g.PVs)) > 1:
		return "with LVM, by attaching volumes", nil
	case m.Path == "/":
		return "with LVM, by enlarging its volume", nil
	default:
		return "with LVM, by attaching volumes, or if its volume has snapshots, by enlarging that", nil
	}
	switch v, known, isEBS := n.volumeOf(g.PVs[0].Disk); {
	case !isEBS && !known && strings.HasPrefix(g.PVs[0].Disk.Path, "/dev/xvd"):
		return "", errors.New("on Xen, only the agent can tell whether it lies on an EBS volume")
	case !isEBS:
		return "", &lvm.Refusal{Reason: m.Path + " does not lie on an EBS volume"}
	case v.Fixed != "":
		return "", &lvm.Refusal{Reason: v.ID + " " + v.Fixed}
	case g.PVs[0].Partition != nil:
		return "by enlarging its volume and its partition", nil
	}
	return "by enlarging its volume", nil
}

// volumeOf goes by the disk's serial and size where the agent has not listed the volumes.
func (n Node) volumeOf(d lvm.Disk) (v api.Attached, known, isEBS bool) {
	if i := slices.IndexFunc(n.Attached, func(v api.Attached) bool { return v.Disk == d.Path }); i >= 0 {
		return n.Attached[i], true, true
	}
	v.ID, v.GiB = ebs.IDOf(d.Serial), int(d.Size/api.GiB)
	v.Type, v.MonthlyCost = ebs.DefaultSpec().Type, ebs.DefaultSpec().MonthlyCost(v.GiB)
	return v, v.ID == "" && n.Attached != nil, v.ID != ""
}

// price charges a filesystem for its device, and for the unused space that only it could take.
func (n Node) price(f *Filesystem, m lvm.Mount, g lvm.Group) {
	var bytes int64
	var cost, spaceCost float64
	disks := n.Block.DisksUnder(m)
	if len(g.LVs) == 1 && len(g.PVs) > 0 {
		disks = lvm.DisksOf(g.PVs)
	}
	for _, d := range disks {
		if v, known, isEBS := n.volumeOf(d); isEBS {
			f.Volumes, f.Estimated = append(f.Volumes, v.ID), f.Estimated || !known
			bytes, cost, spaceCost = bytes+d.Size, cost+v.MonthlyCost, spaceCost+ebs.SpaceCost(v.Type, v.GiB)
		}
	}
	if bytes == 0 || f.Usage == nil {
		return
	}
	var unused int64
	if len(g.LVs) == 1 {
		unused = g.Claiming(g.PVs).Usable(1)
	}
	share := func(part int64) float64 { return float64(min(part, bytes)) / float64(bytes) }
	s, _, _ := new(settings.Settings).With(m.Path, nil, settings.Facts{Kubelet: n.Block.HostsKubelet(m)}) // the defaults are valid
	now := trend.Situation{Size: int64(f.Usage.Size), Used: int64(f.Usage.Used), Burst: ebs.DefaultSpec().Speed(0), Lead: trend.Lead(nil)}
	spare := min(bytes, max(0, now.Size+unused-plan.ForShrinking(s).Least(now))) / api.GiB * api.GiB
	f.MonthlyCost, f.Spare = new(cost*share(m.Size+unused)), &Spare{Bytes: api.Size(spare), MonthlyCost: spaceCost * share(spare)}
}

func explain(err error) (Growth, string) {
	if r, refused := errors.AsType[*lvm.Refusal](err); refused {
		return Refused, r.Reason
	} else if errors.Is(err, fs.ErrPermission) {
		return Unknown, "finding out needs root and its devices"
	}
	return Unknown, err.Error()
}

// quote makes a path one word for a shell.
func quote(path string) string {
	if regexp.MustCompile(`^[\w/.+@:-]+$`).MatchString(path) {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}
