package fakeaws

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Policy is an IAM identity policy. It shares no code with the programs that write policies.
type Policy struct{ statements []statement }

type statement struct {
	Sid, Effect      string
	Action, Resource oneOrMany
	Condition        map[string]map[string]oneOrMany
}

type oneOrMany []string

func (l *oneOrMany) UnmarshalJSON(text []byte) error {
	if bytes.HasPrefix(text, []byte("[")) {
		return json.Unmarshal(text, (*[]string)(l))
	}
	*l = oneOrMany{""}
	return json.Unmarshal(text, &(*l)[0])
}

// Access is one question to IAM. A call asks one for each resource that it touches.
type Access struct {
	Action, Resource string
	// Context is by condition key, in lower case.
	Context map[string][]string
	DryRun  bool
}

// ParsePolicy refuses the elements and operators that it cannot enforce, so that none is taken to hold.
func ParsePolicy(text []byte) (*Policy, error) {
	var doc struct {
		Version   string
		Statement []statement
	}
	d := json.NewDecoder(bytes.NewReader(text))
	d.DisallowUnknownFields()
	if err := d.Decode(&doc); err != nil {
		return nil, fmt.Errorf("the policy: %w", err)
	}
	if doc.Version != "2012-10-17" {
		return nil, errors.New("the policy's Version must be 2012-10-17, or its variables are plain text")
	}
	for i, s := range doc.Statement {
		if s.Effect != "Allow" && s.Effect != "Deny" || len(s.Action) == 0 || len(s.Resource) == 0 {
			return nil, fmt.Errorf("statement %d needs an Effect of Allow or Deny, an Action and a Resource", i+1)
		}
		for name := range s.Condition {
			if _, ok := parseOperator(name); !ok {
				return nil, fmt.Errorf("statement %d: the stand-in cannot enforce %s", i+1, name)
			}
		}
	}
	return &Policy{doc.Statement}, nil
}

// Allows says whether some statement allows the access, and none denies it.
func (p *Policy) Allows(a Access) (allowed bool) {
	for _, s := range p.statements {
		if !s.covers(a) {
			continue
		}
		if s.Effect == "Deny" {
			return false
		}
		allowed = true
	}
	return allowed
}

// Unneeded names each action of each statement that could go, with no loss to any of these accesses but dry runs.
func (p *Policy) Unneeded(accesses []Access) (spare []string) {
	for i, s := range p.statements {
		for j, action := range s.Action {
			less := Policy{slices.Clone(p.statements)}
			less.statements[i].Action = slices.Delete(slices.Clone(s.Action), j, j+1)
			if !slices.ContainsFunc(accesses, func(a Access) bool { return !a.DryRun && a.is(action) && !less.Allows(a) && p.Allows(a) }) {
				spare = append(spare, s.Sid+" "+action)
			}
		}
	}
	return spare
}

func (a Access) is(action string) bool {
	return a.matches(strings.ToLower(action), strings.ToLower(a.Action), true)
}

func (s statement) covers(a Access) bool {
	if !slices.ContainsFunc(s.Action, a.is) ||
		!slices.ContainsFunc(s.Resource, func(r string) bool { return a.matches(r, a.Resource, true) }) {
		return false
	}
	for name, keys := range s.Condition {
		op, _ := parseOperator(name)
		for key, wanted := range keys {
			if !op.holds(a, a.Context[strings.ToLower(key)], wanted) {
				return false
			}
		}
	}
	return true
}

type operator struct{ all, some, ifExists, null, negated, like, fold bool }

func parseOperator(name string) (op operator, known bool) {
	name, op.all = strings.CutPrefix(name, "ForAllValues:")
	name, op.some = strings.CutPrefix(name, "ForAnyValue:")
	name, op.ifExists = strings.CutSuffix(name, "IfExists")
	op.null, op.negated = name == "Null", strings.Contains(name, "Not")
	op.like, op.fold = strings.HasSuffix(name, "Like"), strings.HasSuffix(name, "IgnoreCase")
	return op, slices.Contains([]string{
		"Null", "Bool", "StringEquals", "StringNotEquals", "StringEqualsIgnoreCase", "StringNotEqualsIgnoreCase", "StringLike", "StringNotLike",
	}, name)
}

func (op operator) holds(a Access, have, wanted []string) bool {
	fits := func(value string) bool {
		return op.negated != slices.ContainsFunc(wanted, func(w string) bool {
			return op.fold && strings.EqualFold(w, value) || a.matches(w, value, op.like)
		})
	}
	switch {
	case op.null:
		return slices.Contains(wanted, fmt.Sprint(len(have) == 0))
	case len(have) == 0:
		return op.all || op.ifExists || op.negated && !op.some
	case op.all:
		return !slices.ContainsFunc(have, func(value string) bool { return !fits(value) })
	}
	return slices.ContainsFunc(have, fits)
}

// matches fills in a pattern's variables, whose values are plain text. One that has no value matches nothing.
func (a Access) matches(pattern, text string, wildcards bool) bool {
	if !strings.ContainsAny(pattern, "*?$") {
		return pattern == text
	}
	expr := ""
	for pattern != "" {
		next := regexp.QuoteMeta(pattern[:1])
		if name, rest, ok := strings.Cut(pattern, "}"); ok && strings.HasPrefix(name, "${") {
			values := a.Context[strings.ToLower(name[2:])]
			if name == "${*" || name == "${?" || name == "${$" {
				values = []string{name[2:]}
			}
			if len(values) != 1 {
				return false
			}
			expr, pattern = expr+regexp.QuoteMeta(values[0]), rest
			continue
		}
		if wildcards && pattern[0] == '*' {
			next = ".*"
		} else if wildcards && pattern[0] == '?' {
			next = "."
		}
		expr, pattern = expr+next, pattern[1:]
	}
	return regexp.MustCompile("^(?s:" + expr + ")$").MatchString(text)
}
