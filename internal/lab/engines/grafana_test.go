//go:build engines

package engines

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"highwater/agent/settings"
	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
	"highwater/internal/lab/postgres"
	"highwater/internal/lab/sim"
	"highwater/internal/lab/simfleet"
	"highwater/internal/lab/simwarehouse"
)

type grafanaDashboard struct {
	Templating struct {
		List []struct{ Name, Type, Query string }
	}
	Panels []struct {
		Type, Title string
		Datasource  struct{ UID string }
		Targets     []struct{ Expr, LegendFormat string }
	}
}

// readPanels runs every query as Grafana would. It gives the values by "title/legend", and says what is wrong with any query.
func (d grafanaDashboard) readPanels(prometheus string) (values map[string]float64, faults []string) {
	values = map[string]float64{}
	variables := strings.NewReplacer("$server", "central", "$agent", ".*", "$__rate_interval", "1m")
	label := regexp.MustCompile(`\{\{\w+\}\}`)
	for _, panel := range d.Panels {
		for _, target := range panel.Targets {
			var reply struct {
				Error string
				Data  struct {
					Result []struct {
						Metric map[string]string
						Value  [2]any
					}
				}
			}
			err := getJSON(prometheus+"/api/v1/query?query="+url.QueryEscape(variables.Replace(target.Expr)), "", &reply)
			if len(reply.Data.Result) == 0 {
				faults = append(faults, fmt.Sprintf("%s has no data: %v %s", target.Expr, err, reply.Error))
			}
			for _, series := range reply.Data.Result {
				name := panel.Title + "/" + label.ReplaceAllStringFunc(target.LegendFormat, func(name string) string {
					if series.Metric[strings.Trim(name, "{}")] == "" {
						faults = append(faults, target.Expr+" has no label "+name)
					}
					return series.Metric[strings.Trim(name, "{}")]
				})
				value := must(strconv.ParseFloat(series.Value[1].(string), 64))
				if _, twice := values[name]; twice && panel.Type != "table" || math.IsNaN(value) {
					faults = append(faults, name+" is there twice, or is not a number")
				}
				values[name] = value
			}
		}
	}
	return values, faults
}

func getJSON(address, token string, into any) error {
	req := must(http.NewRequest(http.MethodGet, address, nil))
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	return json.NewDecoder(resp.Body).Decode(into)
}

// fullAgent serves the metrics of the real agent, on a simulated node whose /data grows from 100 GiB to its maximum of 110.
func fullAgent(t *testing.T) (address string, node *sim.Node) {
	cloud := fakeaws.New(fakeaws.Options{Delays: fakeaws.Delays{Create: -1, Attach: -1, Modify: -1}})
	t.Cleanup(cloud.Close)
	node = sim.Launch(cloud, fakeaws.InstanceSpec{}, must(settings.Parse([]byte("defaults: {max_size: 110GiB, max_hold: 0}"))))
	t.Cleanup(node.Close)
	node.Start()
	must(node.Do(api.Command{Verb: api.Init, Path: "/data"}))
	node.Write("/data", 95*api.GiB)
	await(t, "a growth", func() bool { _, size, _ := node.Sizes("/data"); return size > 105*api.GiB })
	node.Write("/data", 10*api.GiB)
	metrics := httptest.NewServer(promhttp.HandlerFor(node.Agent().Metrics, promhttp.HandlerOpts{}))
	t.Cleanup(metrics.Close)
	return metrics.Listener.Addr().String(), node
}

func TestGrafanaDashboard(t *testing.T) {
	t.Parallel()
	var d grafanaDashboard
	check(t, json.Unmarshal(must(os.ReadFile(examples+"grafana/highwater.json")), &d))
	for _, panel := range d.Panels {
		if panel.Type != "row" && (panel.Datasource.UID != "${datasource}" || len(panel.Targets) == 0) {
			t.Errorf("%s has no query on the chosen data source", panel.Title)
		}
	}

	cloud := simwarehouse.NewCloud()
	t.Cleanup(cloud.Close)
	engine := simwarehouse.Start(cloud, "bi", time.Second)
	t.Cleanup(engine.Close)
	engine.Submit(time.Hour)
	var env []string
	for name, value := range cloud.Env() {
		env = append(env, name+"="+value)
	}
	config := fmt.Sprintf("database: %q\nreport_interval: 2s\norphans: {regions: [%s]}\nwarehouses:%s",
		postgres.Start(t).Database(t), fakeaws.Region, engine.Settings())
	first := newServer(t, config, env...)
	await(t, "the server", func() bool { _, err := first.api.Warehouse(t.Context(), "bi"); return err == nil })
	fleet := must(simfleet.Start(t.Context(), simfleet.Options{
		URL: "http://" + first.address, EnrolToken: first.createToken(api.RoleEnrol), Nodes: 3, History: time.Hour,
	}))
	t.Cleanup(fleet.Wait)
	must(first.api.SetBudget(t.Context(), api.BudgetRequest{Monthly: 5000}))
	must(first.api.SetBudget(t.Context(), api.BudgetRequest{Cluster: "etl", Monthly: 700}))
	agent, node := fullAgent(t)

	// The second replica is a target that is down, until it is started again.
	second := newServer(t, config, env...)
	second.process.kill()
	dir, prometheus, viewer := t.TempDir(), "http://127.0.0.1:"+freePort(), first.createToken(api.RoleViewer)
	write(dir, "prometheus.yml", fmt.Sprintf(`
global: {scrape_interval: 1s}
scrape_configs:
  - {job_name: central, authorization: {credentials: %q}, static_configs: [{targets: [%q, %q]}]}
  - {job_name: nodes, static_configs: [{targets: [%q]}]}`, viewer, first.address, second.address, agent))
	launch(t, dir, nil, installed(t, "prometheus/bin/prometheus"), "--web.listen-address="+strings.TrimPrefix(prometheus, "http://"))

	var faults []string
	defer func() { t.Log(strings.Join(faults, "\n")) }()
	shows := func(replicas float64) func() bool {
		return func() bool {
			var values map[string]float64
			values, faults = d.readPanels(prometheus)
			var totals api.Fleet
			check(t, getJSON("http://"+first.address+"/api/v1/fleet", viewer, &totals))
			used, size, _ := node.Sizes("/data")
			for name, want := range map[string]float64{
				"Replicas/Up": replicas, "Replicas/Leading": 1, "Live nodes/Live nodes": float64(totals.Live), "Webhooks/Webhooks": 0,
				"Capacity/Size": float64(totals.Size), "Cost a month/Cost a month": totals.MonthlyCost, "Volumes/Volumes": float64(totals.Volumes),
				"Budgets/Whole fleet: budget": 5000, "Budgets/etl: budget": 700,
				"Queries/bi running": 1, "Groups/bi ready": 1, "Hourly cost/bi": simwarehouse.Executors * 1.15,
				"Largest mounts/" + agent + " /data":      float64(size),
				"Fullest mounts/" + agent + " /data":      float64(used) / float64(size),
				"Nearest to max_size/" + agent + " /data": float64(used) / (110 * api.GiB),
			} {
				if got, ok := values[name]; !ok || math.Abs(got-want) > want/1e6 {
					faults = append(faults, fmt.Sprintf("%s is %v, not %v", name, got, want))
				}
			}
			return len(faults) == 0 && totals.Live > 0 && totals.MonthlyCost > 0
		}
	}
	await(t, "every panel right with one replica", shows(1))
	second.start()
	await(t, "every panel right with two", shows(2))

	choices := map[string]string{}
	for _, variable := range d.Templating.List {
		choices[variable.Name] = variable.Type + " " + variable.Query
		if query := regexp.MustCompile(`^label_values\((\w+), (\w+)\)$`).FindStringSubmatch(variable.Query); query != nil {
			var reply struct{ Data []string }
			check(t, getJSON(prometheus+"/api/v1/label/"+query[2]+"/values?match[]="+query[1], "", &reply))
			choices[variable.Name] = strings.Join(reply.Data, " ")
		}
	}
	if choices["datasource"] != "datasource prometheus" || choices["server"] != "central" || choices["agent"] != agent {
		t.Errorf("the variables offer %v", choices)
	}
}
