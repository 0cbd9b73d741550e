package fakeaws

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
)

const maxRequestBytes = 1 << 20

var errDropped = errors.New("fakeaws: connection dropped with no reply")

// reply is an HTTP response. A nil *reply is a dropped connection.
type reply struct {
	status int
	header http.Header
	body   []byte
}

func textReply(status int, body string) *reply {
	return &reply{status, http.Header{"Content-Type": {"text/plain"}}, []byte(body)}
}

// endpoint is the Cloud as one caller reaches it.
type endpoint struct {
	cloud  *Cloud
	caller *Instance // nil = from outside
}

// Client returns a client that reaches the instance's handler in memory,
// whatever the URL's host.
func (in *Instance) Client() *http.Client { return &http.Client{Transport: endpoint{in.cloud, in}} }

// Client returns a client that reaches the EC2 API in memory, from outside any instance.
func (c *Cloud) Client() *http.Client { return &http.Client{Transport: endpoint{c, nil}} }

// ServeHTTP serves the instance's metadata and the EC2 API.
func (in *Instance) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	endpoint{in.cloud, in}.serve(w, r)
}

// ServeHTTP serves the EC2 API.
func (c *Cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) { endpoint{c, nil}.serve(w, r) }

func (e endpoint) serve(w http.ResponseWriter, r *http.Request) {
	var rep *reply
	if body, err := io.ReadAll(io.LimitReader(r.Body, maxRequestBytes+1)); err == nil {
		rep = e.route(r.Context(), r, body)
	}
	if rep == nil {
		panic(http.ErrAbortHandler) // net/http's way to drop a connection
	}
	for name, values := range rep.header {
		w.Header()[name] = values
	}
	w.WriteHeader(rep.status)
	_, _ = w.Write(rep.body) // a caller that left needs no reply
}

// RoundTrip answers a request with no socket in between.
func (e endpoint) RoundTrip(r *http.Request) (*http.Response, error) {
	var body []byte
	if r.Body != nil {
		var err error
		body, err = io.ReadAll(io.LimitReader(r.Body, maxRequestBytes+1))
		if err = errors.Join(err, r.Body.Close()); err != nil {
			return nil, err
		}
	}
	ctx := r.Context()
	if err := ctx.Err(); err != nil {
		return nil, err
	}

	// The caller must be free to leave while an Intercept hook blocks.
	answer := make(chan *reply, 1)
	go func() { answer <- e.route(ctx, r, body) }()
	var rep *reply
	select {
	case rep = <-answer:
	case <-ctx.Done():
	case <-e.cloud.done:
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if rep == nil {
		return nil, errDropped
	}
	return &http.Response{
		StatusCode: rep.status, Status: http.StatusText(rep.status), Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: rep.header, ContentLength: int64(len(rep.body)), Body: io.NopCloser(bytes.NewReader(rep.body)), Request: r,
	}, nil
}

func (e endpoint) route(ctx context.Context, r *http.Request, body []byte) *reply {
	switch {
	case len(body) > maxRequestBytes:
		return textReply(http.StatusRequestEntityTooLarge, "request too large")
	case e.caller != nil && strings.HasPrefix(r.URL.Path, "/latest/"):
		return e.serveMetadata(r)
	case strings.HasPrefix(r.URL.Path, cloudWatchPath):
		return e.cloud.serveCloudWatch(strings.TrimPrefix(r.URL.Path, cloudWatchPath), body)
	case r.Method == http.MethodGet && r.URL.Query().Get("Version") == stsVersion:
		return e.serveSTS(r)
	case r.Method == http.MethodPost && (r.URL.Path == "/" || r.URL.Path == ""):
		return e.serveEC2(ctx, body)
	}
	return textReply(http.StatusNotFound, "not found")
}

// unreachable reports whether nobody is there to answer, or to ask.
func (e endpoint) unreachable() bool {
	return e.cloud.closed || e.caller != nil && (e.caller.terminated || e.caller.stopped)
}
