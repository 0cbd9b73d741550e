package migrate

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"highwater/internal/api"
	"highwater/internal/yamlfile"
)

// maxDepth is far past any cluster's description, and bounds the length of a dotted key.
const maxDepth = 32

// object is a JSON object with its keys in lower case, and _ for - and space.
type object map[string]any

// Import reads an /etc/ebs-autoscale.json, or JSON that is or holds Qubole's ebs_upscaling_config.
func Import(r io.Reader) (*Plan, error) {
	root, err := decode(r)
	if err != nil {
		return nil, err
	}
	if found := findUpscaling("", root); len(found) > 1 {
		return nil, fmt.Errorf("there are %d upscaling settings, the first two at %.200q and %.200q: give one cluster at a time",
			len(found), found[0].where, found[1].where)
	} else if len(found) == 1 {
		return qubole(found[0])
	}
	if list, ok := root.([]any); ok && len(list) == 1 {
		root = list[0]
	}
	top, _ := root.(object)
	values, err := flatten(top)
	known := func(rules map[string]rule) bool {
		return slices.ContainsFunc(slices.Collect(maps.Keys(values)), func(key string) bool { return rules[key] != nil })
	}
	switch {
	case err != nil:
		return nil, err
	case known(autoscaleRules()):
		return autoscaleFile(values)
	case known(quboleRules()):
		return qubole(upscaling{config: top})
	}
	return nil, errors.New("this is no ebs-autoscale.json, and has no ebs_upscaling_config with anything in it: is it the right file?")
}

func decode(r io.Reader) (any, error) {
	text, err := io.ReadAll(io.LimitReader(api.StripBOM(r), yamlfile.MaxSize+1))
	switch trimmed := bytes.TrimSpace(text); {
	case err != nil:
		return nil, err
	case len(text) > yamlfile.MaxSize:
		return nil, errors.New("the file is over the limit of 1 MiB: is it the right one?")
	case len(trimmed) == 0:
		return nil, errors.New("the file is empty")
	case trimmed[0] == '"': // a key and its value, cut out of a larger file
		text = slices.Concat([]byte("{"), bytes.TrimRight(text, ", \t\r\n"), []byte("}"))
	}
	var root any
	err = json.Unmarshal(text, &root)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		line := 1 + bytes.Count(text[:max(0, syntax.Offset-1)], []byte("\n"))
		return nil, fmt.Errorf("line %d: %w: JSON has plain double quotes and spaces, no comments, and no comma after a last item", line, err)
	} else if err != nil {
		return nil, err
	}
	return normalize(root, 0)
}

func normalize(node any, depth int) (_ any, err error) {
	if depth > maxDepth {
		return nil, fmt.Errorf("the JSON is nested over %d deep: is it the right file?", maxDepth)
	}
	switch node := node.(type) {
	case []any:
		for i := range node {
			if node[i], err = normalize(node[i], depth+1); err != nil {
				return nil, err
			}
		}
	case map[string]any:
		clean := object{}
		for _, name := range slices.Sorted(maps.Keys(node)) {
			key := strings.NewReplacer("-", "_", " ", "_").Replace(strings.ToLower(strings.TrimSpace(name)))
			key = key[:min(len(key), 80)] // no key of ours is that long
			if _, twice := clean[key]; twice && isPartOfKey(key) {
				return nil, fmt.Errorf("%q is there in two spellings: remove one", key)
			}
			if clean[key], err = normalize(node[name], depth+1); err != nil {
				return nil, err
			}
		}
		return clean, nil
	}
	return node, nil
}

// isPartOfKey tells our keys from a cluster's tags, which may well differ in case only.
func isPartOfKey(name string) bool {
	for key := range autoscaleRules() {
		if slices.Contains(strings.Split(key, "."), name) {
			return true
		}
	}
	return quboleRules()[name] != nil
}

// flatten gives an object's values by dotted key.
func flatten(o object) (map[string]Value, error) {
	values := map[string]Value{}
	var add func(prefix string, o object) error
	add = func(prefix string, o object) error {
		for name, value := range o {
			key := prefix + name
			if inner, ok := value.(object); ok {
				if err := add(key+".", inner); err != nil {
					return err
				}
			} else if _, twice := values[key]; twice {
				return fmt.Errorf("%q is set twice: remove one", key)
			} else {
				values[key] = Value{key, textOf(value)}
			}
		}
		return nil
	}
	return values, add("", o)
}

func textOf(value any) string {
	switch value := value.(type) {
	case nil:
		return ""
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64)
	case []any:
		if len(value) == 2 { // Qubole's replies give a size as [100, "GB"]
			if unit, ok := value[1].(string); ok {
				return textOf(value[0]) + " " + unit
			}
		}
	}
	return fmt.Sprint(value)
}
