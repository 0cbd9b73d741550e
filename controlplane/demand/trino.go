package demand

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"highwater/internal/warehouse"
)

// Every query passes through QUEUED, so only one that stays is held by its resource group.
const trinoAdmission = time.Second

// TrinoSettings name a coordinator. A compute group is a set of its workers.
type TrinoSettings struct {
	Connection `yaml:",inline"`
	// WorkerURL is where a drain reaches a worker, with {host} for its address. It has URL's scheme and port if not set.
	WorkerURL string `yaml:"worker_url"`
	// GracePeriod is the workers' shutdown.grace-period, or Trino's default of 2 minutes if not set.
	GracePeriod time.Duration `yaml:"grace_period"`
	// TrustQueryList leaves out the check, against /metrics, that the user sees every query.
	TrustQueryList bool `yaml:"trust_query_list"`
	// IgnoreUsers and IgnoreSources name queries that are not demand, such as health checks.
	IgnoreUsers   []string `yaml:"ignore_users"`
	IgnoreSources []string `yaml:"ignore_sources"`
}

// Validate reports the first setting at fault, by its key.
func (s TrinoSettings) Validate() error {
	worker := Connection{URL: strings.Replace(s.WorkerURL, "{host}", "host", 1)}
	switch {
	case s.WorkerURL != "" && (worker.URL == s.WorkerURL || worker.Validate() != nil):
		return errors.New("worker_url takes an address with {host} in it, such as http://{host}:8080")
	case s.GracePeriod < 0:
		return errors.New("grace_period cannot be negative")
	case hasName(s.IgnoreUsers, ""):
		return errors.New("ignore_users has an empty name: remove it")
	case hasName(s.IgnoreSources, ""):
		return errors.New("ignore_sources has an empty name, which would match every client that gives no source: remove it")
	case s.PasswordFile != "" && strings.HasPrefix(strings.ToLower(s.URL), "http:"):
		return errors.New("password_file needs a url that begins with https://, since Trino takes no password without TLS")
	}
	return s.Connection.Validate()
}

func (s TrinoSettings) user() string { return cmp.Or(s.User, "highwater") }

type trino struct {
	settings    TrinoSettings
	coordinator *client
	// listed and arrived count queries by their ids, where no gauge can do it.
	listed  map[string]bool
	arrived int64
	// groups are as of the last reading.
	groups []warehouse.Supply
	joined joinCheck
	// leaving is when each member was first seen to shut down. To lose it only makes a drain longer.
	leaving map[trinoMember]time.Time
	now     func() time.Time
}

func newTrino(s TrinoSettings) (Source, error) {
	c, err := s.open()
	if err != nil {
		return nil, err
	}
	// With credentials, Trino works out the user, and would take another name as impersonation.
	// A token or a certificate may be for a proxy, though, and then the operator names the user.
	if s.PasswordFile+s.KeytabFile == "" && (s.User != "" || s.TokenFile+s.CertFile == "") {
		c.header.Set("X-Trino-User", s.user())
	}
	s.GracePeriod = cmp.Or(s.GracePeriod, 2*time.Minute)
	return &trino{settings: s, coordinator: c, leaving: map[trinoMember]time.Time{}, now: time.Now}, nil
}

type trinoQuery struct {
	ID      string   `json:"queryId"`
	State   string   `json:"state"`
	Group   []string `json:"resourceGroupId"`
	Session struct {
		User   string `json:"user"`
		Source string `json:"source"`
	} `json:"session"`
	Stats struct {
		// Elapsed goes on while a query waits for workers, which queuedTime does not.
		Elapsed string `json:"elapsedTime"`
	} `json:"queryStats"`
}

func (q trinoQuery) ended() bool { return q.State == "FINISHED" || q.State == "FAILED" }

func (q trinoQuery) workerless() bool { return q.State == "WAITING_FOR_RESOURCES" }

func (q trinoQuery) admitted() bool { return !q.ended() && !q.workerless() && q.State != "QUEUED" }

func (t *trino) Read(ctx context.Context, groups []warehouse.Supply) (warehouse.Demand, error) {
	t.groups = groups
	// The nodes come first, so that the queries are as fresh as they can be.
	nodes, err := t.nodes(ctx, groups)
	if err != nil {
		return warehouse.Demand{}, err
	}
	absent := t.absent(ctx, nodes, groups)
	queries, err := t.queries(ctx)
	if err != nil {
		return warehouse.Demand{}, err
	}
	d := warehouse.Demand{Arrived: t.arrived, Absent: absent, Spread: true}
	undecided, lasting := false, false
	for _, q := range queries {
		if q.ended() {
			continue
		}
		elapsed, err := trinoDuration(q.Stats.Elapsed)
		switch {
		case err != nil:
			return warehouse.Demand{}, fmt.Errorf("query %.64s: %w", q.ID, err)
		case t.settings.ignores(q):
			if q.admitted() {
				d.Ignored, lasting = d.Ignored+1, lasting || elapsed >= trinoBriefQuery
			}
		case q.workerless():
			d.Waiting, d.Waits = d.Waiting+1, append(d.Waits, elapsed)
		case q.State == "QUEUED" && elapsed < trinoAdmission:
			undecided = true
		case q.State == "QUEUED":
			if d.Held++; d.Limit == "" {
				d.Limit = t.limit(ctx, q.Group)
			}
		default:
			d.Running++
		}
	}
	// A burst that is about to be held must add no group, but neither is the warehouse idle.
	if undecided && isIdle(d) {
		d.Running = 1
	}
	// An ignored query adds no group and starts none. One that lasts must not begin a drain, which may have a deadline.
	if lasting && anyExecutorUp(groups) {
		d.Running = max(d.Running, 1)
	}
	d.Busy = t.busy(ctx, queries, groups)
	return t.joined.check(d, groups, !nodes.known || len(nodes.answering) > 0, t.now())
}

func (t *trino) list(ctx context.Context) ([]trinoQuery, error) {
	var queries []trinoQuery
	if err := t.coordinator.getJSON(ctx, "/v1/query", &queries); err != nil {
		return nil, err
	}
	if queries == nil {
		return nil, errors.New("/v1/query is not a list of queries: check the source's url")
	}
	return queries, nil
}

// limit names what holds a resource group's queue. The group's name alone must do if Trino will not say.
func (t *trino) limit(ctx context.Context, group []string) string {
	for depth := len(group); depth > 0; depth-- {
		path := "/v1/resourceGroupState"
		for _, part := range group[:depth] {
			path += "/" + url.PathEscape(part)
		}
		var state struct {
			Running int `json:"numRunningQueries"`
			Limit   int `json:"hardConcurrencyLimit"`
		}
		if t.coordinator.getJSON(ctx, path, &state) != nil {
			break
		}
		if state.Running >= state.Limit {
			return fmt.Sprintf("resource group %s's hardConcurrencyLimit of %d", strings.Join(group[:depth], "."), state.Limit)
		}
	}
	return "a limit of resource group " + cmp.Or(strings.Join(group, "."), "global")
}

// trinoDuration reads 47.24ms, 1.10m or 2.00d.
func trinoDuration(text string) (time.Duration, error) {
	clean, factor := text, time.Duration(1)
	if days, ok := strings.CutSuffix(text, "d"); ok {
		clean, factor = days+"h", 24
	}
	d, err := time.ParseDuration(clean)
	if err != nil || d < 0 || d*factor/factor != d {
		return 0, fmt.Errorf("elapsedTime %.32q is not a length of time", text)
	}
	return d * factor, nil
}
