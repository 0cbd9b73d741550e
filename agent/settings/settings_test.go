package settings

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"highwater/ebs"
	"highwater/internal/api"
	"highwater/trend"
)

const everyKey = `observe_only: true
debug: true
metrics_listen: 127.0.0.1:9470
defaults:
  max_size: 100GiB
  max_used: 80%
  min_free: 5GiB
mounts:
  - path: /Données
    max_inodes_used: 70%
    fixed_trigger: false
    trend_trigger: false
    max_volumes: 12
    max_hold: 90s
    create: true
    size: 20GiB
    filesystem: ext4
    keep: true
    owner: yarn:hadoop
    mode: 1777
    volume:
      type: gp3
      iops: 6000
      throughput: 250
      encrypted: true
      instance_tags: true
      kms_key: alias/Data
      tags:
        Cost-Center: "007"
        k8s.io/Team: "a:b, é"
`

func parse(t *testing.T, text string) *Settings {
	t.Helper()
	s, err := Parse([]byte(text))
	if err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return s
}

func resolve(t *testing.T, s *Settings, path string, stored Layer) Mount {
	t.Helper()
	m, err := s.For(path, stored)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func expectEveryKey(t *testing.T, text string) {
	t.Helper()
	s := parse(t, text)
	equal(t, []any{s.ObserveOnly, s.Debug, s.MetricsListen, s.Paths()}, []any{true, true, "127.0.0.1:9470", []string{"/Données"}})
	equal(t, resolve(t, s, "/Données", nil), Mount{
		Policy:  trend.Policy{MaxUsed: 0.8, MaxInodesUsed: 0.7, MinFree: 5 * api.GiB},
		MaxSize: 100 * api.GiB, Strategy: trend.Auto, MaxVolumes: 12, MaxHold: 90 * time.Second, InstanceTags: true,
		Create: true, Making: Making{Size: 20 * api.GiB, Filesystem: "ext4", Keep: true, Owner: "yarn:hadoop", Mode: "01777"},
		Volume: ebs.VolumeOptions{
			Type: "gp3", IOPS: 6000, Throughput: 250, Encrypted: new(true), KMSKey: "alias/Data",
			Tags: map[string]string{"Cost-Center": "007", "k8s.io/Team": "a:b, é"},
		},
	})
}

func TestEveryKeyReachesItsField(t *testing.T) {
	expectEveryKey(t, everyKey)
	equal(t, *parse(t, "debug: true"), Settings{Debug: true})
	for _, off := range []string{"0", "0s", "off"} {
		equal(t, resolve(t, &Settings{}, "/data", Layer{"max_hold": off}).MaxHold, time.Duration(0))
	}
	policy := resolve(t, &Settings{}, "/data", Layer{"fixed_trigger": "off"}).Policy
	equal(t, []bool{policy.Fixed, policy.Trend}, []bool{false, true})
}

func TestAFileThatSaysNothingGivesTheDefaults(t *testing.T) {
	for _, text := range []string{
		"", "\ufeff", "# nothing\n", "---\n", "defaults:\nmounts:\n", "mounts: [/data]", "defaults:\n  volume:\n    tags:\n    kms_key: null\n",
	} {
		equal(t, resolve(t, parse(t, text), "/data", nil), Mount{
			Policy:  trend.Policy{Fixed: true, Trend: true, MaxUsed: 0.9, MaxInodesUsed: 0.9, MinFree: 10 * api.GiB},
			MaxSize: 8 * api.TiB, Strategy: trend.Auto, MaxHold: 2 * time.Minute,
			Making: Making{Filesystem: "xfs"},
		})
	}
}

func TestLayers(t *testing.T) {
	s := parse(t, `
defaults: {max_size: 1T, max_used: 50%, min_free: 1G, volume: {tags: {a: defaults, b: defaults, c: defaults}}}
mounts: [{path: /data, max_size: 3T, volume: {tags: {a: entry}}}]`)
	m := resolve(t, s, "/data", Layer{"max_size": "2T", "max_used": "60%", "volume.tags.a": "flag", "volume.tags.b": "flag"})
	equal(t, []any{m.MaxSize, m.Policy.MaxUsed, m.Policy.MinFree}, []any{int64(3 * api.TiB), 0.6, int64(api.GiB)})
	equal(t, m.Volume.Tags, map[string]string{"a": "entry", "b": "flag", "c": "defaults"})
	other := resolve(t, s, "/other", nil)
	equal(t, []any{other.MaxSize, other.Volume.Tags["a"]}, []any{int64(api.TiB), "defaults"})
}

func TestAMountCanDepartFromTheDefaultVolume(t *testing.T) {
	for _, c := range []struct {
		defaults, own string
		want          ebs.Spec
	}{
		{"type: gp3, iops: 6000, throughput: 500", "type: st1", ebs.Spec{Type: "st1", Encrypted: true}},
		{"type: gp3, iops: 6000", `type: " GP3"`, ebs.Spec{Type: "gp3", IOPS: 6000, Encrypted: true}},
		{"type: io2, iops: 500", "type: gp3", ebs.Spec{Type: "gp3", Encrypted: true}},
		{"iops: 6000, throughput: 500", "type: st1", ebs.Spec{Type: "st1", Encrypted: true}},
		{"iops: 6000, throughput: 500", "type: io2", ebs.Spec{Type: "io2", IOPS: 6000, Encrypted: true}},
		{"iops: 6000, throughput: 500", "type: gp3", ebs.Spec{Type: "gp3", IOPS: 6000, Throughput: 500, Encrypted: true}},
		{"kms_key: alias/a", "encrypted: false", ebs.Spec{Type: "gp3"}},
		{"encrypted: false", "kms_key: alias/a", ebs.Spec{Type: "gp3", Encrypted: true, KMSKey: "alias/a"}},
	} {
		t.Run(c.defaults+" then "+c.own, func(t *testing.T) {
			s := parse(t, "defaults: {volume: {"+c.defaults+"}}\nmounts: [{path: /data, volume: {"+c.own+"}}]")
			equal(t, resolve(t, s, "/data", nil).Volume.Over(ebs.DefaultSpec()), c.want)
		})
	}
}

func TestABadFlagNamesTheCure(t *testing.T) {
	for want, stored := range map[string]Layer{
		`did you mean "max_used"?`:    {"max-used": "80%"},
		`did you mean "volume.type"?`: {"type": "st1"},
		`did you mean "min_free"?`:    {"MIN_FREE": "1G"},
		"use one of":                  {"observe_only": "true"},
		"like 100GiB":                 {"max_size": "100"},
		"reserved prefix":             {"volume.tags.highwater:managed": "false"},
	} {
		if _, err := new(Settings).For("/data", stored); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", stored, err, want)
		}
	}
}

func TestCleanPath(t *testing.T) {
	for path, want := range map[string]string{
		"/data/": "/data", "//mnt/./x/../my data": "/mnt/my data", "/": "/",
		"": "", "data": "", "~/data": "", "/a\nb": "", "/a\xff": "", "/" + strings.Repeat("a", maxPath): "",
	} {
		if got, err := CleanPath(path); got != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q, %v", path, got, err)
		}
	}
}

func TestStrategy(t *testing.T) {
	m, err := (&Settings{}).For("/data", Layer{"strategy": "Modify", "modify_adopted": "yes"})
	equal(t, []any{m.Strategy, m.ModifyAdopted, err}, []any{trend.Modify, true, nil})
	for key, value := range map[string]string{"strategy": "resize", "max_size": "1PiB"} {
		if _, err := (&Settings{}).For("/data", Layer{key: value}); err == nil {
			t.Errorf("%s: %s is accepted", key, value)
		}
	}
}

func TestServer(t *testing.T) {
	s := parse(t,
		"Server:\n  URL: http://10.0.0.5:8470\n  allow-http: yes\n  token_file: /t\n  ca_file: /ca\n  name: <b>\nserver.cluster: etl\n")
	equal(t, s.Server, Server{api.Address{URL: "http://10.0.0.5:8470", CAFile: "/ca", AllowHTTP: true}, "/t", "<b>", "etl", Consent{}})
	for text, cure := range map[string]string{
		"server: {url: 'http://10.0.0.5'}":                "allow_http",
		"server: {cluster: etl}":                          "no url",
		"server: {url: highwater.example.com}":            "https://",
		"server: {url: 'https://me:hunter2@x'}":           "https://",
		"server: {url: 'https://x', token: hunter2}":      "token_file",
		"server: {url: 'https://x', token_file: hunter2}": "absolute path",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), "line 1") ||
			!strings.Contains(err.Error(), cure) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", text, err)
		}
	}
}
