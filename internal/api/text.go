package api

import (
	"strconv"
	"strings"
	"unicode"
)

// Printable spells out what a terminal would act on, in a text that others choose, such as a tag or a path.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}
