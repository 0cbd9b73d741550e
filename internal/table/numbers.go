package table

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Column is the cells of one column, and the line of each.
type Column struct {
	Name  string
	Cells []string
	Lines []int32
	table *Table
}

// Fault is an error about the cell with this index.
func (c Column) Fault(i int, problem string) error {
	return fmt.Errorf("line %d: %.60q %s", c.Lines[i], c.Cells[i], problem)
}

// read tries two styles: with decimal points and the day first, and with decimal commas and the month first. Cells without a value are NaN.
func (c Column) read(expected string, parse func(cell string, other bool) (float64, bool)) ([]float64, error) {
	var values [2][]float64
	failed, differs := [2]int{-1, -1}, -1
	for i, cell := range c.Cells {
		v, ok := [2]float64{math.NaN(), math.NaN()}, [2]bool{true, true}
		if !isMissing(cell) {
			if v[0], ok[0] = parse(cell, false); strings.ContainsAny(cell, ".,/") || len(cell) > 2 && strings.Contains(cell[:3], "-") {
				v[1], ok[1] = parse(cell, true)
			} else {
				v[1], ok[1] = v[0], ok[0]
			}
			if differs < 0 && v[0] != v[1] {
				differs = i
			}
		}
		for style := range 2 {
			if values[style] = append(values[style], v[style]); !ok[style] && failed[style] < 0 {
				failed[style] = i
			}
		}
		if !ok[0] && !ok[1] {
			return nil, c.Fault(i, "is not "+expected)
		} else if failed[0] >= 0 && failed[1] >= 0 {
			return nil, c.Fault(i, "does not fit the rows above: use one style for numbers and for dates")
		}
	}
	switch t, other := c.table, failed[0] >= 0; {
	case differs < 0:
		return values[0], nil
	case other || failed[1] >= 0:
		if !IsDate(c.Cells[differs]) {
			t.comma = &other
		}
		return values[index(other)], nil
	case IsDate(c.Cells[differs]):
		return nil, c.Fault(differs, "could have the day or the month first: write dates like 2026-01-31")
	case t.comma != nil:
		return values[index(*t.comma)], nil
	case t.separator != ';' && !strings.Contains(c.Cells[differs], ","): // semicolons go with decimal commas
		return values[0], nil
	case Has(Words(c.Name), "bytes"): // which have no decimals
		return values[index(strings.Contains(c.Cells[differs], "."))], nil
	}
	return nil, c.Fault(differs, "could have decimals or thousands: write numbers like 1234 or 1.234, with commas between the columns")
}

func index(second bool) int {
	if second {
		return 1
	}
	return 0
}

func isMissing(cell string) bool {
	return !numeric(cell) && slices.Contains([]string{
		"", "-", "--", "–", "—", "nan", "inf", "+inf", "na", "n/a", "#n/a", "null", "none", "nil", "undefined", `\n`,
	}, strings.ToLower(cell))
}

// Sizes reads bytes. unit is that of a cell without one, or 0 if nothing says, and they are then bytes.
func (c Column) Sizes(unit float64) ([]float64, error) {
	values, err := c.read("a size: write bytes, or a size like 1.5 GiB", func(cell string, comma bool) (float64, bool) {
		return parseQuantity(strings.TrimSuffix(cell, "%"), comma, cmp.Or(unit, 1), SizeUnit)
	})
	if unit == 0 && err == nil && slices.ContainsFunc(c.Cells, func(cell string) bool { return numeric(cell) && UnitOf(cell) != "" }) {
		for i, v := range values {
			if v > 0 && v < 1<<20 && UnitOf(c.Cells[i]) == "" {
				return nil, c.Fault(i, "has no unit, though other rows have one: add it, or give --unit")
			}
		}
	}
	return values, err
}

// UnitOf is the letters that end a cell.
func UnitOf(cell string) string { return cell[len(strings.TrimRightFunc(cell, unicode.IsLetter)):] }

func parseQuantity(cell string, comma bool, bare float64, units func(string) float64) (float64, bool) {
	name := UnitOf(cell)
	if name != "" {
		bare = units(name)
	}
	n, err := parseNumber(strings.TrimSpace(strings.TrimSuffix(cell, name)), comma)
	return n * bare, err == nil && bare != 0
}

// parseNumber wants thousands in threes.
func parseNumber(text string, comma bool) (float64, error) {
	decimal, thousands := ".", ','
	if comma {
		decimal, thousands = ",", '.'
	}
	whole, fraction, pointed := strings.Cut(text, decimal)
	between := func(r rune) bool { return r == thousands || r == '\'' || r == '’' || r == '_' || unicode.IsSpace(r) }
	if strings.ContainsFunc(whole, between) {
		groups := strings.FieldsFunc(whole, between)
		if len(groups) < 2 || len(strings.TrimLeft(groups[0], "+-")) > 3 || groups[0][0] == '0' ||
			slices.ContainsFunc(groups[1:], func(g string) bool { return len(g) != 3 }) {
			return 0, errors.ErrUnsupported
		}
		whole = strings.Join(groups, "")
	}
	if pointed {
		whole += "." + fraction
	}
	if !numeric(whole) {
		return 0, errors.ErrUnsupported
	}
	return strconv.ParseFloat(whole, 64)
}

func numeric(cell string) bool {
	cell = strings.TrimLeft(cell, "+-.,")
	return cell != "" && cell[0] >= '0' && cell[0] <= '9'
}

// IsValue is true of a number, a size, a length of time or a date.
func IsValue(cell string) bool {
	return IsDate(cell) || slices.ContainsFunc([]bool{false, true}, func(comma bool) bool {
		_, size := parseQuantity(strings.TrimSuffix(cell, "%"), comma, 1, SizeUnit)
		_, length := parseLength(cell, comma, 1)
		return size || length
	})
}

// SizeUnit is the bytes in a unit, or 0. As everywhere in Highwater, G and GB mean GiB.
func SizeUnit(name string) float64 {
	if name = strings.ToLower(name); name == "b" || name == "byte" || name == "bytes" {
		return 1
	}
	for i, p := range [][2]string{{"kilo", "kibi"}, {"mega", "mebi"}, {"giga", "gibi"}, {"tera", "tebi"}, {"peta", "pebi"}} {
		if rest, ok := strings.CutPrefix(name, p[0][:1]); ok &&
			(rest == "" || slices.Contains([]string{"i", "b", "ib", "byte", p[0][1:] + "byte", p[1][1:] + "byte"}, strings.TrimSuffix(rest, "s"))) {
			return math.Pow(1024, float64(i+1))
		}
	}
	return 0
}
