package settings

import (
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	agent "highwater/agent/settings"
	"highwater/controlplane/alerts"
	"highwater/internal/api"
)

// TestMain makes the property tests repeatable. -rapid.seed=0 explores.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	m.Run()
}

const clean = `listen: 0.0.0.0:443
tls:
  proxy: true
report_interval: 1m30s
fixed_disk_size: 2TiB
prices:
  gp3:
    per_gib: 0.0952
retention:
  history: 14d
alerts:
  max_monthly_cost: 5000
  webhooks:
    - url: https://hooks.example.com/a
orphans:
  regions: [us-east-1, eu-west-1]
`

func TestFilesAsPeopleTypeThem(t *testing.T) {
	want := Default()
	want.Listen, want.TLS.Proxy, want.ReportInterval, want.FixedDiskSize = "0.0.0.0:443", true, 90*time.Second, 2*api.TiB
	gp3 := want.Prices["gp3"]
	gp3.PerGiB = 0.0952
	want.Prices["gp3"], want.Retention.History, want.Orphans.Regions = gp3, 14*day, []string{"us-east-1", "eu-west-1"}
	want.Alerts.MaxMonthlyCost, want.Alerts.Webhooks = 5000, []alerts.Webhook{{URL: "https://hooks.example.com/a"}}
	for _, change := range [][]string{
		{}, {"\n", "\r\n"}, {"listen", "\ufefflisten"}, {"listen", "---\n\nListen"}, {"report_interval", "Report-Interval"}, {"true", "Yes"},
		{"1m30s", "90 seconds"}, {"1m30s", "1.5 MIN"}, {"14d", "2 weeks"},
		{"14d", "336h"}, {"2TiB", "2048 G"}, {"gp3", "GP3"}, {"0.0952", "$0.0952"},
		{"5000", `"5 000 USD"`}, {"- url", "url"}, {"    - url", "    -\n    - url"}, {"[us-east-1, eu-west-1]", "us-east-1, eu-west-1"},
		{"tls:", "public_url:\ndatabase: ~\ntls:"},
	} {
		if got, err := Parse([]byte(strings.NewReplacer(change...).Replace(clean))); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("with %q: %+v, %v", change, got, err)
		}
	}
}

func TestErrorsNameTheLineAndTheCureButNoSecret(t *testing.T) {
	for text, want := range map[string]string{
		"data_dir: /a\nlisten: 0.0.0.0:8470":                       `line 2: listen: .* in the clear.*proxy: true`,
		"listen: :8470":                                            `line 1: listen: .* in the clear`,
		"listen: 8470":                                             `line 1: .*like 127.0.0.1:8470`,
		"data_dir: /a\ntls:\n  cert_file: /a":                      `line 2: tls: .*set both`,
		"tls: true":                                                `line 1: tls takes keys and values`,
		"tls.proxy: true":                                          `line 1: .*under "tls:"`,
		"public_url: https://a.test":                               `line 1: .*needs TLS`,
		"public_url: http://a.test/highwater":                      `line 1: .*host name of its own`,
		"\nlisen: x":                                               `line 2: .*did you mean "listen"`,
		"data_dir: /a\nData-Dir: /b":                               `line 2: .*line 1 too`,
		"report_interval: 10":                                      `line 1: .*with a unit`,
		"report_interval: 1 month":                                 `line 1: .*with a unit`,
		"report_interval: 1m\nsilent_after: 2m":                    `line 2: .*use 3m to 1d`,
		"retention:\n  audit: 1y\n  history: 6m":                   `line 3: retention.history: 6m .*use 1d to`,
		"fixed_disk_size: 500":                                     `line 1: .*500GiB`,
		"prices:\n  gp4: {per_gib: 1}":                             `line 2: .*gp2, gp3`,
		"prices:\n  gp3:\n    per_gib: 0,08":                       `line 3: .*comma`,
		"prices:\n  gp3:\n    per_gib: -1":                         `line 3: .*from 0 up`,
		"prices:\n  gp3: 0.08":                                     `line 2: .*per_gib`,
		"orphans:\n  every: 1m\n  auto_delete: true":               `line 3: orphans: auto_delete needs regions`,
		"retention:\n\thistory: 1d":                                `line 2: .*not tabs`,
		"data_dir: /a\n---\ndata_dir: /b":                          `line 2: .*remove the ---`,
		"data_dir:\u00a0/a":                                        `no-break space`,
		"alerts:\n  webhooks:\n    - url: hooks.test/hunter2":      `line 3: .*https://`,
		"alerts:\n  webhooks:\n    - https://hooks.test/hunter2":   `line 3: .*url`,
		"database: mysql://u:hunter2@db/x":                         `line 1: .*postgres://`,
		"database: postgres://u:hunter2%@db/x":                     `line 1: .*%25`,
		"database: postgres://u:12/hunter2@db/x":                   `line 1: .*%2F`,
		"database: postgres://u:12#hunter2@db/x":                   `line 1: .*%23`,
		"database:postgres://u:hunter2@db/x":                       `line 1: .*a space`,
		"database:postgres://u:hunter2@db/x: y":                    `line 1: unknown key`,
		"database_file: postgres://u:hunter2@db/x":                 `line 1: .*absolute path`,
		"database: postgres://u:hunter2@db/x\ndatabase_file: /url": `line 2: .*remove one`,
	} {
		_, err := Parse([]byte(text))
		if err == nil || !regexp.MustCompile(want).MatchString(err.Error()) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gives %v, want %s", text, err, want)
		}
	}
}

func TestAFlagsFaultIsNotLaidOnTheFile(t *testing.T) {
	_, err := Parse([]byte("listen: 127.0.0.1:1"), func(s *Settings) { s.Listen = "0.0.0.0:1" })
	if err == nil || strings.Contains(err.Error(), "line") {
		t.Errorf("got %v", err)
	}
	if _, err := Parse([]byte("listen: 0.0.0.0:1"), func(s *Settings) { s.TLS.Proxy = true }); err != nil {
		t.Error(err)
	}
}

func TestAnyEditGivesValidSettingsOrAnError(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		at := rapid.IntRange(0, len(clean)).Draw(t, "at")
		end := rapid.IntRange(at, min(len(clean), at+20)).Draw(t, "end")
		s, err := Parse([]byte(clean[:at] + rapid.StringMatching(`[-:&*\[\]{}#a0 \n]{0,6}`).Draw(t, "typed") + clean[end:]))
		if err == nil && s.Validate() != nil || err != nil && !strings.Contains(err.Error(), "line ") && !strings.Contains(err.Error(), "alias") {
			t.Fatalf("got %+v, %v", s, err)
		}
	})
}

func TestTheManualsExamplesLoadAndItHasEveryKey(t *testing.T) {
	pages := ""
	for _, name := range []string{"server.md", "alerts.md", "orphans.md", "access.md", "enrolment.md"} {
		text, err := os.ReadFile(filepath.Join("../../docs", name))
		if err != nil {
			t.Fatal(err)
		}
		pages += string(text)
	}
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(pages, -1)
	if len(examples) < 3 {
		t.Fatal("the examples have gone")
	}
	for _, example := range examples {
		parse := func(text []byte) (any, error) { return Parse(text) }
		if strings.Contains(example[1], "agent.yaml") {
			parse = func(text []byte) (any, error) { return agent.Parse(text) }
		}
		if _, err := parse([]byte(example[1])); err != nil {
			t.Errorf("%s%v", example[1], err)
		}
	}
	var check func(reflect.Type)
	check = func(section reflect.Type) {
		for key, field := range fieldsOf(section) {
			if field.Type.Kind() == reflect.Struct {
				check(field.Type)
			} else if !regexp.MustCompile("[`. ]" + key + "[`.:]").MatchString(pages) {
				t.Errorf("%s is not in the manual", key)
			}
		}
	}
	check(reflect.TypeFor[Settings]())
}

func TestAGroupWhoseClustersAreCommentedOutIsRefused(t *testing.T) {
	_, err := Parse([]byte(withSignIn + "    - name: x\n      role: admin\n      clusters:\n      #  - etl\n"))
	if err == nil || !strings.Contains(err.Error(), "it is empty") {
		t.Errorf("got %v", err)
	}
}
