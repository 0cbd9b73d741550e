package input

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// pagePoints is far under Prometheus's limit of 11,000 points a series, so that a page of a large estate is under its limit on samples too.
const pagePoints = 240

// Period is the time to ask a source for, and the step between its readings.
type Period struct {
	From, To time.Time
	Step     time.Duration
	// Progress is told the share that has been read.
	Progress func(done float64)
}

// Prometheus is a server that has node_exporter's metrics.
type Prometheus struct {
	URL, Token string
	// Match is further label matchers, as in job="workers".
	Match string
}

// ReadPrometheus takes each step's least free space, so that no peak between two readings is lost.
func (s *Set) ReadPrometheus(ctx context.Context, server Prometheus, p Period) error {
	var counts tally
	for from := p.From; !from.After(p.To); from = from.Add(pagePoints * p.Step) {
		p.Progress(float64(from.Sub(p.From)) / float64(p.To.Sub(p.From)))
		to := from.Add(min((pagePoints-1)*p.Step, p.To.Sub(from)))
		for _, m := range [][2]string{{"max", "node_filesystem_size_bytes"}, {"min", "node_filesystem_avail_bytes"}} {
			// Other labels, such as the exporter's pod, change while the disk stays.
			query := fmt.Sprintf(`%s by (cluster, instance, device, fstype, mountpoint) `+
				`(%[1]s_over_time(%s{fstype=~"xfs|ext[234]|btrfs",%s}[%.0fs]))`,
				m[0], m[1], strings.Trim(server.Match, "{} "), p.Step.Seconds())
			r, err := server.ask(ctx, url.Values{
				"query": {query}, "start": {fmt.Sprint(from.Unix())}, "end": {fmt.Sprint(to.Unix())}, "step": {fmt.Sprint(int64(p.Step.Seconds()))},
			})
			if err != nil {
				return err
			}
			for i := range r.Data.Result {
				if r.Data.Result[i].Metric == nil {
					r.Data.Result[i].Metric = Labels{}
				}
				r.Data.Result[i].Metric["__name__"] = m[1]
			}
			if err := s.addReply(r, 1, &counts); err != nil {
				return err
			} else if err := s.join("Prometheus"); err != nil {
				return err
			}
		}
	}
	if counts.rows == 0 {
		return errors.New("it has no node_filesystem_size_bytes of XFS, ext4 or btrfs for that time: " +
			"check that it scrapes node_exporter, and --match")
	}
	counts.sumUp(s, "bytes")
	return nil
}

func (p Prometheus) ask(ctx context.Context, form url.Values) (reply, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute) // Prometheus gives a query two
	defer cancel()
	address, err := url.Parse(p.URL)
	if err != nil || address.Scheme != "http" && address.Scheme != "https" {
		return reply{}, errors.New("write its address like http://prometheus:9090")
	}
	address = address.JoinPath("api/v1/query_range")
	address.RawQuery = strings.TrimPrefix(address.RawQuery+"&"+form.Encode(), "&")
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return reply{}, err
	} else if p.Token != "" {
		request.Header.Set("Authorization", "Bearer "+p.Token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return reply{}, errors.Unwrap(err) // without the address, which may hold a secret
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, MaxBytes+1))
	switch code := response.StatusCode; {
	case err != nil:
		return reply{}, err
	case len(body) > MaxBytes:
		return reply{}, errors.New("one page of its answer is over 256 MiB: take a part of the estate at a time, with --match")
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return reply{}, fmt.Errorf("it answers %s: give a token with --token-file", response.Status)
	case !strings.Contains(response.Header.Get("Content-Type"), "json"):
		return reply{}, fmt.Errorf("it answers %s, and no JSON: give the address that comes before /api/v1", response.Status)
	}
	return decodeReply(body)
}
