package fleet

import (
	"cmp"
	"slices"
	"strings"

	"highwater/internal/api"
)

// Query picks, orders and pages the list of nodes. Zero fields match everything but ended nodes.
type Query struct {
	Text      string `query:"q" doc:"Words that each occur in the name, instance, cluster, a mount's path or a volume's ID."`
	Name      string `query:"name" doc:"An exact name or instance ID. Finds an ended node too."`
	Cluster   string `query:"cluster"`
	Condition string `query:"condition"`
	Presence  string `query:"presence" enum:"live,silent,ended"`
	Sort      string `query:"sort" enum:"attention,name,cluster,used,size,fullest,rate,time_to_full,cost,spare,last_seen" default:"attention"`
	Order     string `query:"order" enum:"asc,desc" doc:"Default: asc for attention (urgent first), name, cluster, time_to_full; else desc."`
	Page      int    `query:"page" minimum:"1" maximum:"1000000" default:"1"`
	PerPage   int    `query:"per_page" minimum:"1" maximum:"500" default:"50"`
}

// List is one page of nodes.
func (s *Snapshot) List(q Query) api.NodePage {
	words := slices.Compact(slices.Sorted(strings.FieldsSeq(strings.ToLower(q.Text)))) // so that repeats cost nothing
	var found []*line
	for _, l := range s.lines {
		switch {
		case q.Name != "" && q.Name != l.Name && q.Name != l.Instance.ID:
		case q.Cluster != "" && q.Cluster != l.Cluster:
		case q.Condition != "" && !slices.Contains(l.Conditions, q.Condition):
		case q.Presence != "" && q.Presence != string(l.Presence):
		case q.Presence == "" && q.Name == "" && l.Presence == api.Ended:
		case slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(l.member.text, w) }):
		default:
			found = append(found, l)
		}
	}
	q.sort(found)
	page := api.NodePage{
		Nodes: []api.Node{}, Total: len(found), Page: max(q.Page, 1),
		PerPage: cmp.Or(q.PerPage, 50), Clusters: s.clusters, Conditions: s.conditions,
	}
	for _, l := range PageOf(found, page.Page, page.PerPage) {
		page.Nodes = append(page.Nodes, l.Node)
	}
	return page
}

func (q Query) sort(lines []*line) {
	direction := -1
	if q.Order == "asc" || q.Order == "" && slices.Contains([]string{"", "attention", "name", "cluster", "time_to_full"}, q.Sort) {
		direction = 1
	}
	compare := map[string]func(a, b *line) int{
		// The search text begins with the name, in lower case.
		"name":         func(a, b *line) int { return direction * strings.Compare(a.member.text, b.member.text) },
		"cluster":      func(a, b *line) int { return direction * strings.Compare(a.Cluster, b.Cluster) },
		"used":         func(a, b *line) int { return direction * cmp.Compare(a.Used, b.Used) },
		"size":         func(a, b *line) int { return direction * cmp.Compare(a.Size, b.Size) },
		"rate":         func(a, b *line) int { return direction * cmp.Compare(a.Rate, b.Rate) },
		"cost":         func(a, b *line) int { return direction * cmp.Compare(a.MonthlyCost, b.MonthlyCost) },
		"spare":        func(a, b *line) int { return direction * cmp.Compare(a.Spare, b.Spare) },
		"last_seen":    func(a, b *line) int { return direction * a.LastSeen.Compare(b.LastSeen) },
		"fullest":      func(a, b *line) int { return knownFirst(a.Fullest, b.Fullest, direction) },
		"time_to_full": func(a, b *line) int { return knownFirst(a.SecondsToFull, b.SecondsToFull, direction) },
	}[q.Sort]
	if compare != nil {
		slices.SortFunc(lines, func(a, b *line) int { return cmp.Or(compare(a, b), strings.Compare(a.Name, b.Name)) })
	} else if direction < 0 {
		slices.Reverse(lines)
	}
}

// PageOf is one page of a list, counted from 1. Past the end it is empty.
func PageOf[T any](list []T, page, perPage int) []T {
	first := min(len(list), (page-1)*perPage)
	return list[first:min(len(list), first+perPage)]
}
