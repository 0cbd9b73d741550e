package input

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"highwater/internal/table"
)

// quantity is what a series of numbers says of a disk.
type quantity int

const (
	// unknown is taken for the space in use.
	unknown quantity = iota
	used
	free
	size
	usedPercent
	freePercent
	inodes
	unrelated
)

func (q quantity) String() string {
	return [...]string{
		"the space in use", "the space in use", "the free space", "the disk's size",
		"the share in use", "the free share", "inodes", "no disk's space",
	}[q]
}

func (q quantity) isPercent() bool { return q == usedPercent || q == freePercent }

// quantityOf goes by the name of a column or a metric.
func quantityOf(name string) quantity {
	w := table.Words(name)
	isFree, isUsed := table.Has(w, "free", "avail", "available", "remaining"), table.Has(w, "used", "usage", "use")
	isSize := table.Has(w, "size", "capacity", "total", "blocks")
	switch {
	case table.Has(w, "inodes", "inode", "i", "ifree", "iuse", "files"):
		return inodes
	case name == ignored || table.Has(w, "ram", "mem", "memory", "swap", "cpu", "ratio") || table.Has(w, "in") && table.Has(w, "use"):
		return unrelated
	case table.Has(w, "percent", "percentage", "pct") && isFree:
		return freePercent
	case table.Has(w, "percent", "percentage", "pct"):
		return usedPercent
	case isUsed, isFree && isSize && strings.Contains(name, "-"): // or a difference, such as size - avail
		return used
	case isFree:
		return free
	case isSize:
		return size
	}
	return unknown
}

// withoutQuantity is what a name says of which disk is meant.
func withoutQuantity(name string) string {
	if _, labels, ok := strings.Cut(name, "{"); ok {
		return strings.TrimSuffix(labels, "}")
	}
	fields := strings.FieldsFunc(name, func(r rune) bool { return r == ' ' || r == '_' })
	return strings.Join(slices.DeleteFunc(fields, func(field string) bool {
		return quantityOf(field) != unknown || table.SizeUnit(strings.Trim(field, "()[]")) > 1 || strings.EqualFold(field, "bytes")
	}), " ")
}

// The labels that have a meaning.
const (
	labelHost, labelMount, labelDevice, labelFilesystem = "host", "mount", "device", "fstype"
	labelMetric, labelColumn, labelFile                 = "metric", "column", "file"
)

// labelOf is the label that a column, or a source's own label, stands for. It is empty for any other name.
func labelOf(name string) string {
	switch name = strings.Join(table.Words(name), ""); name {
	case "host", "hostname", "instance", "instanceid", "node", "server", "machine":
		return labelHost
	case "mount", "mountpoint", "mounted", "mountedon", "path", "target":
		return labelMount
	case "device", "filesystem", "source":
		return labelDevice
	case "fstype":
		return labelFilesystem
	case labelMetric, "name", "group", "series", "volumeid", "cluster":
		return name
	}
	return ""
}

// Labels tell disks apart.
type Labels map[string]string

// get is the value of the label with one of the meanings above, whatever its source calls it.
func (l Labels) get(meaning string) string {
	for _, name := range slices.Sorted(maps.Keys(l)) {
		if labelOf(name) == meaning && l[name] != "" {
			return l[name]
		}
	}
	return ""
}

func (l Labels) String() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(l)) {
		if l[name] != "" {
			parts = append(parts, name+"="+`"`+l[name]+`"`)
		}
	}
	return strings.Join(parts, " ")
}

// name is short, but may not be the only one of its kind.
func (l Labels) name() string {
	parts := []string{l.get(labelHost), cmp.Or(l.get(labelMount), l.get(labelDevice))}
	if parts[0] == "" || parts[1] == "" {
		for _, name := range slices.Sorted(maps.Keys(l)) {
			if !slices.Contains(parts, l[name]) && labelOf(name) != labelDevice && labelOf(name) != labelFilesystem {
				parts = append(parts, l[name])
			}
		}
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " ")
}

// Match takes a list such as `instance=a,mountpoint="/data"`. A value alone may be any label's.
func (l Labels) Match(list string) bool {
	for term := range strings.SplitSeq(strings.Trim(list, "{}"), ",") {
		name, value, named := strings.Cut(strings.TrimSpace(term), "=")
		if named && cmp.Or(l[name], l[labelOf(name)]) != strings.Trim(value, `"`) ||
			!named && !slices.Contains(slices.Collect(maps.Values(l)), name) {
			return false
		}
	}
	return true
}
