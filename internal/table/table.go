// Package table reads CSV as people and their tools save it. A column is read as a whole, and only if there is one way to read it.
package table

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// The separator and the header are found in the start of a file.
const headBytes, headRows = 64 << 10, 200

// Ignored is the name of a column that is taken for nothing, unless a flag gives it.
const Ignored = "-"

// Table is a file whose header has been found.
type Table struct {
	// Names has one for each column, which is empty where the file gives none. Sample has each column's first value.
	Names, Sample []string
	// LeftOut counts rows by the reason.
	LeftOut map[string]int

	text      string
	separator rune
	header    row
	// clocks has, for a column of dates, the one next to it that has their times of day.
	clocks map[int]int
	// width is that of the first row of values.
	width int
	// comma is set once a column has shown whether the file has decimal commas.
	comma *bool
}

type row struct {
	line    int
	cells   []string
	raw     string
	comment bool
}

func (r row) cell(i int) string {
	if i < len(r.cells) {
		return r.cells[i]
	}
	return ""
}

func (r row) count(is func(string) bool) int {
	return len(slices.DeleteFunc(slices.Clone(r.cells), func(cell string) bool { return !is(cell) }))
}

func (r row) isData() bool { return !r.comment && r.count(IsValue) >= 2 }

// Parse finds the separator under which most of the file's start is rows of values. known says whether a name is one that the
// caller looks for, which tells the header from a title.
func Parse(text string, known func(name string) bool) (*Table, error) {
	t := &Table{text: strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n"), LeftOut: map[string]int{}}
	t.clocks = map[int]int{}
	var head []row
	most := 0
	for _, separator := range "\t;|, " {
		var found []row
		covered := 0
		for r := range rows(t.text[:min(len(t.text), headBytes)], separator) {
			if r.cells = slices.Clone(r.cells); r.isData() {
				covered += len(r.raw)
			}
			if found = append(found, r); len(found) == headRows {
				break
			}
		}
		if covered > most || most == 0 && len(found) > 0 && len(found[0].cells) > 1 && separator != ' ' {
			most, t.separator, head = covered, separator, found
		}
	}
	t.findHeader(head, known)
	return t, t.sample(head)
}

// findHeader takes the last of the likeliest rows above the values. A row of units below it joins it.
func (t *Table) findHeader(head []row, known func(string) bool) {
	named := slices.IndexFunc(head, func(r row) bool { return !r.isData() && !r.comment && r.count(known) >= 2 })
	first := slices.IndexFunc(head, row.isData)
	if named == first+1 && first >= 0 { // a title with numbers in it
		first = named + slices.IndexFunc(head[named:], row.isData)
	}
	if first < 0 {
		first = max(0, len(head)-1)
	}
	best := 1
	for _, r := range head[:first] {
		score := 2*min(1, r.count(known)) + 3*index(len(r.cells) == len(head[first].cells))
		switch {
		case r.isUnits() && len(t.header.cells) > 0:
			for i := range t.header.cells {
				t.header.cells[i] = strings.TrimSpace(t.header.cells[i] + " " + r.cell(i))
			}
		case r.comment && (score < 5 || best > 1 || r.count(known) < t.header.count(known)):
		case r.comment:
			t.header = r
		case len(r.cells) > 1 && (numeric(r.cells[0]) && slices.ContainsFunc(r.cells[:2], isNumber) && r.count(known) < 2 ||
			len(t.header.cells) > 0 && slices.ContainsFunc(r.cells, IsValue)):
			return // a row with a faulty cell
		case len(r.cells) > 1 && score >= best:
			t.header, best = r, score
		}
		t.header.line = r.line
	}
}

// isNumber is false of a date or a time of day, with which some tools begin every line, the header too.
func isNumber(cell string) bool {
	return IsValue(cell) && !IsDate(cell) && !strings.Contains(cell, ":")
}

func (r row) isUnits() bool {
	return len(r.cells) == r.count(func(cell string) bool {
		cell = strings.Trim(cell, "()[]")
		return cell == "" || cell == "UTC" || cell == "%" || SizeUnit(cell)+TimeUnit(cell) > 0
	})
}

func (t *Table) sample(head []row) error {
	head = slices.DeleteFunc(head, func(r row) bool { return r.comment || r.line <= t.header.line || r.count(IsValue) == 0 })
	if len(head) == 0 {
		return errors.New("no row near the top has a time and a number")
	}
	t.width = len(head[max(0, slices.IndexFunc(head, row.isData))].cells)
	width := cmp.Or(len(t.header.cells), t.width)
	t.Names, t.Sample = make([]string, width), make([]string, width)
	copy(t.Names, t.header.cells)
	for _, r := range slices.Backward(head) {
		for i := range width {
			if cell := r.cell(i); IsValue(cell) || cell != "" && !IsValue(t.Sample[i]) {
				t.Sample[i] = cell
			}
		}
	}
	for date, cell := range t.Sample {
		for _, i := range []int{date + 1, date - 1} {
			if _, ok := parseClock((row{cells: t.Sample}).cell(max(0, i))); ok && IsDate(cell) && !strings.Contains(cell, ":") &&
				!Has(Words(t.Names[i]), "run", "runtime", "duration", "elapsed", "execution") {
				t.clocks[date], t.Names[i], t.Sample[i], t.Sample[date] = i, Ignored, "", cell+" "+t.Sample[i]
				break
			}
		}
	}
	return nil
}

// Title names a column in a message.
func (t *Table) Title(i int) string {
	if name := t.header.cell(i); name != "" && !IsValue(name) {
		return fmt.Sprintf("%.60q", name)
	}
	return fmt.Sprint("column ", i+1)
}

// Pick is the column that a flag gives, by name or by number from 1, or else the only candidate. Without either it is -1.
func (t *Table) Pick(what, flag, given string, candidates []int) (int, error) {
	named := slices.IndexFunc(t.header.cells, func(name string) bool { return strings.EqualFold(name, given) })
	switch n, _ := strconv.Atoi(given); {
	case given == "" && len(candidates) <= 1:
		return append(candidates, -1)[0], nil
	case given == "":
		return 0, t.Unclear(what, flag)
	case named >= 0:
		return named, nil
	case n >= 1 && n <= len(t.Names):
		return n - 1, nil
	}
	return 0, fmt.Errorf("there is no column %.60q: %w", given, t.Unclear(what, flag))
}

// Unclear asks for a flag.
func (t *Table) Unclear(what, flag string) error {
	choices := fmt.Sprintf("a number from 1 to %d", len(t.Names))
	if len(t.header.cells) > 0 {
		choices = fmt.Sprintf("one of %.300q", strings.Join(t.header.cells, ", "))
	}
	return fmt.Errorf("it is not clear which column is %s: give %s with %s", what, flag, choices)
}

// Columns gives the cells of some columns. The first must hold times: rows at the end that have none are a footer.
func (t *Table) Columns(wanted ...int) ([]Column, error) {
	columns, end := make([]Column, len(wanted)), 0
	var lines []int32
	for r := range rows(t.text, t.separator) {
		switch {
		case strings.Contains(strings.TrimSpace(r.raw), "\n") && !wellQuoted(r.raw, t.separator):
			return nil, fmt.Errorf("line %d: a quote is not closed: close it or remove it", r.line)
		case r.comment:
			t.LeftOut["that begin with # or //"] += index(len(r.cells) == t.width && slices.ContainsFunc(r.cells, IsValue))
			continue
		case r.line <= t.header.line || t.repeatsHeader(r):
			continue
		case t.separator == ' ' && len(r.cells) < t.width && r.isData():
			return nil, fmt.Errorf("line %d has fewer cells than the first row, and spaces do not show which is missing: write - for it", r.line)
		case t.separator != '\t' && numeric(r.cell(len(t.Names))) && numeric(r.cell(wanted[0])):
			const cure = "remove any separator within a number, or put the number in quotes"
			return nil, fmt.Errorf("line %d: %.60q has more cells than the first row: %s", r.line, strings.TrimSpace(r.raw), cure)
		}
		lines = append(lines, int32(r.line))
		for i, at := range wanted {
			cell := r.cell(at)
			if clock, ok := t.clocks[at]; ok {
				cell = strings.TrimSpace(cell + " " + r.cell(clock))
			}
			if columns[i].Cells = append(columns[i].Cells, cell); i == 0 && len(r.cells) > 1 && (numeric(cell) || IsDate(cell)) {
				end = len(lines)
			}
		}
	}
	t.LeftOut["below the last time"] = len(lines) - end
	for i, at := range wanted {
		columns[i] = Column{Name: t.Names[at], Cells: columns[i].Cells[:end], Lines: lines[:end], table: t}
	}
	return columns, nil
}

// repeatsHeader allows for a time before each line, as ts and sar write it, and for a unit that has joined a name.
func (t *Table) repeatsHeader(r row) bool {
	return r.cell(1) != "" && strings.HasPrefix(t.header.cell(1), r.cell(1)) && !slices.ContainsFunc(r.cells[1:], IsValue)
}

func wellQuoted(raw string, separator rune) bool {
	r := csv.NewReader(strings.NewReader(raw))
	r.Comma, r.TrimLeadingSpace = separator, separator != '\t'
	_, err := r.Read()
	return err == nil
}

// rows yields those with a letter or a digit. A row's cells are valid until the next.
func rows(text string, separator rune) iter.Seq[row] {
	return func(yield func(row) bool) {
		if separator == ' ' {
			text = strings.ReplaceAll(text, "\t", " ")
		}
		in := csv.NewReader(strings.NewReader(text))
		in.Comma, in.FieldsPerRecord, in.LazyQuotes, in.ReuseRecord, in.TrimLeadingSpace = separator, -1, true, true, separator != '\t'
		for {
			from := in.InputOffset()
			cells, err := in.Read()
			if err != nil { // with lazy quotes and any width, the only error is the end
				return
			}
			r := row{raw: strings.TrimLeft(text[from:in.InputOffset()], " \n"), cells: cells[:0]}
			if r.line, _ = in.FieldPos(0); strings.HasPrefix(r.raw, "#") || strings.HasPrefix(r.raw, "//") {
				r.comment, cells[0] = true, strings.TrimLeft(cells[0], "#/ ")
			}
			r.add(cells, separator == ' ')
			if strings.ContainsFunc(r.raw, isWordRune) && len(r.cells) > 0 && !yield(r) {
				return
			}
		}
	}
}

func isWordRune(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

func (r *row) add(cells []string, spaced bool) {
	for _, cell := range cells {
		cell = strings.Trim(strings.TrimSpace(cell), `'"`)
		if value, _, remark := strings.Cut(cell, " #"); remark && numeric(value) && !strings.Contains(r.raw, `"`) {
			r.cells = append(r.cells, strings.TrimSpace(value))
			break
		} else if spaced && strings.HasPrefix(cell, "#") {
			break
		} else if last := len(r.cells) - 1; spaced && last >= 0 && cell != "" && continues(r.cells[last], cell) {
			r.cells[last] += " " + cell
		} else if !spaced || cell != "" {
			r.cells = append(r.cells, cell)
		}
	}
	for len(r.cells) > 0 && r.cells[len(r.cells)-1] == "" {
		r.cells = r.cells[:len(r.cells)-1]
	}
}

// continues is true where a space lies within a cell: before a unit, a time of day or a zone.
func continues(cell, word string) bool {
	if numeric(cell) && strings.Contains(cell, ":") {
		return word[0] == '+' || word[0] == '-' && len(word) > 4 || slices.Contains([]string{"AM", "PM", "UTC", "GMT", "Z"}, word)
	}
	return word[0] == '(' || word[0] == '[' || SizeUnit(word) != 0 && (numeric(cell) || strings.EqualFold(cell, "used")) ||
		numeric(word) && strings.Contains(word, ":") && IsDate(cell)
}
