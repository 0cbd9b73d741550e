// Package migrate turns the settings of amazon-ebs-autoscale and of Qubole into Highwater's.
package migrate

import (
	"bytes"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"highwater/agent/settings"
	"highwater/internal/api"
)

// Plan is one mount in Highwater's terms.
type Plan struct {
	// Source names the tool that it came from.
	Source string `json:"source"`
	// Path is empty if the source names no mount point.
	Path     string         `json:"path,omitempty"`
	Settings settings.Layer `json:"settings"`
	// Notes say what has no equal, or means something else here.
	Notes []string `json:"notes"`
}

// Value is one of the other tool's settings, under the name that the user knows it by.
type Value struct{ Name, Text string }

// rule carries one value over, or notes why not.
type rule func(p *Plan, v Value) error

func (p *Plan) note(v Value, format string, args ...any) {
	p.Notes = append(p.Notes, v.Name+": "+fmt.Sprintf(format, args...))
}

// apply goes through the values in the order of their keys. An empty one takes Highwater's default.
func (p *Plan) apply(rules map[string]rule, values map[string]Value) error {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		v := values[key]
		switch v.Text = strings.TrimSpace(v.Text); {
		case rules[key] == nil:
			p.note(Value{Name: fmt.Sprintf("%.80q", v.Name)}, "not a key of %s, and left out", p.Source)
		case v.Text == "":
		case strings.HasPrefix(v.Text, "%%") && strings.HasSuffix(v.Text, "%%"):
			p.note(v, "its installer never filled this in, so the default holds")
		default:
			if err := rules[key](p, v); err != nil {
				return fmt.Errorf("%s: %w", v.Name, err)
			}
		}
	}
	return nil
}

func noEqual(instead string) rule {
	return func(p *Plan, v Value) error {
		p.note(v, "no equal: %s", instead)
		return nil
	}
}

func count(key string) rule {
	return func(p *Plan, v Value) error {
		n, err := wholeNumber(v.Text)
		if n > 0 {
			p.Settings[key] = strconv.Itoa(n)
		}
		return err
	}
}

func size(key string) rule {
	return func(p *Plan, v Value) error {
		gib, err := gibibytes(v.Text)
		if err == nil && gib == 0 {
			err = fmt.Errorf("%q is too small: use at least 1", v.Text)
		}
		p.Settings[key] = fmt.Sprintf("%dGiB", gib)
		return err
	}
}

// wholeNumber takes 16.0, as some JSON writers put it, but not 3.000, which may be thousands.
func wholeNumber(text string) (int, error) {
	n, err := strconv.ParseUint(regexp.MustCompile(`\.0{1,2}$`).ReplaceAllString(text, ""), 10, 24)
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a whole number that fits here: write plain digits, like 16 or 3000", text)
	}
	return int(n), nil
}

// gibibytes reads a size that, without a unit, is in GiB.
func gibibytes(text string) (int, error) {
	if !strings.ContainsAny(strings.ToLower(text), "kmgtpb") {
		return wholeNumber(text)
	}
	n, err := api.ParseSize(text)
	return n.WholeGiB(), err
}

func percentage(text string) (float64, error) {
	n, err := strconv.ParseFloat(strings.TrimSpace(strings.TrimSuffix(text, "%")), 64)
	if err != nil || !(n == 0 || n >= 1 && n <= 100) {
		return 0, fmt.Errorf("%.40q is not a percentage from 1 to 100: write it like 75", text)
	}
	return n, nil
}

func (p *Plan) setMaxUsed(v Value, percent float64) {
	within := min(max(percent, 10), 99)
	p.Settings["max_used"] = fmt.Sprintf("%.4g%%", within)
	if within != percent {
		p.note(v, "max_used is from 10%% to 99%%, so it is %s", p.Settings["max_used"])
	}
}

// YAML is the text of a settings file. It fails if the agent would not load that.
func (p *Plan) YAML() ([]byte, error) {
	if _, err := new(settings.Settings).For(p.Path, p.Settings); err != nil {
		return nil, err
	}
	own, volume := map[string]any{}, map[string]any{}
	for key, text := range p.Settings {
		value := &yaml.Node{Kind: yaml.ScalarNode, Value: text}
		if name, ok := strings.CutPrefix(key, "volume."); ok {
			volume[name], own["volume"] = value, volume
		} else {
			own[key] = value
		}
	}
	mount := struct {
		Path string         `yaml:"path,omitempty"`
		Own  map[string]any `yaml:",inline"`
	}{p.Path, own}
	file := map[string]any{"defaults": mount}
	if p.Path != "" {
		file = map[string]any{"mounts": []any{mount}}
	}
	text := bytes.NewBufferString("# Imported from " + p.Source + ".\n")
	out := yaml.NewEncoder(text)
	out.SetIndent(2)
	err := out.Encode(file)
	return text.Bytes(), err
}
