package warehouse

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// step is a sentence with a %s for the groups that it is about.
type step struct {
	format string
	groups []int
}

func (t *evaluation) tell(format string, group int) {
	i := slices.IndexFunc(t.steps, func(s step) bool { return s.format == format })
	if i < 0 {
		i, t.steps = len(t.steps), append(t.steps, step{format: format})
	}
	t.steps[i].groups = append(t.steps[i].groups, group)
}

func (t *evaluation) reason() string {
	for _, s := range t.steps {
		var names []string
		for _, i := range slices.Sorted(slices.Values(s.groups)) {
			names = append(names, strconv.Itoa(i))
		}
		if last := len(names) - 1; last == 0 {
			t.say(s.format, "group "+names[0])
		} else {
			t.say(s.format, "groups "+strings.Join(names[:last], ", ")+" and "+names[last])
		}
	}
	return strings.Join(t.reasons, " ")
}

func (t *evaluation) say(format string, args ...any) {
	t.reasons = append(t.reasons, fmt.Sprintf(format, args...))
}

func (t *evaluation) warn(kind string, fault bool, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	if i := slices.IndexFunc(t.d.Conditions, func(c Condition) bool { return c.Kind == kind }); i >= 0 {
		t.d.Conditions[i].Message += " " + message
		t.d.Conditions[i].Fault = t.d.Conditions[i].Fault || fault
		return
	}
	t.d.Conditions = append(t.d.Conditions, Condition{kind, message, fault})
}

func count(n int, noun string) string {
	switch {
	case n == 1:
		return "1 " + noun
	case noun == "query":
		return fmt.Sprintf("%d queries", n)
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// span writes a time as 45s, 1m35s or 5m.
func span(d time.Duration) string {
	if d >= 10*time.Second {
		d = d.Round(time.Second)
	} else if d >= time.Second {
		d = d.Round(100 * time.Millisecond)
	}
	return FormatDuration(d.Round(time.Millisecond))
}

// FormatDuration writes a time exactly, without the zeros at its end.
func FormatDuration(d time.Duration) string {
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}
