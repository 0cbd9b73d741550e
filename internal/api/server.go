package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	// DefaultServer is where a server with no settings listens.
	DefaultServer = "http://127.0.0.1:8470"

	// replyTimeout is how long the server has for a reply, beyond any wait that was asked for.
	replyTimeout = 20 * time.Second
	maxReply     = 64 << 20
)

// Address is how to reach the central service.
type Address struct {
	URL string
	// CAFile, if set, holds the only authorities that are trusted.
	CAFile string
	// AllowHTTP lets tokens cross a network in the clear.
	AllowHTTP bool
}

// Check refuses an address that is no URL, or that would expose a token.
func (a Address) Check() error {
	u, err := url.Parse(a.URL)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" || u.User != nil || u.RawQuery != "" {
		return errors.New("this is not the server's address: write it like https://highwater.example.com:8470")
	}
	ip, _ := netip.ParseAddr(u.Hostname())
	if u.Scheme == "http" && !a.AllowHTTP && !ip.IsLoopback() && !strings.EqualFold(u.Hostname(), "localhost") {
		return fmt.Errorf("%s would send tokens in the clear: use https, or allow http explicitly", a.URL)
	}
	return nil
}

// Refusal is an error reply of the central service.
type Refusal struct {
	Status     int
	Detail     string
	RetryAfter time.Duration
}

func (r *Refusal) Error() string { return fmt.Sprintf("%s (HTTP %d)", r.Detail, r.Status) }

// StatusOf is the HTTP status behind an error, or zero if the server gave none.
func StatusOf(err error) int {
	if r, ok := errors.AsType[*Refusal](err); ok {
		return r.Status
	}
	return 0
}

// Server is a client of the central service, for one token.
type Server struct {
	base, token string
	http        *http.Client
}

// NewServer makes no call.
func NewServer(a Address, token string) (*Server, error) {
	if err := a.Check(); err != nil {
		return nil, err
	}
	config, err := TLSConfig(a.CAFile)
	if err != nil {
		return nil, err
	}
	return &Server{strings.TrimRight(a.URL, "/") + "/api/v1/", token, NewHTTPClient(config)}, nil
}

// As returns a client for another token, on the same connections.
func (s *Server) As(token string) *Server { return &Server{s.base, token, s.http} }

// Close ends the connections that are idle.
func (s *Server) Close() { s.http.CloseIdleConnections() }

// Report needs a node's secret.
func (s *Server) Report(ctx context.Context, r Report) (Ack, error) {
	ack, err := send[Ack](ctx, s, http.MethodPost, "reports", r)
	if err == nil && ack.IntervalSeconds <= 0 {
		err = errors.New("the reply is no acknowledgement: is this the address of a Highwater server?")
	}
	return ack, err
}

// Inbox waits for commands. It needs a node's secret.
func (s *Server) Inbox(ctx context.Context, wait time.Duration) (Inbox, error) {
	return request[Inbox](ctx, s, wait, http.MethodGet, fmt.Sprintf("inbox?wait=%.0f", wait.Seconds()), nil)
}

// Nodes lists nodes, by the query parameters of the API.
func (s *Server) Nodes(ctx context.Context, query url.Values) (NodePage, error) {
	return send[NodePage](ctx, s, http.MethodGet, "nodes?"+query.Encode(), nil)
}

// Spend is a page of the report on a period, by the query parameters of the API.
func (s *Server) Spend(ctx context.Context, query url.Values) (SpendReport, error) {
	return send[SpendReport](ctx, s, http.MethodGet, "spend?"+query.Encode(), nil)
}

// Node reads one node, by ID.
func (s *Server) Node(ctx context.Context, id string) (NodeDetail, error) {
	return send[NodeDetail](ctx, s, http.MethodGet, "nodes/"+url.PathEscape(id), nil)
}

// Events lists events, by the query parameters of the API.
func (s *Server) Events(ctx context.Context, query url.Values) (EventPage, error) {
	return send[EventPage](ctx, s, http.MethodGet, "events?"+query.Encode(), nil)
}

// Orphans lists the unattached volumes.
func (s *Server) Orphans(ctx context.Context) (Orphans, error) {
	return send[Orphans](ctx, s, http.MethodGet, "orphans", nil)
}

// DeleteOrphans deletes one set of them. The server asks EC2 again first, which can take a while.
func (s *Server) DeleteOrphans(ctx context.Context, setID string) (Deletion, error) {
	return request[Deletion](ctx, s, 3*time.Minute, http.MethodDelete, "orphans/"+url.PathEscape(setID), nil)
}

func send[T any](ctx context.Context, s *Server, method, route string, body any) (T, error) {
	return request[T](ctx, s, 0, method, route, body)
}

func request[T any](ctx context.Context, s *Server, wait time.Duration, method, route string, body any) (reply T, err error) {
	var encoded []byte
	if body != nil {
		if encoded, err = json.Marshal(body); err != nil {
			return reply, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, wait+replyTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, s.base+route, bytes.NewReader(encoded))
	if err != nil {
		return reply, err
	}
	req.Header.Set("Authorization", "Bearer "+s.token)
	req.Header.Set("Content-Type", "application/json")
	resp, err := s.http.Do(req)
	if err != nil {
		return reply, err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(io.LimitReader(resp.Body, maxReply))
	if err != nil {
		return reply, err
	}
	if resp.StatusCode >= http.StatusMultipleChoices {
		return reply, refusalOf(resp, text)
	}
	if err := json.Unmarshal(text, &reply); err != nil {
		return reply, fmt.Errorf("the reply is not a Highwater server's: %w", err)
	}
	return reply, nil
}

func refusalOf(resp *http.Response, body []byte) *Refusal {
	var problem struct {
		Detail string
		Errors []struct{ Location, Message string }
	}
	_ = json.Unmarshal(body, &problem) // a proxy's page has no detail
	for _, e := range problem.Errors {
		problem.Detail += "; " + strings.TrimSpace(e.Location+" "+e.Message)
	}
	seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After"))
	return &Refusal{resp.StatusCode, cmp.Or(problem.Detail, http.StatusText(resp.StatusCode)), time.Duration(min(seconds, 300)) * time.Second}
}
