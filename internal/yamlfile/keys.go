package yamlfile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/xrash/smetrics"
	"go.yaml.in/yaml/v3"
)

// EachKey visits a mapping's entries with aliases resolved, and refuses a key that is set twice. spell gives a key's name.
func EachKey(mapping *yaml.Node, spell func(string) string, visit func(name string, key, value *yaml.Node) error) error {
	seen := map[string]int{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value, name := pair[0], pair[1], spell(pair[0].Value)
		if line, twice := seen[name]; twice {
			return ErrorAt(key, "%s is set on line %d too: remove one", QuoteKey(key.Value), line)
		}
		if seen[name] = key.Line; value.Alias != nil {
			value = value.Alias
		}
		if err := visit(name, key, value); err != nil {
			return err
		}
	}
	return nil
}

// Normalize ignores a key's letter case, and takes a dash or a space for an underscore.
func Normalize(key string) string {
	return strings.NewReplacer("-", "_", " ", "_").Replace(strings.ToLower(strings.TrimSpace(key)))
}

// QuoteKey leaves out what follows a missing space, as in "database:postgres://name:password@host".
func QuoteKey(name string) string {
	if at := strings.IndexAny(name, ":=/@"); at >= 0 {
		name = name[:at+1] + "…"
	}
	return fmt.Sprintf("%.64q", name)
}

// UnknownKey is the error for a key that is none of the choices.
func UnknownKey(key *yaml.Node, choices []string) error {
	hint, near := Suggest(Normalize(key.Value), choices)
	if !near {
		hint = "check its indent, or " + hint
	}
	return ErrorAt(key, "unknown key %s: %s", QuoteKey(key.Value), hint)
}

// Suggest names the choice that a misspelt name is near to, or else every choice.
func Suggest(name string, choices []string) (hint string, near bool) {
	distance := func(choice string) int { return smetrics.WagnerFischer(name[:min(len(name), 64)], choice, 1, 1, 1) }
	best := slices.MinFunc(choices, func(a, b string) int { return distance(a) - distance(b) })
	if distance(best) <= min(3, len(best)/2) {
		return fmt.Sprintf("did you mean %q?", best), true
	}
	return "use one of " + strings.Join(choices, ", "), false
}
