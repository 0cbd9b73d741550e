package input

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch/types"
)

// metricsPerCall is the most that GetMetricData takes.
const metricsPerCall = 500

// ReadCloudWatch reads the CloudWatch agent's disk metrics, with each step's highest use. It calls only ListMetrics and GetMetricData.
func (s *Set) ReadCloudWatch(ctx context.Context, client *cloudwatch.Client, namespace string, p Period) error {
	metrics, err := listDiskMetrics(ctx, client, namespace)
	if err != nil {
		return err
	} else if len(metrics) == 0 {
		return fmt.Errorf("%s has had no disk_used, disk_free or disk_used_percent with a path in the last two weeks: "+
			"check --region and --namespace", namespace)
	}
	var counts tally
	for from := 0; from < len(metrics); from += metricsPerCall {
		p.Progress(float64(from) / float64(len(metrics)))
		r, err := getMetrics(ctx, client, metrics[from:min(from+metricsPerCall, len(metrics))], p)
		if err != nil {
			return err
		} else if err := s.addReply(r, 1, &counts); err != nil {
			return err
		}
	}
	counts.sumUp(s, "bytes")
	if p.To.Sub(p.From).Hours() > 14*24 {
		s.note("CloudWatch lists only what has reported in the last two weeks, so instances that ended before that are missing.")
	}
	return s.join("CloudWatch")
}

func labelsOf(m types.Metric) Labels {
	labels := Labels{}
	for _, d := range m.Dimensions {
		labels[aws.ToString(d.Name)] = aws.ToString(d.Value)
	}
	return labels
}

// listDiskMetrics has at most two for each disk, since AWS charges for each that is read. Sums over several disks have no path or no host.
func listDiskMetrics(ctx context.Context, client *cloudwatch.Client, namespace string) (metrics []types.Metric, err error) {
	have := map[string][]string{}
	for _, name := range []string{"disk_total", "disk_used", "disk_free", "disk_used_percent"} {
		pages := cloudwatch.NewListMetricsPaginator(client, &cloudwatch.ListMetricsInput{Namespace: &namespace, MetricName: &name})
		for pages.HasMorePages() {
			page, err := pages.NextPage(ctx)
			if err != nil {
				return nil, err
			}
			for _, m := range page.Metrics {
				l := labelsOf(m)
				kinds := have[l.String()]
				if l.get(labelMount) != "" && l.get(labelHost) != "" && len(kinds) < 2 &&
					(name != "disk_used_percent" || !slices.Contains(kinds, "disk_used")) {
					metrics, have[l.String()] = append(metrics, m), append(kinds, name)
				}
			}
		}
	}
	return metrics, nil
}

func getMetrics(ctx context.Context, client *cloudwatch.Client, metrics []types.Metric, p Period) (r reply, err error) {
	in := &cloudwatch.GetMetricDataInput{StartTime: &p.From, EndTime: &p.To, ScanBy: types.ScanByTimestampAscending}
	for i, m := range metrics {
		labels, statistic := labelsOf(m), "Maximum"
		if labels["__name__"] = aws.ToString(m.MetricName); labels["__name__"] == "disk_free" {
			statistic = "Minimum"
		}
		r.Data.Result = append(r.Data.Result, namedSeries{Metric: labels})
		in.MetricDataQueries = append(in.MetricDataQueries, types.MetricDataQuery{
			Id: new(fmt.Sprint("m", i)), MetricStat: &types.MetricStat{Metric: &m, Period: new(int32(p.Step.Seconds())), Stat: &statistic},
		})
	}
	for pages := cloudwatch.NewGetMetricDataPaginator(client, in); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return r, err
		}
		for _, result := range page.MetricDataResults {
			i, err := strconv.ParseUint(aws.ToString(result.Id)[min(1, len(aws.ToString(result.Id))):], 10, 16)
			if code := result.StatusCode; err != nil || int(i) >= len(metrics) || len(result.Values) != len(result.Timestamps) ||
				code != types.StatusCodeComplete && code != types.StatusCodePartialData {
				return r, fmt.Errorf("its answer for the query %q cannot be used, and has the status %q", aws.ToString(result.Id), code)
			}
			for n, at := range result.Timestamps {
				r.Data.Result[i].Values = append(r.Data.Result[i].Values, sample{float64(at.Unix()), result.Values[n]})
			}
		}
		for _, m := range page.Messages {
			r.Warnings = append(r.Warnings, aws.ToString(m.Value))
		}
	}
	return r, nil
}
