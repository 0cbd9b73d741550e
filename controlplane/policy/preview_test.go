package policy

import (
	"testing"

	"highwater/agent/settings"
	"highwater/controlplane/store"
	"highwater/internal/api"
)

func TestThePreviewSeesAnAdoptedVolumeThatGrowsInPlace(t *testing.T) {
	m := api.Mount{
		Path: "/data", VG: "vg", Volumes: []api.Volume{{ID: "v", GiB: 100, Type: "gp3"}},
		Settings: []api.Setting{{Key: "strategy", SettingValue: api.SettingValue{Value: "modify", Source: api.FromBuiltIn}}},
	}
	for _, c := range []struct {
		key, value      string
		stopped, buying int
	}{{"max_size", "50 GiB", 1, 0}, {"max_used", "50%", 0, 1}, {"max_hold", "1m", 0, 0}} {
		var p api.Preview
		e := effectOn(m, settings.Consent{Accept: true}, api.Policy{}, api.Policy{Version: 1, Defaults: map[string]string{c.key: c.value}})
		e.addOutcome(&p, "node", m, store.Reading{Size: 100 * api.GiB, Used: 60 * api.GiB}, false, nil)
		if p.Stopped != c.stopped || p.Buying != c.buying {
			t.Errorf("%s: %+v", c.key, p)
		}
	}
}
