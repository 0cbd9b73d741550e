package table

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// Words splits a name such as "usedBytes", "IUse%" or "Run time (s)", in lower case. Paths, drives and {labels} in it are no words.
func Words(name string) []string {
	if strings.ContainsAny(name, "{/:") {
		for _, rule := range [][2]string{
			{`\{[^}]*__name__="(\w+)"[^}]*\}?`, " $1 "}, {`\{[^}]*\}?`, " "},
			{`(^|[\s:\[(])/[^\s:,;\]]*?(/(used|free|avail|size))?($|[\s:,;\]])`, " $3 "}, {`\b\pL:(\\\S*|\s|$)`, " "},
		} {
			name = regexp.MustCompile(rule[0]).ReplaceAllString(name, rule[1])
		}
	}
	text := []rune(" " + strings.ReplaceAll(name, "iB", "ib") + " ")
	for i := len(text) - 1; i > 0; i-- {
		if unicode.IsUpper(text[i]) && unicode.IsLower(text[i-1]) {
			text = slices.Insert(text, i, ' ')
		}
	}
	name = strings.ToLower(string(text))
	for _, pair := range [][2]string{
		{"%", " percent "}, {"i_b ", "ib "}, {"unused", " free "}, {" iuse", " inodes "}, {" ifree", " inodes "},
		{"used", " used "}, {"usage", " usage "}, {"duration", " duration "}, {"elapsed", " elapsed "},
	} {
		name = strings.ReplaceAll(name, pair[0], pair[1])
	}
	return strings.FieldsFunc(name, func(r rune) bool { return !isWordRune(r) })
}

// Has says whether any of the wanted words is among words.
func Has(words []string, wanted ...string) bool {
	return slices.ContainsFunc(words, func(w string) bool { return slices.Contains(wanted, w) })
}
