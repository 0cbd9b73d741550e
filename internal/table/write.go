package table

import (
	"encoding/csv"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// Write writes CSV for a spreadsheet. Numbers are plain. A string that would be taken for a formula, a number or a date gets an apostrophe.
func Write(w io.Writer, rows [][]any) error {
	out := csv.NewWriter(w)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, value := range row {
			switch v := value.(type) {
			case float64:
				cells[i] = strconv.FormatFloat(v, 'f', -1, 64)
			case string:
				if cells[i] = v; strings.IndexAny(strings.TrimLeft(v, " "), "=+-@\t\r\n'0123456789.") == 0 {
					cells[i] = "'" + v
				}
			default:
				cells[i] = fmt.Sprint(v)
			}
		}
		_ = out.Write(cells) // Error has it
	}
	out.Flush()
	return out.Error()
}
