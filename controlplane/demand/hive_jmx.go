package demand

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// hiveMetrics is the text of each gauge's or counter's number, by name.
type hiveMetrics map[string]string

type hivePool struct{ running, queued, parallel int }

func readHiveMetrics(ctx context.Context, c *client) (hiveMetrics, error) {
	body, err := c.get(ctx, "/jmx?qry=metrics:*")
	if err != nil {
		return nil, err
	}
	return parseHiveMetrics(body)
}

func parseHiveMetrics(body []byte) (hiveMetrics, error) {
	var page struct {
		Beans []struct {
			Name         string `json:"name"`
			Value, Count json.RawMessage
		} `json:"beans"`
	}
	if err := json.Unmarshal(quoteNonNumbers(body), &page); err != nil {
		return nil, fmt.Errorf("/jmx is not JSON: %w", err)
	}
	metrics := hiveMetrics{}
	for _, bean := range page.Beans {
		properties, ours := strings.CutPrefix(bean.Name, "metrics:")
		for property := range strings.SplitSeq(properties, ",") {
			if name, found := strings.CutPrefix(property, "name="); found && ours {
				metrics[strings.Trim(name, `"`)] = string(bean.Value) + string(bean.Count) // a bean has one or the other
			}
		}
	}
	if len(metrics) == 0 {
		return nil, errors.New("/jmx has none of Hive's metrics: set hive.server2.metrics.enabled, with the JMX reporter")
	}
	return metrics, nil
}

// quoteNonNumbers makes JSON of a page in which Java wrote a bare NaN or Infinity. Strings stay as they are.
func quoteNonNumbers(body []byte) []byte {
	return regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?Infinity|NaN`).ReplaceAllFunc(body, func(token []byte) []byte {
		if token[0] == '"' {
			return token
		}
		return []byte(`"` + string(token) + `"`)
	})
}

// sum takes a missing metric as zero, since Hive makes each one on its first use.
func (m hiveMetrics) sum(names ...string) (total int64, err error) {
	for _, name := range names {
		if text, found := m[name]; found {
			n, err := strconv.ParseUint(text, 10, 48)
			if err != nil {
				return 0, fmt.Errorf("the metric %s is %.40s, which is not a count", name, text)
			}
			total += int64(n)
		}
	}
	return total, nil
}

func (m hiveMetrics) pools() (map[string]hivePool, error) {
	pools := map[string]hivePool{}
	for name := range m {
		prefix, found := strings.CutSuffix(name, "_numQueuedQueries")
		if !found || !strings.HasPrefix(prefix, "WM_") {
			continue
		}
		var p hivePool
		for suffix, into := range map[string]*int{
			"_numQueuedQueries": &p.queued, "_numRunningQueries": &p.running, "_numParallelQueries": &p.parallel,
		} {
			if _, found = m[prefix+suffix]; !found {
				return nil, fmt.Errorf("the metric %s is missing", prefix+suffix)
			}
			n, err := m.sum(prefix + suffix)
			if err != nil {
				return nil, err
			}
			*into = int(n)
		}
		pools[strings.TrimPrefix(prefix, "WM_")] = p
	}
	return pools, nil
}
