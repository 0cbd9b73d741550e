package settings

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"highwater/ebs"
	"highwater/internal/api"
	"highwater/internal/yamlfile"
)

// maxText keeps aliases, which repeat a part of the file for free, from multiplying the work.
const maxText = 2048

// Load reads a settings file. Only the one at DefaultPath may be missing.
func Load(path string) (*Settings, error) {
	s, err := yamlfile.Load(path, func(text []byte) (*Settings, error) {
		s, err := Parse(text)
		if err != nil {
			return s, err
		}
		return s, s.followLinks()
	})
	if errors.Is(err, fs.ErrNotExist) && path == DefaultPath {
		return &Settings{}, nil
	}
	return s, err
}

// followLinks names each mount as the kernel and agentctl do.
func (s *Settings) followLinks() error {
	for _, path := range slices.Sorted(maps.Keys(s.Mounts)) {
		target := Resolve(path)
		if target == path {
			continue
		}
		if s.Mounts[target] != nil {
			return fmt.Errorf("%s is a link to %s, which is listed too: merge the entries", path, target)
		}
		s.Mounts[target] = s.Mounts[path]
		delete(s.Mounts, path)
	}
	return nil
}

// Parse reads settings. An error names the line and the cure.
func Parse(text []byte) (*Settings, error) {
	s := &Settings{}
	return s, yamlfile.Parse(text, s.read)
}

func (s *Settings) read(root *yaml.Node) error {
	own := nodeKeys(s)
	var mounts, server *yaml.Node
	err := eachKey(root, yamlfile.Normalize, func(name string, key, value *yaml.Node) error {
		switch {
		case name == "defaults":
			s.Defaults = Layer{}
			if err := readLayer(s.Defaults, value, "", nil); err != nil {
				return err
			}
			return s.check("", key)
		case name == "mounts":
			mounts = value // read last, since each is checked together with the defaults
			return nil
		case name == "server":
			server = key
			return eachKey(value, yamlfile.Normalize, func(name string, key, value *yaml.Node) error {
				if own["server."+name] == nil {
					return yamlfile.UnknownKey(key, own.under("server."))
				}
				return readValue(own, "server."+name, value)
			})
		case own[name] != nil:
			if strings.HasPrefix(name, "server.") {
				server = key
			}
			return readValue(own, name, value)
		case slices.Contains(mountKeys(&Mount{}).under(""), name):
			return yamlfile.ErrorAt(key, "%q is a setting of a mount: move it under defaults, or into an entry of mounts", key.Value)
		}
		return yamlfile.UnknownKey(key, append(own.under(""), "defaults", "mounts"))
	})
	if err == nil && s.Server != (Server{}) {
		err = s.Server.check(server)
	}
	if err != nil || yamlfile.IsEmpty(mounts) {
		return err
	}
	if mounts.Kind != yaml.SequenceNode {
		return yamlfile.ErrorAt(mounts, "mounts is a list: begin each entry like \"- path: /data\"")
	}
	if len(mounts.Content) > api.MaxMounts {
		return yamlfile.ErrorAt(mounts, "%d mounts are too many: list at most %d", len(mounts.Content), api.MaxMounts)
	}
	s.Mounts = map[string]Layer{}
	for _, entry := range slices.DeleteFunc(mounts.Content, yamlfile.IsEmpty) {
		if err := s.readMount(entry); err != nil {
			return err
		}
	}
	return nil
}

func (s Server) check(where *yaml.Node) error {
	if s.URL == "" {
		return yamlfile.ErrorAt(where, "the server has no url: add one like \"url: https://highwater.example.com:8470\"")
	}
	if err := s.Check(); err != nil {
		return yamlfile.ErrorAt(where, "%w, with \"allow_http: true\"", err)
	}
	return nil
}

func (s *Settings) readMount(entry *yaml.Node) error {
	layer, path := Layer{}, entry
	if entry.Kind != yaml.ScalarNode {
		path = nil
		if err := readLayer(layer, entry, "", &path); err != nil {
			return err
		}
	}
	if yamlfile.IsEmpty(path) {
		return yamlfile.ErrorAt(entry, "this mount has no path: add one like \"path: /data\"")
	}
	clean, err := CleanPath(path.Value)
	if err != nil {
		return yamlfile.ErrorAt(path, "%w", err)
	}
	if s.Mounts[clean] != nil {
		return yamlfile.ErrorAt(path, "%s is listed twice: merge the entries", clean)
	}
	s.Mounts[clean] = layer
	return s.check(clean, entry)
}

func (s *Settings) check(path string, where *yaml.Node) error {
	if _, err := s.For(path, nil); err != nil {
		return yamlfile.ErrorAt(where, "%w", err)
	}
	return nil
}

// readLayer flattens a mount's settings into dotted keys. Where path is not nil, a key "path" is allowed.
func readLayer(layer Layer, node *yaml.Node, prefix string, path **yaml.Node) error {
	known := mountKeys(&Mount{})
	spell, choices := yamlfile.Normalize, known.under(prefix)
	if prefix == tagPrefix {
		spell = func(name string) string { return name }
		if node.Kind != yaml.MappingNode && !yamlfile.IsEmpty(node) {
			return yamlfile.ErrorAt(node, "tags are keys and values: write each on a line of its own, like \"team: data\"")
		}
		if len(node.Content) > 2*ebs.MaxUserTags || len(layer) > len(known)+ebs.MaxUserTags {
			return yamlfile.ErrorAt(node, "these are too many tags: use at most %d", ebs.MaxUserTags)
		}
	}
	if path != nil {
		choices = append(choices, "path")
	}
	return eachKey(node, spell, func(name string, key, value *yaml.Node) error {
		group, rest, dotted := strings.Cut(key.Value, ".")
		switch full := prefix + name; {
		case path != nil && name == "path":
			*path = value
			return nil
		case prefix == tagPrefix, known[full] != nil:
			if _, twice := layer[full]; twice {
				return yamlfile.ErrorAt(key, "%s is set twice: remove one", full)
			}
			layer[full] = textOf(value)
			return readValue(known, full, value)
		case slices.Contains(choices, name):
			return readLayer(layer, value, full+".", nil)
		case dotted && len(known.under(prefix+yamlfile.Normalize(group)+".")) > 0:
			nested := &yaml.Node{Kind: yaml.MappingNode, Line: key.Line, Content: []*yaml.Node{{Value: rest, Line: key.Line}, value}}
			return readLayer(layer, nested, prefix+yamlfile.Normalize(group)+".", nil)
		case name == "<<":
			return yamlfile.ErrorAt(key, "keys cannot be merged with <<: put what mounts share under defaults")
		case nodeKeys(&Settings{})[name] != nil:
			return yamlfile.ErrorAt(key, "%q is a setting of the whole node: move it to the top, with no indent", key.Value)
		case prefix == "" && slices.Contains(known.under("volume."), name):
			return yamlfile.ErrorAt(key, "%q is a setting of new volumes: move it under volume", key.Value)
		}
		return yamlfile.UnknownKey(key, choices)
	})
}

func readValue(known keys, key string, value *yaml.Node) error {
	if value.Kind != yaml.ScalarNode {
		return yamlfile.ErrorAt(value, "%s takes a single value: write it on the same line", key)
	}
	if err := known.set(key, textOf(value)); err != nil {
		return yamlfile.ErrorAt(value, "%s: %w", key, err)
	}
	return nil
}

func eachKey(node *yaml.Node, spell func(string) string, visit func(name string, key, value *yaml.Node) error) error {
	if yamlfile.IsEmpty(node) {
		return nil
	}
	if node.Kind != yaml.MappingNode {
		return yamlfile.ErrorAt(node, "keys and values belong here: write them like \"max_size: 2TiB\"")
	}
	return yamlfile.EachKey(node, spell, func(name string, key, value *yaml.Node) error {
		if len(key.Value) > maxText {
			return yamlfile.ErrorAt(key, "the key is too long: use at most %d bytes", maxText)
		} else if len(value.Value) > maxText {
			return yamlfile.ErrorAt(value, "the value is too long: use at most %d bytes", maxText)
		}
		return visit(name, key, value)
	})
}

// Paths lists the mounts that the file names, in order.
func (s *Settings) Paths() []string { return slices.Sorted(maps.Keys(s.Mounts)) }

// textOf keeps YAML's null and ~ from passing for names.
func textOf(value *yaml.Node) string {
	if yamlfile.IsEmpty(value) {
		return ""
	}
	return value.Value
}
