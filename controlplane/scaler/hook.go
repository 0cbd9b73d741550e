package scaler

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"highwater/internal/api"
	"highwater/internal/warehouse"
)

// notYet is the exit status of a command that wants to be run again: EX_TEMPFAIL of sysexits.h.
const notYet = 75

// Argv is a program and its arguments, as they are. No shell reads them.
type Argv []string

// Hook is the operator's own part of a drain. It is asked again and again until it says that it is done.
// Its address, arguments and output may hold secrets, so no error repeats them.
type Hook struct {
	URL string `yaml:"url"`
	// TokenFile holds a bearer token, and CAFile the only authorities to trust. Both are read for each call.
	TokenFile string `yaml:"token_file"`
	CAFile    string `yaml:"ca_file"`
	Command   Argv   `yaml:"command"`
	// Timeout is for one call, not for the whole drain.
	Timeout time.Duration `yaml:"timeout"`
}

// SetDefaults comes before the file's values.
func (h *Hook) SetDefaults() { h.Timeout = 30 * time.Second }

// Validate reports the first setting at fault, by its key.
func (h Hook) Validate() error {
	switch {
	case (h.URL == "") == (len(h.Command) == 0):
		return errors.New("it takes either url or command: set one")
	case h.Timeout < 100*time.Millisecond || h.Timeout > time.Hour:
		return errors.New("timeout is out of range: use 100ms to 1h")
	case h.URL != "":
		return h.checkURL()
	case !filepath.IsAbs(h.Command[0]):
		return errors.New("command must begin with a program's absolute path: write it like [/usr/local/bin/decommission, --wait]")
	case h.TokenFile+h.CAFile != "":
		return errors.New("command takes neither token_file nor ca_file: remove them, or use url")
	}
	return nil
}

func (h Hook) checkURL() error {
	u, err := url.Parse(h.URL)
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return errors.New("url is not an address: write it like https://ops.example.com/drain")
	case h.TokenFile != "" && !filepath.IsAbs(h.TokenFile):
		return errors.New("token_file is not an absolute path: write it like /etc/highwater/hook-token")
	case h.CAFile != "" && !filepath.IsAbs(h.CAFile):
		return errors.New("ca_file is not an absolute path: write it like /etc/highwater/ca.pem")
	case (h.TokenFile != "" || u.User != nil) && api.Address{URL: u.Scheme + "://" + u.Host}.Check() != nil:
		return errors.New("url would send a secret in the clear: use https")
	}
	return nil
}

type hookRequest struct {
	Warehouse string       `json:"warehouse"`
	Group     int          `json:"group"`
	Members   []hookMember `json:"members"`
}

type hookMember struct {
	Name        string   `json:"name"`
	Instance    string   `json:"instance"`
	Hosts       []string `json:"hosts"`
	Coordinator bool     `json:"coordinator"`
}

func (h Hook) ask(ctx context.Context, name string, group warehouse.Supply) (done bool, err error) {
	r := hookRequest{name, group.Index, []hookMember{}}
	for _, m := range group.Members {
		r.Members = append(r.Members, hookMember{m.Name, m.Instance, append([]string{}, m.Hosts...), m.Coordinator})
	}
	body, err := json.Marshal(r)
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, h.Timeout)
	defer cancel()
	if h.URL != "" {
		done, err = h.post(ctx, body)
	} else {
		done, err = h.run(ctx, r, body)
	}
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("it did not answer within %s", h.Timeout)
	}
	return done, err
}

func (h Hook) post(ctx context.Context, body []byte) (done bool, err error) {
	config, err := api.TLSConfig(h.CAFile)
	if err != nil {
		return false, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, h.URL, bytes.NewReader(body))
	if err != nil {
		return false, errors.New("its url cannot be read")
	}
	req.Header.Set("Content-Type", "application/json")
	if h.TokenFile != "" {
		token, err := api.ReadToken(h.TokenFile)
		if err != nil {
			return false, err
		}
		req.Header.Set("Authorization", "Bearer "+token)
	}
	req.Close = true // each call has a client of its own
	resp, err := api.NewHTTPClient(config).Do(req)
	if err != nil {
		return false, errors.Unwrap(err) // the *url.Error around it repeats the address
	}
	defer resp.Body.Close()
	switch resp.StatusCode {
	case http.StatusOK, http.StatusNoContent:
		return true, nil
	case http.StatusAccepted:
		return false, nil
	}
	return false, fmt.Errorf("it answered HTTP %d", resp.StatusCode)
}

func (h Hook) run(ctx context.Context, r hookRequest, body []byte) (done bool, err error) {
	cmd := exec.CommandContext(ctx, h.Command[0], h.Command[1:]...)
	// The server's own variables can hold its database's password.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "HIGHWATER_") || strings.HasPrefix(v, "PG") })
	cmd.Env = append(cmd.Env, "HIGHWATER_WAREHOUSE="+r.Warehouse, "HIGHWATER_GROUP="+strconv.Itoa(r.Group))
	cmd.Stdin, cmd.WaitDelay = bytes.NewReader(append(body, '\n')), time.Second
	// A script's children end with it, or each call that hangs would leave some behind.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	err = cmd.Run()
	if cmd.ProcessState.ExitCode() == notYet {
		return false, nil
	}
	return err == nil, err
}
