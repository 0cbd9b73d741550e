package store

import (
	"context"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"highwater/internal/api"
)

// Audit adds an entry. A zero Time means now.
func (s *Store) Audit(ctx context.Context, e api.AuditEntry) error {
	return s.run(ctx, exclusive, func(t tx) error {
		s.audit(t, e)
		return nil
	})
}

func (s *Store) audit(t tx, e api.AuditEntry) {
	if e.Time.IsZero() {
		e.Time = s.now()
	}
	t.do(`INSERT INTO audit (at, actor, action, target, detail) VALUES ($1, $2, $3, $4, $5)`,
		e.Time.UnixMicro(), clip(e.Actor, maxText), clip(e.Action, maxText), clip(e.Target, maxText), clip(e.Detail, maxText))
}

// AuditLog pages the entries, newest first, with the outcomes of commands. ErrInvalid: bad before.
func (s *Store) AuditLog(ctx context.Context, before string, limit int) (page api.AuditPage, err error) {
	below, limit := int64(math.MaxInt64), pageSize(limit)
	if before != "" {
		if below, err = strconv.ParseInt(before, 10, 64); err != nil {
			return page, api.Errorf(ErrInvalid, "before must be the next of an earlier page")
		}
	}
	var numbers []int64
	page.Entries, err = withExpiry(ctx, s, func(t tx, now time.Time) ([]api.AuditEntry, error) {
		entries, err := collect(t, func(r row) (e api.AuditEntry, err error) {
			var seq, at int64
			err = r.Scan(&seq, &at, &e.Actor, &e.Action, &e.Target, &e.Detail)
			e.Time, numbers = timeOf(at), append(numbers, seq)
			return e, err
		}, `SELECT seq, at, actor, action, target, detail FROM audit WHERE seq < $1 ORDER BY seq DESC LIMIT $2`, below, int64(limit+1))
		if err != nil {
			return nil, err
		}
		return entries, addOutcomes(t, now, entries)
	})
	if len(page.Entries) > limit {
		page.Entries, page.Next = page.Entries[:limit], strconv.FormatInt(numbers[limit-1], 10)
	}
	return page, err
}

// The detail of a command's entry ends with one of these and the command's ID, in brackets. Every release has written it so.
const (
	nodeCommand    = "command"
	clusterCommand = "cluster command"
)

func commandEntry(o Order, target, kind, id string, notes ...string) api.AuditEntry {
	words := []string{o.Command.Path}
	if o.Command.By != 0 {
		words = append(words, "by", o.Command.By.String())
	}
	if o.Command.To != 0 {
		words = append(words, "to", o.Command.To.String())
	}
	if o.Command.DryRun {
		words = append(words, "as a dry run")
	}
	what := strings.TrimLeft(strings.Join(append([]string{strings.Join(words, " ")}, notes...), ", "), ", ")
	return api.AuditEntry{
		Actor: o.Actor, Action: string(o.Command.Verb), Target: target, Detail: strings.TrimSpace(fmt.Sprintf("%s (%s %s)", what, kind, id)),
	}
}

func addOutcomes(t tx, now time.Time, entries []api.AuditEntry) error {
	reference := regexp.MustCompile(`\((` + nodeCommand + `|` + clusterCommand + `) (\w+)\)$`)
	ids, outcomes := map[string][]string{nodeCommand: {}, clusterCommand: {}}, map[string]*api.AuditOutcome{}
	for i, e := range entries {
		m := reference.FindStringSubmatch(e.Detail)
		if m == nil || !slices.Contains([]api.Verb{api.Expand, api.Pause, api.Resume}, api.Verb(e.Action)) {
			continue
		}
		entries[i].Outcome = &api.AuditOutcome{CommandID: m[2], State: "unknown", Message: "the command is older than the history that is kept"}
		ids[m[1]], outcomes[m[2]] = append(ids[m[1]], m[2]), entries[i].Outcome
	}
	commands, err := commandsWhere(t, now, "id = ANY($1)", ids[nodeCommand])
	if err != nil {
		return err
	}
	enrolled, err := collect(t, scalar[string],
		`SELECT commands.id FROM commands JOIN nodes ON nodes.id = node WHERE commands.id = ANY($1)`, ids[nodeCommand])
	if err != nil {
		return err
	}
	for _, c := range commands {
		o := outcomes[c.ID]
		if o.State, o.Message = c.State, c.Message; slices.Contains(enrolled, c.ID) {
			o.NodeID = c.NodeID
		}
	}
	batches, err := clusterCommands(t, now, ids[clusterCommand]...)
	for _, c := range batches {
		*outcomes[c.ID] = api.AuditOutcome{CommandID: c.ID, Cluster: c.Cluster, State: c.State, Message: c.Message}
	}
	return err
}
