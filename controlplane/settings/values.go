package settings

import (
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"highwater/internal/api"
	"highwater/internal/yamlfile"
)

const day = 24 * time.Hour

func readScalar(node *yaml.Node, into reflect.Value, key string) (err error) {
	if node.Kind != yaml.ScalarNode {
		return yamlfile.ErrorAt(node, "%s takes a single value: write it on the same line, in quotes if it begins with a bracket", key)
	}
	if len(node.Value) > maxText {
		return yamlfile.ErrorAt(node, "%s is too long: use at most %d bytes", key, maxText)
	}
	var value any
	switch text := strings.TrimSpace(node.Value); {
	case into.Type() == reflect.TypeFor[time.Duration]():
		value, err = yamlfile.ParseDuration(text)
	case into.Type() == reflect.TypeFor[api.Size]():
		value, err = api.ParseSize(text)
	case into.Kind() == reflect.Bool:
		value, err = yamlfile.ParseBool(text)
	case into.CanFloat():
		value, err = parseNumber(text)
	case into.CanInt():
		var n float64
		if n, err = parseNumber(text); err == nil && (n != math.Trunc(n) || n > math.MaxInt32) {
			err = fmt.Errorf("%q is not a whole number up to %d: write it like 10", text, math.MaxInt32)
		}
		value = n
	default:
		value = text
	}
	if err != nil {
		return yamlfile.ErrorAt(node, "%s: %w", key, err)
	}
	into.Set(reflect.ValueOf(value).Convert(into.Type()))
	return nil
}

// readArgv neither splits nor trims: where one argument ends is for the operator to say.
func readArgv(node *yaml.Node, into reflect.Value, key string) error {
	words := node.Content
	if node.Kind != yaml.SequenceNode {
		words = []*yaml.Node{node}
	}
	for _, word := range words {
		if word.Kind != yaml.ScalarNode || word == node && strings.ContainsAny(word.Value, " \t\n") {
			return yamlfile.ErrorAt(word, "%s takes a list of words, since no shell reads it: write it like [/usr/local/bin/decommission, --wait]",
				key)
		}
		into.Set(reflect.Append(into, reflect.ValueOf(word.Value)))
	}
	return nil
}

// parseNumber takes amounts as they are copied from a price list. No setting is negative.
func parseNumber(text string) (float64, error) {
	bare := strings.TrimSpace(strings.TrimSuffix(strings.TrimPrefix(strings.ToLower(text), "$"), "usd"))
	n, err := strconv.ParseFloat(regexp.MustCompile(`[_ ](\d{3})`).ReplaceAllString(bare, "$1"), 64)
	switch {
	case strings.Contains(text, ","):
		return 0, fmt.Errorf("the comma in %q could mark decimals or thousands: write it like 0.08 or 5000", text)
	case err != nil || !(n >= 0 && n <= 1e15):
		return 0, fmt.Errorf("%q is not a number from 0 up: write it like 0.08 or 5000", text)
	}
	return n, nil
}
