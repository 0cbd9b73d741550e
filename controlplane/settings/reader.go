package settings

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"highwater/controlplane/scaler"
	"highwater/internal/yamlfile"
)

// Aliases repeat a part for free, so the limit on the file's size does not bound the work.
const (
	maxValues = 20000
	maxText   = 4096
)

// reader fills any struct by its yaml tags, so that a new setting needs only a field. It calls Validate
// on each section that has one, and puts the line before the error.
type reader struct {
	lines  map[string]int // by dotted key
	values int
}

// keyError is a fault that Validate lays on one key.
type keyError struct{ key, text string }

func (e *keyError) Error() string { return e.key + ": " + e.text }

func keyErrorf(key, format string, args ...any) error {
	return &keyError{key, fmt.Sprintf(format, args...)}
}

func (r *reader) read(node *yaml.Node, into reflect.Value, key string) (err error) {
	if node != nil && node.Alias != nil {
		node = node.Alias
	}
	if yamlfile.IsEmpty(node) {
		if into.Kind() == reflect.Slice { // a list whose last entry was commented out must not fall back to a wider default
			into.SetZero()
		}
		return nil
	}
	if r.values++; r.values > maxValues {
		return yamlfile.ErrorAt(node, "the file has more than %d values: is it the right one?", maxValues)
	}
	switch into.Kind() {
	case reflect.Pointer:
		if into.IsNil() {
			into.Set(fresh(into.Type().Elem()))
		}
		return r.read(node, into.Elem(), key)
	case reflect.Struct:
		err = r.readStruct(node, into, key)
	case reflect.Map:
		err = r.readMap(node, into, key)
	case reflect.Slice:
		err = r.readList(node, into, key)
	default:
		err = readScalar(node, into, key)
	}
	if err != nil {
		return err
	}
	return r.validate(node, into, key)
}

// fresh points to a new section, with its defaults if it has any.
func fresh(t reflect.Type) reflect.Value {
	v := reflect.New(t)
	if part, ok := v.Interface().(interface{ SetDefaults() }); ok {
		part.SetDefaults()
	}
	return v
}

func (r *reader) validate(node *yaml.Node, section reflect.Value, key string) error {
	if part, ok := section.Addr().Interface().(interface{ Validate() error }); ok && key != "" {
		if err := part.Validate(); err != nil { // a section's error begins with the key at fault, if there is one
			first, _, _ := strings.Cut(strings.ReplaceAll(err.Error(), ":", " "), " ")
			return fmt.Errorf("line %d: %s: %w", max(r.lines[join(key, first)], node.Line), key, err)
		}
	}
	return nil
}

// locate puts the line before an error of the whole file's Validate.
func (r *reader) locate(err error) error {
	if e, ok := errors.AsType[*keyError](err); ok && r.lines[e.key] > 0 {
		return fmt.Errorf("line %d: %w", r.lines[e.key], err)
	}
	return err
}

func (r *reader) readStruct(node *yaml.Node, into reflect.Value, key string) error {
	fields := fieldsOf(into.Type())
	if node.Kind != yaml.MappingNode {
		return notKeys(node, key, " ("+strings.Join(slices.Sorted(maps.Keys(fields)), ", ")+")")
	}
	return r.eachKey(node, key, func(name string, word, value *yaml.Node) error {
		if field, known := fields[name]; known {
			return r.read(value, into.FieldByIndex(field.Index), join(key, name))
		}
		if section, rest, _ := strings.Cut(name, "."); fields[section].Name != "" {
			return yamlfile.ErrorAt(word, "unknown key %s: write %s on an indented line under \"%s:\"",
				yamlfile.QuoteKey(word.Value), yamlfile.QuoteKey(rest), section)
		}
		return yamlfile.UnknownKey(word, slices.Sorted(maps.Keys(fields)))
	})
}

// readMap keeps what the defaults hold for an entry, and what the file does not mention.
func (r *reader) readMap(node *yaml.Node, into reflect.Value, key string) error {
	closed := into.Len() > 0 // a table of defaults has every entry that there can be
	if into.IsNil() {
		into.Set(reflect.MakeMap(into.Type()))
	}
	return r.eachKey(node, key, func(name string, word, value *yaml.Node) error {
		if !closed {
			name = word.Value
		}
		index, entry := reflect.ValueOf(name).Convert(into.Type().Key()), reflect.New(into.Type().Elem()).Elem()
		if old := into.MapIndex(index); old.IsValid() {
			entry.Set(old)
		} else if closed {
			var choices []string
			for choice := range into.Seq2() {
				choices = append(choices, choice.String())
			}
			slices.Sort(choices)
			return yamlfile.ErrorAt(word, "unknown key %s: use one of %s", yamlfile.QuoteKey(word.Value), strings.Join(choices, ", "))
		}
		err := r.read(value, entry, join(key, name))
		into.SetMapIndex(index, entry)
		return err
	})
}

// readList also takes one entry without its dash, and words that commas separate.
func (r *reader) readList(node *yaml.Node, into reflect.Value, key string) error {
	entries := node.Content
	switch {
	case into.Type() == reflect.TypeFor[scaler.Argv]():
		return readArgv(node, into, key)
	case node.Kind == yaml.ScalarNode && into.Type().Elem().Kind() == reflect.String:
		for word := range strings.FieldsFuncSeq(node.Value, func(r rune) bool { return strings.ContainsRune(",; ", r) }) {
			entries = append(entries, &yaml.Node{Kind: yaml.ScalarNode, Value: word, Line: node.Line})
		}
	case node.Kind != yaml.SequenceNode:
		entries = []*yaml.Node{node}
	}
	into.SetZero()
	for _, entry := range entries {
		if yamlfile.IsEmpty(entry) {
			continue
		}
		into.Set(reflect.Append(into, fresh(into.Type().Elem()).Elem()))
		if err := r.read(entry, into.Index(into.Len()-1), key); err != nil {
			return err
		}
		// A clash with an earlier entry is laid on this one.
		if err := r.validate(entry, into, key); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) eachKey(node *yaml.Node, key string, visit func(name string, word, value *yaml.Node) error) error {
	if node.Kind != yaml.MappingNode {
		return notKeys(node, key, "")
	}
	return yamlfile.EachKey(node, yamlfile.Normalize, func(name string, word, value *yaml.Node) error {
		r.lines[join(key, name)] = word.Line
		return visit(name, word, value)
	})
}

func notKeys(node *yaml.Node, key, choices string) error {
	return yamlfile.ErrorAt(node, "%s takes keys and values%s: write each on a line of its own, with a colon and a space between them",
		cmp.Or(key, "the file"), choices)
}

func fieldsOf(t reflect.Type) map[string]reflect.StructField {
	fields := map[string]reflect.StructField{}
	for _, f := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(f.Tag.Get("yaml"), ","); name != "" && name != "-" {
			fields[name] = f
		}
	}
	return fields
}

func join(section, name string) string { return strings.TrimPrefix(section+"."+name, ".") }
