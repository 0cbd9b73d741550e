//go:build bench

package bench

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// page is the API calls of a dashboard page. Those of a stage run together, as they do in the browser.
type page struct {
	name   string
	stages [][]string
}

func pages(w *worker) []page {
	now := time.Now().Unix()
	span := func(hours int64) string { return fmt.Sprintf("from=%d&to=%d", now-hours*3600, now) }
	overview := func(query string) [][]string {
		return [][]string{{"fleet?" + query, "alerts", "nodes?presence=live&sort=time_to_full&order=asc&per_page=5"}}
	}
	node := func(span string) [][]string {
		return [][]string{{"nodes/" + w.id}, {
			"nodes/" + w.id + "/series?path=/data&" + span, "events?path=/data&kind=grow&limit=500&node=" + w.id + "&" + span,
			"events?limit=20&node=" + w.id, "commands?node=" + w.id,
		}}
	}
	return []page{
		{"fleet-day", overview(span(24))},
		{"fleet-week", overview(span(7 * 24))},
		{"cluster-week", overview(span(7*24) + "&cluster=" + w.state.Cluster)},
		{"nodes", [][]string{{"nodes"}}},
		{"nodes-search", [][]string{{"nodes?sort=fullest&order=desc&page=2&q=" + w.state.Cluster}}},
		{"node-hour", node(span(1))},
		{"node-week", node(span(7 * 24))},
		{"events", [][]string{{"events", "nodes?per_page=1"}}},
		{"events-no-match", [][]string{{"events?kind=failure&cluster=" + w.state.Cluster, "nodes?per_page=1"}}},
		{"policies", [][]string{{"policies", "budgets"}}},
		{"policy", [][]string{{"policy?cluster=" + w.state.Cluster, "budgets"}}},
		{"spend", [][]string{{"spend?by=node"}}},
		{"two-clusters-week", overview(span(7 * 24))},
		{"two-clusters-events", [][]string{{"events", "nodes?per_page=1"}}},
		{"orphans", [][]string{{"orphans"}}},
		{"audit", [][]string{{"audit"}}},
		{"access", [][]string{{"tokens"}}},
	}
}

// browse opens one page after another, about four a second, until a time. ofTwo is the token of someone who has two clusters.
// It gives each page's milliseconds.
func browse(ctx context.Context, url, admin, ofTwo string, workers []*worker, until time.Time) (map[string][]float64, error) {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 6}, Timeout: 30 * time.Second}
	defer client.CloseIdleConnections()
	times := map[string][]float64{}
	for time.Now().Before(until) {
		for _, p := range pages(workers[rand.IntN(len(workers))]) {
			began, token := time.Now(), admin
			if strings.HasPrefix(p.name, "two-clusters") {
				token = ofTwo
			}
			for _, stage := range p.stages {
				var calls errgroup.Group
				for _, route := range stage {
					calls.Go(func() error { return fetch(ctx, client, url+"/api/v1/"+route, token) })
				}
				if err := calls.Wait(); err != nil {
					return nil, err
				}
			}
			times[p.name] = append(times[p.name], time.Since(began).Seconds()*1000)
			time.Sleep(250*time.Millisecond - time.Since(began))
		}
	}
	return times, nil
}

func fetch(ctx context.Context, client *http.Client, url, token string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s %s", url, resp.Status, body)
	}
	return err
}
