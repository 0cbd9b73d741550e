package move

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"

	"highwater/internal/api"
	"highwater/internal/move/tree"
)

// finish is all that follows the commit. stopped is when the users were seen gone, or zero if another run saw that.
func (m *Mover) finish(ctx context.Context, r *record, stopped time.Time) (Result, error) {
	ctx, result := context.WithoutCancel(ctx), Result{Changed: true, Switched: true, Plan: &r.Plan}
	err := m.source(r).vacate()
	if err == nil {
		err = m.Host.Switch(ctx, r.OldUUID, r.NewUUID)
	}
	if err != nil {
		return Result{}, fmt.Errorf("%w. The data is safe on the new volumes, but not mounted at %s yet: run this again", err, m.Path)
	}
	result.Unmounted = m.mountAgain(ctx, r.Mounts)
	first, left := fmt.Sprintf("%s is now a Highwater mount of %s.", m.Path, r.Plan.Filesystem), ""
	if !stopped.IsZero() {
		result.Stopped = time.Since(stopped).Seconds()
		first += fmt.Sprintf(" Its users had to stop for %.1f s.", result.Stopped)
	}
	if len(result.Unmounted) > 0 {
		left = "\nIf they are still needed, first mount these again, which /etc/fstab could not: " + list(result.Unmounted, ", ") + "."
	}
	if result.Restart = r.Old.leftBehind(m.Path, cmp.Or(r.Plan.Aside, m.Path)); len(result.Restart) > 0 {
		left += "\nIf they use it, restart these, which do not see the new mount and cannot write there: " +
			strings.Join(result.Restart, ", ") + "."
	}
	m.Report.Step(m.Path + " is on the new mount: start its users again" + left)
	if err = m.Host.RemoveStaging(); err == nil {
		_, err = m.Agent.Do(ctx, api.Command{Verb: api.Rehome, Path: m.Path}, m.Report.Step)
	}
	if err != nil {
		return Result{}, fmt.Errorf("%w. %s is on the new mount, and can be used; run this again to finish%s", err, m.Path, left)
	}
	lines := []string{first + left, r.Plan.Lifetime(), r.Plan.Backups, fmt.Sprintf(
		"The old data is unchanged in %s. Once you trust the copy, to delete it: %s", cmp.Or(r.Plan.Aside, r.Plan.From), r.Plan.Cleanup)}
	result.Message, r.Result = strings.Join(lines, "\n"), &result
	m.journal().dropProofs()
	return result, m.journal().save(r)
}

// mountAgain returns the mount points that stay bare. Parents come first.
func (m *Mover) mountAgain(ctx context.Context, points []string) (bare []string) {
	for _, point := range slices.Sorted(slices.Values(points)) {
		if now, _ := locate(point); now.isMount() {
			continue
		} else if listed, _ := m.Host.AtBoot(point); !listed || m.Host.MountListed(ctx, point) != nil {
			bare = append(bare, point)
		} else {
			m.Report.Step("Mounted " + point + " again")
		}
	}
	return bare
}

// origin is the kernel's name for the old data, which holds until the next boot.
type origin struct {
	Boot  string         `json:"boot"`
	Mount mountinfo.Info `json:"mount"`
	// Root is the data's path from the top of its filesystem, and Device what stat gives for it.
	Root   string `json:"root"`
	Device uint64 `json:"device"`
}

// leftBehind names the readers that came during the stop, and the namespaces with the old data that the new mount has not reached.
// The new mount is at path, and the old files are named as if in oldPath.
func (o origin) leftBehind(path, oldPath string) (names []string) {
	if o.Boot != bootID() {
		return nil
	}
	old := place{path: oldPath, mount: o.Mount, root: o.Root}
	for _, pid := range processes() {
		if old.openedBy(pid, &tree.Survey{Device: o.Device}, map[uint64]bool{}) != "" {
			names = append(names, describe(pid))
		}
	}
	now, err := locate(path)
	for pid, table := range otherNamespaces() {
		saw := slices.ContainsFunc(table, func(m *mountinfo.Info) bool { return old.sameFilesystem(m) && within(old.root, m.Root) })
		if err == nil && saw && !slices.ContainsFunc(table, func(m *mountinfo.Info) bool {
			return now.sameFilesystem(m) && !strings.Contains(m.Mountpoint, api.MovesDir)
		}) {
			names = append(names, describe(pid))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
