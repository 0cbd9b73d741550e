package fakeaws

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/aws/smithy-go/encoding/cbor"
)

const (
	cloudWatchPath = "/service/GraniteServiceVersion20100801/operation/"
	// CloudWatch's limits on one call.
	metricsPerPage, pointsPerPage = 500, 100_800
)

// Metric is a series in CloudWatch, with one value every Step from Start.
type Metric struct {
	Namespace, Name string
	Dimensions      map[string]string
	Start           time.Time
	Step            time.Duration
	Values          []float64
}

func (m Metric) encoded() cbor.Map {
	dimensions := cbor.List{}
	for _, name := range slices.Sorted(maps.Keys(m.Dimensions)) {
		dimensions = append(dimensions, cbor.Map{"Name": cbor.String(name), "Value": cbor.String(m.Dimensions[name])})
	}
	return cbor.Map{"Namespace": cbor.String(m.Namespace), "MetricName": cbor.String(m.Name), "Dimensions": dimensions}
}

// PutMetrics adds series to CloudWatch.
func (c *Cloud) PutMetrics(metrics ...Metric) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.metrics = append(c.metrics, metrics...)
}

func textIn(m cbor.Map, key string) string {
	text, _ := m[key].(cbor.String)
	return string(text)
}

// serveCloudWatch answers ListMetrics and GetMetricData, in the SDK's protocol for them.
func (c *Cloud) serveCloudWatch(action string, body []byte) *reply {
	c.mu.Lock()
	metrics := c.metrics
	c.mu.Unlock()
	decoded, _ := cbor.Decode(body)
	in, _ := decoded.(cbor.Map)
	skip, _ := strconv.Atoi(textIn(in, "NextToken"))
	queries, _ := in["MetricDataQueries"].(cbor.List)
	status, out := http.StatusBadRequest, cbor.Map{"__type": cbor.String("ValidationError"), "message": cbor.String("not a valid " + action)}
	if action == "ListMetrics" {
		status, out = http.StatusOK, listMetrics(metrics, in, skip)
	} else if action == "GetMetricData" && len(queries) > 0 && len(queries) <= metricsPerPage {
		status, out = http.StatusOK, getMetricData(metrics, in, queries, skip)
	}
	return &reply{status, http.Header{"Content-Type": {"application/cbor"}, "Smithy-Protocol": {"rpc-v2-cbor"}}, cbor.Encode(out)}
}

// listMetrics knows only those with a value in the last two weeks.
func listMetrics(metrics []Metric, in cbor.Map, skip int) cbor.Map {
	metrics = slices.DeleteFunc(slices.Clone(metrics), func(m Metric) bool {
		return m.Namespace != textIn(in, "Namespace") || m.Name != cmp.Or(textIn(in, "MetricName"), m.Name) ||
			time.Since(m.Start.Add(m.Step*time.Duration(len(m.Values)))) > 14*24*time.Hour
	})
	page, out := cbor.List{}, cbor.Map{}
	for _, m := range metrics[min(skip, len(metrics)):min(skip+metricsPerPage, len(metrics))] {
		page = append(page, m.encoded())
	}
	if out["Metrics"] = page; skip+metricsPerPage < len(metrics) {
		out["NextToken"] = cbor.String(strconv.Itoa(skip + metricsPerPage))
	}
	return out
}

// getMetricData gives points oldest first. Its token is how many have been given.
func getMetricData(metrics []Metric, in cbor.Map, queries cbor.List, skip int) cbor.Map {
	from, _ := cbor.AsTime(in["StartTime"])
	to, _ := cbor.AsTime(in["EndTime"])
	results, out, seen := cbor.List{}, cbor.Map{}, 0
	for _, q := range queries {
		query, _ := q.(cbor.Map)
		stat, _ := query["MetricStat"].(cbor.Map)
		period, _ := cbor.AsInt64(stat["Period"])
		times, values, status := cbor.List{}, cbor.List{}, "Complete"
		starts, statistics := findMetric(metrics, stat).statistics(from, to, time.Duration(max(1, period))*time.Second, textIn(stat, "Stat"))
		for i, at := range starts {
			if seen++; seen > skip+pointsPerPage {
				status, out["NextToken"] = "PartialData", cbor.String(strconv.Itoa(skip+pointsPerPage))
			} else if seen > skip {
				times, values = append(times, &cbor.Tag{ID: 1, Value: cbor.Float64(at.Unix())}), append(values, cbor.Float64(statistics[i]))
			}
		}
		results = append(results, cbor.Map{"Id": query["Id"], "Timestamps": times, "Values": values, "StatusCode": cbor.String(status)})
	}
	out["MetricDataResults"] = results
	return out
}

// findMetric wants every dimension, as CloudWatch does.
func findMetric(metrics []Metric, stat cbor.Map) Metric {
	wanted, _ := stat["Metric"].(cbor.Map)
	list, _ := wanted["Dimensions"].(cbor.List)
	dimensions := map[string]string{}
	for _, item := range list {
		d, _ := item.(cbor.Map)
		dimensions[textIn(d, "Name")] = textIn(d, "Value")
	}
	for _, m := range metrics {
		if m.Name == textIn(wanted, "MetricName") && m.Namespace == textIn(wanted, "Namespace") && maps.Equal(m.Dimensions, dimensions) {
			return m
		}
	}
	return Metric{}
}

// statistics knows Minimum and Maximum.
func (m Metric) statistics(from, to time.Time, period time.Duration, stat string) (starts []time.Time, values []float64) {
	for i, v := range m.Values {
		at := m.Start.Add(m.Step * time.Duration(i))
		switch start, last := from.Add(at.Sub(from).Truncate(period)), len(starts)-1; {
		case at.Before(from) || !at.Before(to):
		case last < 0 || !start.Equal(starts[last]):
			starts, values = append(starts, start), append(values, v)
		case stat == "Minimum":
			values[last] = min(values[last], v)
		default:
			values[last] = max(values[last], v)
		}
	}
	return starts, values
}
