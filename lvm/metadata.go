package lvm

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// maxNesting is twice what a group's metadata has.
const maxNesting = 10

// entry is a section or a setting of LVM's text metadata. Values are kept as they were written, quotes and all,
// so that whatever is not edited goes back unchanged.
type entry struct {
	name     string
	section  bool
	children []*entry
	list     bool
	values   []string
}

// parseMetadata reads what vgcfgbackup writes, and refuses anything else.
func parseMetadata(text string) (*entry, error) {
	var tokens []string
	for _, token := range regexp.MustCompile(`(?s)#[^\n]*|"(?:[^"\\]|\\.)*"|[^\s#"{}\[\]=,]+|\S`).FindAllString(text, -1) {
		if token[0] != '#' {
			tokens = append(tokens, token)
		}
	}
	p := metadataParser{append(tokens, "}")}
	top := &entry{section: true}
	if !p.section(top, 0) || len(p.tokens) > 0 {
		return nil, fmt.Errorf("LVM's metadata cannot be read near %q", strings.Join(p.tokens[:min(5, len(p.tokens))], " "))
	}
	return top, nil
}

type metadataParser struct{ tokens []string }

func (p *metadataParser) accept(token string) bool {
	found := len(p.tokens) > 0 && p.tokens[0] == token
	if found {
		p.tokens = p.tokens[1:]
	}
	return found
}

// word takes a name, a number or a string.
func (p *metadataParser) word() (string, bool) {
	if len(p.tokens) == 0 || len(p.tokens[0]) == 1 && strings.ContainsAny(p.tokens[0], `{}[]=,"`) {
		return "", false
	}
	word := p.tokens[0]
	p.tokens = p.tokens[1:]
	return word, true
}

func (p *metadataParser) section(parent *entry, depth int) bool {
	for !p.accept("}") {
		name, ok := p.word()
		e := &entry{name: name}
		if e.section = p.accept("{"); e.section {
			ok = ok && depth < maxNesting && p.section(e, depth+1)
		} else {
			ok = ok && p.accept("=") && p.value(e)
		}
		if !ok {
			return false
		}
		parent.children = append(parent.children, e)
	}
	return true
}

func (p *metadataParser) value(e *entry) bool {
	if e.list = p.accept("["); e.list && p.accept("]") {
		return true
	}
	for {
		word, ok := p.word()
		if e.values = append(e.values, word); !ok || !e.list {
			return ok
		} else if !p.accept(",") {
			return p.accept("]")
		}
	}
}

// format writes a section's entries.
func (e *entry) format(out *strings.Builder) {
	for _, c := range e.children {
		switch values := strings.Join(c.values, ", "); {
		case c.section:
			fmt.Fprintf(out, "%s {\n", c.name)
			c.format(out)
			out.WriteString("}\n")
		case c.list:
			fmt.Fprintf(out, "%s = [%s]\n", c.name, values)
		default:
			fmt.Fprintf(out, "%s = %s\n", c.name, values)
		}
	}
}

// setting gives an empty entry for one that is not there. A setting and a section may share a name.
func (e *entry) setting(name string) *entry { return e.find(name, false) }

func (e *entry) sub(name string) *entry { return e.find(name, true) }

func (e *entry) find(name string, section bool) *entry {
	if i := slices.IndexFunc(e.children, func(c *entry) bool { return c.name == name && c.section == section }); i >= 0 {
		return e.children[i]
	}
	return &entry{}
}

func (e *entry) sections() []*entry {
	return slices.DeleteFunc(slices.Clone(e.children), func(c *entry) bool { return !c.section })
}

func (e *entry) text(name string) string {
	return strings.Trim(strings.Join(e.setting(name).values, ""), `"`)
}

// number is -1 for anything else.
func (e *entry) number(name string) int64 { return countOf(e.text(name)) }

func countOf(text string) int64 {
	n, err := strconv.ParseUint(text, 10, 62)
	if err != nil {
		return -1
	}
	return int64(n)
}

func (e *entry) has(list, word string) bool {
	return slices.Contains(e.setting(list).values, `"`+word+`"`)
}

func numberEntry(name string, n int64) *entry {
	return &entry{name: name, values: []string{strconv.FormatInt(n, 10)}}
}
