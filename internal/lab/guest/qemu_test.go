package guest

import (
	"encoding/json"
	"fmt"
	"net"
	"testing"

	"github.com/digitalocean/go-qemu/qmp"
)

const greeting, event = `{"QMP": {}}` + "\n", `{"event": "MIGRATION"}` + "\n"

// serveMonitor begins with first for its first client, and with the greeting alone for later ones.
func serveMonitor(listener net.Listener, first string) {
	answers := map[string]string{"qmp_capabilities": `{}`, "query-version": `{"qemu": {"major": 7}}`, "query-name": `"lab"`}
	for opening := first; ; opening = greeting {
		c, err := listener.Accept()
		if err != nil {
			return
		}
		fmt.Fprint(c, opening)
		var command qmp.Command
		for commands := json.NewDecoder(c); commands.Decode(&command) == nil; {
			fmt.Fprintf(c, "{\"return\": %s}\n", answers[command.Execute])
		}
		c.Close()
	}
}

func TestAnswersMatchTheirCommandsAfterAnEarlyEvent(t *testing.T) {
	for name, first := range map[string]string{"before the greeting": event + greeting, "after it": greeting + event} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			listener, err := net.Listen("unix", "qmp")
			if err != nil {
				t.Fatal(err)
			}
			defer listener.Close()
			go serveMonitor(listener, first)

			v := &vm{dir: "."}
			if err := v.connect(t.Context()); err != nil {
				t.Fatal(err)
			}
			defer func() { _ = v.monitor.Disconnect() }()
			var got string
			if err := v.ask("query-name", nil, &got); err != nil || got != "lab" {
				t.Errorf("got %q, %v", got, err)
			}
		})
	}
}
