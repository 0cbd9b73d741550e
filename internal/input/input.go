// Package input reads the records of disks and the logs of queries that users bring: files, Prometheus and CloudWatch.
package input

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"highwater/internal/api"
	"highwater/internal/table"
)

// Limits on a file.
const (
	MaxBytes = 256 * api.MiB
	MaxRows  = 5_000_000
	MaxDays  = 400

	day = 86400
)

// ErrTooLarge refuses a file past MaxBytes or MaxRows.
var ErrTooLarge = errors.New("a file may have at most 256 MiB and 5 million rows: export a shorter range, or a longer step")

// Account tells a person how a file was read.
type Account struct {
	// Read is one line: what was taken for what, and which rows were left out.
	Read string
	// Notes are what was assumed.
	Notes []string
}

func (a *Account) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(a.Notes, note) {
		a.Notes = append(a.Notes, note)
	}
}

func (a *Account) sumUp(taken []string, rows int, leftOut map[string]int) {
	var why []string
	for _, reason := range slices.Sorted(maps.Keys(leftOut)) {
		if leftOut[reason] > 0 {
			why = append(why, fmt.Sprint(leftOut[reason], " ", reason))
		}
	}
	if len(why) == 0 {
		why = []string{"none"}
	}
	a.Read = fmt.Sprintf("Took %s. Rows read: %d. Left out: %s.", strings.Join(taken, ", "), rows, strings.Join(why, ", "))
}

// readText also says whether the text is JSON.
func readText(r io.Reader) (text string, isJSON bool, err error) {
	limited := &io.LimitedReader{R: r, N: MaxBytes + 1}
	var all strings.Builder
	_, err = io.Copy(&all, api.StripBOM(limited))
	switch text = strings.TrimSpace(all.String()); {
	case err != nil:
		return "", false, err
	case limited.N == 0:
		return "", false, ErrTooLarge
	case text == "":
		return "", false, errors.New("it is empty")
	case strings.Contains(text[:min(len(text), 1<<16)], "\x00"):
		return "", false, errors.New("this is not text: unpack it if it is compressed, or save it as CSV in UTF-8")
	}
	if isJSON = text[0] == '{' || text[0] == '[' && strings.HasPrefix(strings.TrimSpace(text[1:]), "{"); !isJSON &&
		max(strings.Count(text, "\n"), strings.Count(text, "\r")) >= MaxRows {
		return "", false, ErrTooLarge
	}
	return all.String(), isJSON, nil
}

// unitFlag is 0 for a flag that was not given.
func unitFlag(flag, given, examples string, units func(string) float64) (float64, error) {
	if given != "" && units(given) == 0 {
		return 0, fmt.Errorf("%s: %q is not a unit: use %s", flag, given, examples)
	}
	return units(given), nil
}

// where lists the columns that pass a test.
func where(t *table.Table, test func(i int) bool) (columns []int) {
	for i := range t.Names {
		if test(i) {
			columns = append(columns, i)
		}
	}
	return columns
}
