package packaging

import (
	"bytes"
	"os"
	"reflect"
	"regexp"
	"testing"

	agent "highwater/agent/settings"
	server "highwater/controlplane/settings"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// shipped returns a settings file as it is, with the stated defaults switched on, and with every line switched on.
func shipped(t *testing.T, name string) (asIs, defaults, all []byte) {
	asIs = must(os.ReadFile("settings/" + name))(t)
	all = regexp.MustCompile(`(?m)^#([a-z]|  +[a-z-]+[a-z_ ]*:)`).ReplaceAll(asIs, []byte("$1"))
	defaults, _, found := bytes.Cut(all, []byte("# The rest are examples."))
	if !found {
		t.Fatalf("%s does not say where its examples begin", name)
	}
	return asIs, defaults, all
}

func TestAgentSettingsLoad(t *testing.T) {
	asIs, defaults, all := shipped(t, "agent.yaml")
	builtIn := must(must(agent.Parse(nil))(t).For("/scratch", nil))(t)
	for _, text := range [][]byte{asIs, defaults} {
		s := must(agent.Parse(text))(t)
		if got := must(s.For("/scratch", nil))(t); !reflect.DeepEqual(got, builtIn) || s.ObserveOnly || s.Debug {
			t.Errorf("got %+v, want the built-in %+v from:\n%s", got, builtIn, text)
		}
	}
	s := must(agent.Parse(all))(t)
	if m := must(s.For("/scratch", nil))(t); !m.Create || m.Volume.Tags["team"] != "analytics" || s.Server.Cluster != "etl" ||
		s.Server.Policy != (agent.Consent{Accept: true, MaxSize: 16 << 40}) {
		t.Errorf("the examples give %+v and %+v", s, m)
	}
}

func TestServerSettingsLoad(t *testing.T) {
	asIs, defaults, all := shipped(t, "server.yaml")
	builtIn := must(server.Parse(nil))(t)
	for _, text := range [][]byte{asIs, defaults} {
		if got := must(server.Parse(text))(t); !reflect.DeepEqual(got, builtIn) {
			t.Errorf("got %+v, want the built-in %+v from:\n%s", got, builtIn, text)
		}
	}
	if s := must(server.Parse(all))(t); !s.TLS.On() || len(s.Alerts.Webhooks) != 1 || len(s.Orphans.Regions) != 1 {
		t.Errorf("the examples give %+v", s)
	}
}
