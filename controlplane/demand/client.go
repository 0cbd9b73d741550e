package demand

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"highwater/internal/api"
)

const (
	maxAnswer      = 64 << 20
	requestTimeout = 30 * time.Second
)

// client makes a Connection's requests.
type client struct {
	base *url.URL
	// header goes with every request.
	header    http.Header
	http      *http.Client
	authorize func(*http.Request) error
}

// statusError is an answer other than 2xx.
type statusError struct {
	Code int
	// Body is the start of the answer. It may quote a query, so it is not in the message.
	Body    []byte
	request string
}

func (e *statusError) Error() string {
	text := fmt.Sprintf("%s: %d %s", e.request, e.Code, http.StatusText(e.Code))
	switch {
	case e.Code == http.StatusUnauthorized:
		return text + ": check the source's user and its password, token or keytab"
	case e.Code == http.StatusForbidden:
		return text + ": the source's user lacks this right"
	case e.Code == http.StatusNotFound:
		return text + ": check the source's url"
	case e.Code/100 == 3:
		return text + ": redirects are not followed, so set url to the final address"
	}
	return text
}

// status is the HTTP status behind an error, or 0.
func status(err error) int {
	if e, ok := errors.AsType[*statusError](err); ok {
		return e.Code
	}
	return 0
}

// open reads the connection's files, so that a wrong path shows when the server starts.
func (c Connection) open() (*client, error) {
	base, err := url.Parse(strings.TrimRight(c.URL, "/"))
	if err != nil {
		return nil, c.Validate()
	}
	config, err := c.tls()
	if err != nil {
		return nil, err
	}
	authorize, err := c.authorizer()
	if err != nil {
		return nil, err
	}
	web := api.NewHTTPClient(config)
	web.Timeout = requestTimeout
	return &client{base: base, header: http.Header{}, authorize: authorize, http: web}, nil
}

func (c Connection) tls() (*tls.Config, error) {
	config, err := api.TLSConfig(c.CAFile)
	if err != nil {
		return nil, fmt.Errorf("ca_file: %w", err)
	}
	if c.CertFile != "" {
		// Each handshake loads it anew, which picks up a renewal.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			pair, err := tls.LoadX509KeyPair(c.CertFile, c.KeyFile)
			return &pair, err
		}
		if _, err := config.GetClientCertificate(nil); err != nil {
			return nil, fmt.Errorf("cert_file and key_file: %w", err)
		}
	}
	return config, nil
}

func (c Connection) authorizer() (func(*http.Request) error, error) {
	key, path, set := "password_file", c.PasswordFile, func(r *http.Request, secret string) { r.SetBasicAuth(c.User, secret) }
	switch {
	case c.KeytabFile != "":
		return c.kerberos()
	case c.TokenFile != "":
		key, path = "token_file", c.TokenFile
		set = func(r *http.Request, secret string) {
			r.Header.Set("Authorization", "Bearer "+strings.TrimPrefix(strings.TrimSpace(secret), "Bearer "))
		}
	case c.PasswordFile == "":
		return func(*http.Request) error { return nil }, nil
	}
	authorize := func(r *http.Request) error {
		secret, err := readSecret(path)
		if err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
		set(r, secret)
		return nil
	}
	return authorize, authorize(&http.Request{Header: http.Header{}})
}

// at is the same client for another host of the engine, which no proxy's path leads to.
func (c *client) at(host, port string) *client {
	other := *c
	other.base = &url.URL{Scheme: c.base.Scheme, Host: net.JoinHostPort(host, port)}
	return &other
}

// anonymous is the same client without its password, token, ticket or headers.
func (c *client) anonymous() *client {
	return &client{base: c.base, header: http.Header{}, http: c.http, authorize: func(*http.Request) error { return nil }}
}

// get fetches a path, which begins with a slash, is escaped already and may have a query.
func (c *client) get(ctx context.Context, path string) ([]byte, error) {
	return c.do(ctx, http.MethodGet, path, nil, "")
}

func (c *client) getJSON(ctx context.Context, path string, into any) error {
	body, err := c.get(ctx, path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(body, into); err != nil {
		return fmt.Errorf("%s is not this engine's JSON, so check the source's url: %w", c.name(path), err)
	}
	return nil
}

func (c *client) do(ctx context.Context, method, path string, header http.Header, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.base.String()+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, c.header)
	maps.Copy(request.Header, header)
	if err := c.authorize(request); err != nil {
		return nil, err
	}
	name := method + " " + c.name(path)
	response, err := c.http.Do(request)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, errors.Unwrap(err)) // a *url.Error, which would repeat the address
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer+1))
	switch {
	case response.StatusCode/100 != 2:
		return nil, &statusError{response.StatusCode, answer[:min(len(answer), 4096)], name}
	case err != nil:
		return nil, fmt.Errorf("%s: %w", name, err)
	case len(answer) > maxAnswer:
		return nil, fmt.Errorf("%s: the answer is larger than %d MiB", name, maxAnswer>>20)
	}
	return answer, nil
}

func (c *client) name(path string) string {
	path, _, _ = strings.Cut(path, "?")
	return c.base.String() + path
}
