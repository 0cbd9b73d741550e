package settings

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"highwater/internal/api"
)

func drawLayer(t *rapid.T, name string) Layer {
	values := map[string][]string{
		"max_size": {"10G", "1.5 TiB", "1000 gb", "1234567 MiB", "200TiB"}, "max_used": {"0.57", "80%", "92,5"},
		"min_free": {"0", "1500MiB", "20G"}, "max_inodes_used": {"50", "99%"}, "max_volumes": {"1", "16", "None"},
		"fixed_trigger": {"no", "ON"}, "trend_trigger": {"0", "yes"}, "strategy": {"Attach", "modify", "auto"},
		"shrink": {"true", "off"}, "max_hold": {"0", "90s", "1h", "10m", "1.5s"},
	}
	layer := Layer{}
	for _, key := range PolicyKeys() {
		if rapid.IntRange(0, 2).Draw(t, name+" has "+key) == 0 {
			layer[key] = rapid.SampledFrom(values[key]).Draw(t, name+" "+key)
		}
	}
	return layer
}

func drawPolicy(t *rapid.T, name string) api.Policy {
	return api.Policy{Version: 1, Defaults: drawLayer(t, name), Mounts: map[string]map[string]string{"/data": drawLayer(t, name+" of /data")}}
}

type drawnMount struct {
	*Settings
	path   string
	stored Layer
	facts  Facts
}

func drawMount(t *rapid.T) drawnMount {
	path := rapid.SampledFrom([]string{"/data", "/"}).Draw(t, "path")
	consent := Consent{true, rapid.SampledFrom([]int64{0, 100 * api.GiB, 16 * api.TiB}).Draw(t, "cap"), rapid.Bool().Draw(t, "may shrink")}
	s := &Settings{Server: Server{Policy: consent}, Defaults: drawLayer(t, "defaults"), Mounts: map[string]Layer{path: drawLayer(t, "entry")}}
	facts := Facts{
		Plain: rapid.Bool().Draw(t, "plain"), OneVolume: rapid.Bool().Draw(t, "one volume"),
		Kubelet: rapid.Bool().Draw(t, "kubelet"), FirstSize: 300*api.GiB + 512,
	}
	return drawnMount{s, path, drawLayer(t, "flags"), facts}
}

func (d drawnMount) under(t *rapid.T, p api.Policy) (Mount, []api.Setting) {
	d.Policy = p
	m, sources, err := d.With(d.path, d.stored, d.facts)
	if err != nil {
		t.Fatal(err)
	}
	return m, sources
}

func TestAPolicyStaysWithinTheNodesConsent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d, p := drawMount(t), drawPolicy(t, "policy")
		without, _ := d.under(t, api.Policy{})
		with, _ := d.under(t, p)
		if c := d.Server.Policy; c.MaxSize > 0 && with.MaxSize > max(c.MaxSize, without.MaxSize) || with.Shrink && !without.Shrink && !c.Shrink {
			t.Fatalf("%+v went from %+v to %+v", c, without, with)
		}
		if (without.Policy.Fixed || without.Policy.Trend) && !with.Policy.Fixed && !with.Policy.Trend ||
			with.StrategySet != without.StrategySet || d.facts.OneVolume && !without.StrategySet && with.Strategy != without.Strategy {
			t.Fatalf("it went from %+v to %+v", without, with)
		}
		d.Server.Policy.Accept = false
		refusing, _ := d.under(t, p)
		for _, key := range PolicyKeys() {
			_, flagged := d.stored[key]
			own := flagged || d.Mounts[d.path][key] != ""
			if own && with.Value(key) != without.Value(key) || refusing.Value(key) != without.Value(key) {
				t.Fatalf("%s: %s with no policy, %s with one, %s without consent", key, without.Value(key), with.Value(key), refusing.Value(key))
			}
		}
	})
}

func TestTheServerWorksOutWhatANodeMakesOfAPolicy(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d, next := drawMount(t), drawPolicy(t, "next")
		_, reported := d.under(t, drawPolicy(t, "present"))
		want, wantSources := d.under(t, next)
		got, gotSources, err := Under(next, d.Server.Policy, d.path, Reported(reported))
		for i, key := range PolicyKeys() {
			if err != nil || got.Value(key) != want.Value(key) || gotSources[i].SettingValue != wantSources[i].SettingValue {
				t.Fatalf("got %+v, want %+v: %v", gotSources[i], wantSources[i], err)
			}
		}
	})
}

func TestAValueReadsBackTheSame(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m, _ := drawMount(t).under(t, api.Policy{})
		for _, key := range PolicyKeys() {
			if again, err := PolicyValue(key, m.Value(key)); err != nil || again != m.Value(key) {
				t.Fatalf("%s: %q became %q: %v", key, m.Value(key), again, err)
			}
		}
	})
}

func TestAPolicyHoldsNoOtherKey(t *testing.T) {
	for _, known := range []keys{nodeKeys(&Settings{}), mountKeys(&Mount{})} {
		for key := range known {
			allowed := Mount{}.Value(key) != "" || key == "strategy"
			if _, err := PolicyKey(key); (err == nil) != allowed {
				t.Errorf("%s: %v", key, err)
			}
		}
	}
	for want, p := range map[string]api.Policy{
		"only a node's own file": {Mounts: map[string]map[string]string{"/data": {"create": "true"}}},
		"did you mean":           {Defaults: Layer{"max_siz": "1T"}},
		"write the key":          {Defaults: Layer{"Max-Size": "1T"}},
		"has no unit":            {Defaults: Layer{"max_size": "100"}},
		"absolute path":          {Mounts: map[string]map[string]string{"data": {"max_size": "1T"}}},
	} {
		if err := CheckPolicy(p); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", p, err, want)
		}
	}
}

func TestAPolicyLetsADeclaredMountBeMade(t *testing.T) {
	s := parse(t, "server: {url: 'https://a', accept_policy: yes}\nmounts: [{path: /data, create: true, size: 500G}]")
	s.Policy.Defaults = Layer{"max_size": "100 GiB"}
	if m, sources, err := s.With("/data", nil, Facts{}); err != nil || m.MaxSize != 500*api.GiB || sources[0].Source != api.FromNodeLimit {
		t.Errorf("%+v, %v", sources[0], err)
	}
}
