package lvm

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const (
	configScope = "@config"

	// Every command overrules what lvm.conf could say about its output, and about where its errors go.
	// The log is taken whole: LVM 2.03.16 prints broken JSON if its last entry is left out.
	plainOutput = `log{verbose=0 silent=0 command_names=0 report_command_log=0} report{output_format="basic"}`
	jsonOutput  = `log{verbose=0 silent=0 command_names=0 report_command_log=1 command_log_cols="log_type,log_message" ` +
		`command_log_sort="log_seq_num" command_log_selection="all"} ` +
		`report{output_format="json" compact_output=0 compact_output_cols="" buffered=1 headings=1 columns_as_rows=0 prefixes=0 ` +
		`list_item_separator="," binary_values_as_numeric=1 mark_hidden_devices=1 two_word_unknown_device=0 pvs_sort="pv_name" ` +
		`vgs_sort_full="vg_name" pvs_sort_full="pv_name" lvs_sort_full="lv_name" segs_sort_full="lv_uuid" pvsegs_sort_full="pvseg_start"}`
)

// config is the settings that LVM has in force, from its defaults and its files.
type config struct {
	dir string
	// files changes whenever one of those files does.
	files string
	// values are by section and key, such as "devices/filter". Only a list has more than one.
	values map[string][]string
}

func (n *Node) configFiles() string {
	var state strings.Builder
	names, _ := filepath.Glob(filepath.Join(n.ConfigDir, "lvm*.conf"))
	for _, name := range names {
		if info, err := os.Stat(name); err == nil {
			fmt.Fprintln(&state, name, info.Size(), info.ModTime().UnixNano())
		}
	}
	return state.String()
}

// config asks LVM only if its files have changed.
func (n *Node) config(ctx context.Context) (*config, error) {
	files := n.configFiles()
	if known := n.knownConfig.Load(); known != nil && known.files == files {
		return known, nil
	}
	text, err := n.run(ctx, configScope, "lvm", "lvmconfig", "--typeconfig", "full")
	if err != nil {
		return nil, err
	}
	c := &config{dir: n.ConfigDir, files: files, values: parseConfig(text)}
	n.knownConfig.Store(c)
	return c, nil
}

func parseConfig(text string) map[string][]string {
	const quoted = `"(?:[^"\\]|\\.)*"`
	entry := regexp.MustCompile(`(?m)^(\w+) \{|^\s*(\w+)\s*=\s*(\[(?:` + quoted + `|[^\]"])*\]|.*)`)
	item, escape := regexp.MustCompile(quoted+`|[\w.-]+`), strings.NewReplacer(`\"`, `"`, `\\`, `\`)
	values, section := map[string][]string{}, ""
	for _, match := range entry.FindAllStringSubmatch(text, -1) {
		if match[1] != "" {
			section = match[1]
			continue
		}
		list := []string{}
		for _, value := range item.FindAllString(match[3], -1) {
			list = append(list, escape.Replace(strings.TrimSuffix(strings.TrimPrefix(value, `"`), `"`)))
		}
		values[section+"/"+match[2]] = list
	}
	return values
}

func (c *config) is(key, value string) bool { return slices.Equal(c.values[key], []string{value}) }

// devicesFile is the list of devices that LVM keeps to, or empty. It needs the setting and the file both.
func (c *config) devicesFile() string {
	name := strings.Join(c.values["devices/devicesfile"], "")
	path := filepath.Join(c.dir, "devices", name)
	if _, err := os.Stat(path); err != nil || name == "" || !c.is("devices/use_devicesfile", "1") {
		return ""
	}
	return path
}

// hasAutoactivation goes by a setting that came in the same release, 2.03.12, and that hardly any lvm.conf names.
func (c *config) hasAutoactivation() bool { return c.values["devices/search_for_devnames"] != nil }

// checkWritable refuses the settings under which LVM changes nothing.
func (c *config) checkWritable() *Refusal {
	for _, bar := range [][2]string{
		{"global/metadata_read_only", "1"}, {"global/locking_type", "4"}, {"global/test", "1"}, {"global/activation", "0"},
	} {
		if c.is(bar[0], bar[1]) {
			return &Refusal{fmt.Sprintf("LVM can change nothing, because lvm.conf sets %s to %s", bar[0], bar[1]), "take that setting out"}
		}
	}
	return nil
}

// checkFilters refuses a filter that rejects a disk of these names. With a devices file, LVM ignores its filters.
func (c *config) checkFilters(names []string) *Refusal {
	for _, key := range []string{"devices/global_filter", "devices/filter"} {
		if c.devicesFile() == "" && !accepts(c.values[key], names) {
			return &Refusal{
				fmt.Sprintf("%s in lvm.conf would reject a new volume, such as %s", key, names[0]),
				fmt.Sprintf(`put "a|^%s|" first in that filter`, regexp.MustCompile(`^/dev/(nvme|[a-z]*?d)`).FindString(names[0])),
			}
		}
	}
	return nil
}

// accepts follows LVM: the first pattern that matches a name decides for that name, and one accepted name is enough.
func accepts(filter, names []string) bool {
	rejected := false
	for _, name := range names {
		for _, pattern := range filter {
			if len(pattern) < 3 {
				continue
			}
			matches, err := regexp.MatchString(pattern[2:len(pattern)-1], name)
			// A pattern that only LVM can read is left to LVM, as is one for a kind of link that cannot be foreseen.
			if err != nil || pattern[0] == 'a' && (matches || strings.Contains(pattern, "by-path") || strings.Contains(pattern, "nvme-nvme")) {
				return true
			} else if matches {
				rejected = true
				break
			}
		}
	}
	return !rejected
}

// omits says whether a list of volumes is set, and surely leaves this one out. A tag in it could match.
func (c *config) omits(key, vg, lv string) bool {
	list := c.values[key]
	return list != nil &&
		!slices.ContainsFunc(list, func(name string) bool { return name == vg || name == vg+"/"+lv || strings.HasPrefix(name, "@") })
}

func (c *config) checkCreatable(m Mount) error {
	if refusal := cmp.Or(c.checkWritable(), c.checkFilters(nextDiskNames())); refusal != nil {
		return refusal
	}
	if c.omits("activation/volume_list", m.VG, m.LV) {
		return &Refusal{"activation/volume_list in lvm.conf would keep a new logical volume from being activated", "take that setting out"}
	}
	return nil
}
