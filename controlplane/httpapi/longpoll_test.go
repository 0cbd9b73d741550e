package httpapi

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"strings"
	"testing"
	"time"

	"highwater/controlplane/fleet"
	"highwater/internal/api"
)

func (r *rig) serve(start func(*httptest.Server)) *httptest.Server {
	s := httptest.NewUnstartedServer(r)
	start(s)
	r.t.Cleanup(s.Close)
	return s
}

// holds waits until a node has so many requests in progress.
func (r *rig) holds(n node, requests int32) {
	r.t.Helper()
	for began := time.Now(); ; time.Sleep(5 * time.Millisecond) {
		if a, _ := r.limits.callers.Peek(n.id); a.running.Load() == requests {
			return
		} else if time.Since(began) > 10*time.Second {
			r.t.Fatalf("the node holds %d requests, want %d", a.running.Load(), requests)
		}
	}
}

func TestAConnectionOutlastsItsWaits(t *testing.T) {
	for name, start := range map[string]func(*httptest.Server){
		"plain": (*httptest.Server).Start, "tls": (*httptest.Server).StartTLS,
		"http2": func(s *httptest.Server) { s.EnableHTTP2 = true; s.StartTLS() },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			n, s, dials := r.node("a"), r.serve(start), 0
			ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{GotConn: func(c httptrace.GotConnInfo) {
				if !c.Reused {
					dials++
				}
			}})
			ask := func(ctx context.Context, method, path, body string) string {
				req := must(http.NewRequestWithContext(ctx, method, s.URL+prefix+path, strings.NewReader(body)))
				req.Header.Set("Authorization", "Bearer "+n.secret)
				resp, err := s.Client().Do(req)
				if err != nil {
					return err.Error()
				}
				defer resp.Body.Close()
				return resp.Status + string(must(io.ReadAll(resp.Body)))
			}
			answered := make(chan string)
			for range 3 {
				go func() { answered <- ask(ctx, http.MethodGet, "/inbox?wait=25", "") }()
				r.holds(n, 1)
				id := read[api.FleetCommand](r.post(r.admin, "/nodes/"+n.id+"/commands", `{"verb":"pause"}`)).ID
				if got := <-answered + ask(ctx, http.MethodPost, "/reports",
					`{"commands":[{"id":"`+id+`","state":"succeeded"}]}`); strings.Count(got, "200 OK") != 2 || !strings.Contains(got, id) {
					t.Fatal(got)
				}
				r.holds(n, 0)
			}
			began := time.Now()
			if got := ask(ctx, http.MethodGet, "/inbox?wait=1", ""); !strings.Contains(got, `"commands":[]`) ||
				time.Since(began) < time.Second || dials != 1 {
				t.Errorf("after %v and %d connections: %s", time.Since(began), dials, got)
			}

			r.holds(n, 0)
			ctx, hangUp := context.WithCancel(ctx)
			go func() { answered <- ask(ctx, http.MethodGet, "/inbox?wait=25", "") }()
			r.holds(n, 1)
			hangUp()
			<-answered
			r.holds(n, 0)
		})
	}
}

func TestPipelinedLongPollsAreBothAnswered(t *testing.T) {
	r := newRig(t)
	n, conn := r.node("a"), must(net.Dial("tcp", r.serve((*httptest.Server).Start).Listener.Addr().String()))
	defer conn.Close()
	request := fmt.Sprintf("GET %s/inbox?wait=1 HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\n\r\n", prefix, n.secret)
	must(io.WriteString(conn, request+request))
	replies := bufio.NewReader(conn)
	for range 2 {
		resp, err := http.ReadResponse(replies, nil)
		if err != nil {
			t.Fatal(err)
		}
		body := must(io.ReadAll(resp.Body))
		if resp.Body.Close(); resp.StatusCode != http.StatusOK || !strings.Contains(string(body), `"commands":[]`) {
			t.Errorf("got %s: %s", resp.Status, body)
		}
	}
}

func TestAPanicInALongPollEndsOnlyItsRequest(t *testing.T) {
	r := newRig(t)
	n := r.node("a")
	r.Fleet = &fleet.Fleet{} // its Inbox panics
	s := r.serve(func(s *httptest.Server) {
		s.Config.ErrorLog = log.New(io.Discard, "", 0)
		s.Start()
	})
	client := must(api.NewServer(api.Address{URL: s.URL}, n.secret))
	if _, err := client.Inbox(t.Context(), time.Second); !errors.Is(err, io.EOF) {
		t.Errorf("got %v, want a closed connection", err)
	}
	if _, err := client.As("wrong").Inbox(t.Context(), time.Second); api.StatusOf(err) != http.StatusUnauthorized {
		t.Errorf("after the panic: %v", err)
	}
}
