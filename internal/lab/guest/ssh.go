package guest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

// Command is a program to run as root in the guest. Nil streams are empty or discarded.
type Command struct {
	Args           []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Run runs cmd and returns its exit status, which is 128 plus the number of a signal that ended it.
// An error means that the status is unknown. If ctx ends first, the command loses its input and output.
func (g *Guest) Run(ctx context.Context, cmd Command) (int, error) {
	g.mu.Lock()
	client := g.client
	g.mu.Unlock()
	if client == nil {
		return 0, ErrOff
	}
	return run(ctx, client, g.Env, cmd)
}

// Access is what another process needs to run commands in a guest, until it is next turned off.
type Access struct {
	Address, KeyDir string
	Env             []string
}

// Access returns the way in for another process.
func (g *Guest) Access() (Access, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.vm == nil {
		return Access{}, ErrOff
	}
	address, err := g.vm.sshAddress()
	return Access{Address: address, KeyDir: g.image.system, Env: g.Env}, err
}

// Run is Guest.Run over a connection of its own.
func (a Access) Run(ctx context.Context, cmd Command) (int, error) {
	client, err := a.dial(ctx)
	if err != nil {
		return 0, err
	}
	defer client.Close()
	return run(ctx, client, a.Env, cmd)
}

func run(ctx context.Context, client *ssh.Client, env []string, cmd Command) (int, error) {
	if len(cmd.Args) == 0 {
		return 0, errors.New("no command given")
	}
	session, err := client.NewSession()
	if err != nil {
		return 0, fmt.Errorf("open a session: %w", err)
	}
	defer session.Close()

	session.Stdin, session.Stdout, session.Stderr = cmd.Stdin, cmd.Stdout, cmd.Stderr
	line := "exec " + quote(cmd.Args)
	if len(env) > 0 {
		line = "export " + quote(env) + "; " + line
	}
	if err := session.Start(line); err != nil {
		return 0, err
	}
	ended := make(chan error, 1)
	go func() { ended <- session.Wait() }()
	select {
	case err = <-ended:
	case <-ctx.Done():
		// sshd refuses to signal root's commands, and keeps the session open for as long as one runs.
		return 0, ctx.Err()
	}
	var exit *ssh.ExitError
	switch {
	case errors.As(err, &exit):
		return exit.ExitStatus(), nil
	case errors.Is(err, io.EOF): // it succeeded without reading all of its input
		return 0, nil
	}
	return 0, err
}

// Output runs a program and returns its standard output. A non-zero exit is an error.
func (g *Guest) Output(ctx context.Context, args ...string) (string, error) {
	return g.Check(ctx, Command{Args: args})
}

// Check is Output for a command with input. It sets Stdout and Stderr itself.
func (g *Guest) Check(ctx context.Context, cmd Command) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	exit, err := g.Run(ctx, cmd)
	if err == nil && exit != 0 {
		err = fmt.Errorf("exit status %d", exit)
	}
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", strings.Join(cmd.Args, " "), err, &stdout, &stderr)
	}
	return stdout.String(), err
}

// Combined runs cmd and returns its standard output and error, interleaved.
func (g *Guest) Combined(ctx context.Context, cmd Command) (output string, exit int, err error) {
	var both sharedBuffer
	cmd.Stdout, cmd.Stderr = &both, &both
	exit, err = g.Run(ctx, cmd)
	return both.text.String(), exit, err
}

type sharedBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *sharedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

// quote keeps words whole through the shell that SSH always puts in between.
func quote(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}

// logIn opens the one connection that all commands share, and sets the clock,
// which in a resumed guest stands where it was saved.
func (g *Guest) logIn(ctx context.Context) error {
	access, err := g.Access()
	if err != nil {
		return err
	}
	client, err := access.dial(ctx)
	if err != nil {
		return err
	}
	g.mu.Lock()
	g.client = client
	g.mu.Unlock()
	_, err = g.Output(ctx, "date", "--set", time.Now().Format(time.RFC3339Nano))
	return err
}

func (a Access) dial(ctx context.Context) (*ssh.Client, error) {
	config, err := a.config()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", a.Address)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	c, channels, requests, err := ssh.NewClientConn(conn, a.Address, config)
	if err != nil {
		return nil, errors.Join(ctx.Err(), err)
	}
	return ssh.NewClient(c, channels, requests), nil
}

func (g *Guest) hangUp() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.client != nil {
		_ = g.client.Close()
		g.client = nil
	}
}

func (a Access) config() (*ssh.ClientConfig, error) {
	private, err := os.ReadFile(filepath.Join(a.KeyDir, "key"))
	if err != nil {
		return nil, err
	}
	signer, err := ssh.ParsePrivateKey(private)
	if err != nil {
		return nil, err
	}
	public, err := os.ReadFile(filepath.Join(a.KeyDir, "host.pub"))
	if err != nil {
		return nil, err
	}
	hostKey, _, _, _, err := ssh.ParseAuthorizedKey(public)
	if err != nil {
		return nil, err
	}
	return &ssh.ClientConfig{
		User:            "root",
		Auth:            []ssh.AuthMethod{ssh.PublicKeys(signer)},
		HostKeyCallback: ssh.FixedHostKey(hostKey),
		// The cheapest cipher for a processor without AES instructions.
		Config: ssh.Config{Ciphers: []string{ssh.CipherChaCha20Poly1305}},
	}, nil
}
