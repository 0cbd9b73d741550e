package input

import (
	"cmp"
	"maps"
	"regexp"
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
	// In "cpu-1 used", the first part names a disk. In "mem_used" and "Memory used", it does not.
	parts := strings.Fields(name)
	if len(parts) > 1 && !strings.Contains(name, "{") {
		parts = slices.DeleteFunc(parts, func(part string) bool {
			return strings.ContainsAny(part, "-0123456789") && plainQuantity(part) == unknown
		})
	}
	switch kind, w := plainQuantity(name), table.Words(strings.Join(parts, " ")); {
	case table.Has(w, "inodes", "inode") || table.Has(w, "files") && table.Has(w, "filesystem"):
		return inodes
	case name == table.Ignored || strings.Contains(name, "disk.in_use") ||
		table.Has(w, "ram", "mem", "memory", "swap", "cpu", "ratio", "block"):
		return unrelated
	default:
		return kind
	}
}

func plainQuantity(name string) quantity {
	w := table.Words(name)
	sizes := []string{"size", "capacity", "total", "blocks", "limit", "größe", "taille"}
	isFree := table.Has(w, "free", "avail", "available", "remaining", "frei", "verfügbar", "libre", "disponible")
	isDifference := isFree && table.Has(w, sizes...) &&
		slices.ContainsFunc([]string{" - ", "}-", "bytes-", "size-", "total-"}, func(minus string) bool { return strings.Contains(name, minus) })
	// A word for a size must end the name, unlike in total_written.
	last := slices.DeleteFunc(slices.Clone(w), func(s string) bool { return table.SizeUnit(s) != 0 || s == "space" || s == "disk" })
	switch isPercent := table.Has(w, "percent", "percentage", "pct"); {
	case isPercent && isFree:
		return freePercent
	case isPercent:
		return usedPercent
	case isDifference || table.Has(w, "used", "usage", "use", "belegt", "utilisé"):
		return used
	case isFree:
		return free
	case len(last) > 0 && table.Has(last[len(last)-1:], sizes...) || strings.Contains(name, "/") && table.Has(w, sizes...):
		return size
	}
	return unknown
}

// mayBeUse is true of a name such as du's "size", which is the space in use where nothing else is.
func mayBeUse(name string) bool {
	w := table.Words(name)
	return table.Has(w, "size") && !table.Has(w, "filesystem", "fs")
}

// withoutQuantity is what a name says of which disk is meant.
func withoutQuantity(name string) string {
	if _, labels, ok := strings.Cut(name, "{"); ok {
		labels, _, _ = strings.Cut(labels, "}")
		return strings.Trim(regexp.MustCompile(`__name__="\w+",? ?`).ReplaceAllString(labels, ""), " ,")
	}
	const words = `(?i:used|usage|free|available|avail|size|total|capacity|percent|pct|bytes|%|[kmgt]i?b)`
	for rule := regexp.MustCompile(`(^|[^\pL])` + words + `($|[^\pL])|(\p{Ll})(Used|Free|Size|Total)`); rule.MatchString(name); {
		name = rule.ReplaceAllString(name, "$3 ")
	}
	return strings.Trim(strings.Join(strings.Fields(name), " "), " _.:-()[]")
}

// The labels that have a meaning.
const (
	labelHost, labelMount, labelDevice, labelFilesystem = "host", "mount", "device", "fstype"
	labelMetric, labelColumn, labelFile                 = "metric", "column", "file"
)

// labelOf is the label that a column, or a source's own label, stands for. It is empty for any other name.
func labelOf(name string) string {
	switch name = strings.Join(strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return r == ' ' || r == '_' }), ""); name {
	case "host", "hostname", "instance", "instanceid", "node", "server", "machine":
		return labelHost
	case "mount", "mountpoint", "mounted", "mountedon", "path", "target":
		return labelMount
	case "device", "filesystem", "source":
		return labelDevice
	case "fstype":
		return labelFilesystem
	case labelMetric, "name", "group", "series", "disk", "volume", "volumeid", "cluster":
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
