package unattached

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// ParseRegions reads regions as people type them, and returns each once, sorted.
func ParseRegions(texts []string) ([]string, error) {
	pattern := regexp.MustCompile(`^([a-z]+(?:-[a-z]+)+-\d+)(-?[a-z].*)?$`)
	names := strings.FieldsFunc(strings.ToLower(strings.Join(texts, " ")),
		func(r rune) bool { return r == ',' || r == ';' || unicode.IsSpace(r) })
	for _, name := range names {
		switch m := pattern.FindStringSubmatch(name); {
		case m == nil:
			return nil, fmt.Errorf("%.40q is not a region: write it like us-east-1", name)
		case m[2] != "":
			return nil, fmt.Errorf("%.40q is a zone: name its region, %s", name, m[1])
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}
