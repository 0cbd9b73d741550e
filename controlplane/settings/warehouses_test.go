package settings

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"highwater/controlplane/scaler"
)

const (
	someSource = "    source: {trino: {url: \"http://trino:8080\", user: highwater}}\n"
	someTarget = "    target: {autoscaling: {name: \"bi-{group}\"}}\n"
	// someWarehouse has four lines.
	someWarehouse = "warehouses:\n  - name: bi\n" + someSource + someTarget
)

func TestAWarehouseStartsFromTheDefaults(t *testing.T) {
	s, err := Parse([]byte("\ufeff" + strings.ReplaceAll(someWarehouse+
		"    Target-Wait: 2 min\n    suspend: 0\n    executor_hourly_cost: $1.20\n    drain_hook: {command: [/bin/hook, 'a, b', '', ' c']}\n",
		"\n", "\r\n")))
	if err != nil {
		t.Fatal(err)
	}
	got, want := s.Warehouses[0], scaler.Defaults()
	want.Name, want.Source, want.Target, want.TargetWait, want.Suspend, want.ExecutorHourlyCost = "bi",
		got.Source, got.Target, 2*time.Minute, 0, 1.2
	want.DrainHook = &scaler.Hook{Command: scaler.Argv{"/bin/hook", "a, b", "", " c"}, Timeout: 30 * time.Second}
	if !reflect.DeepEqual(got, want) || got.Interval != 10*time.Second {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestAWarehousesErrorsNameTheLineAndTheCureButNoSecret(t *testing.T) {
	for more, want := range map[string]string{
		"    size: huge":                                  `line 5: .*size: .*use X-Small`,
		"    policy: fast":                                `line 5: .*use adaptive`,
		"    slots: 0":                                    `line 5: .*slots: 0 .*1 to`,
		"    max_group: 2":                                `line 5: .*did you mean "max_groups"`,
		"    min_groups: 9":                               `line 5: .*min_groups: 9 is above the maximum`,
		"    max_executors: 5":                            `line 5: .*groups of 2: .*such as 6`,
		"    max_executors: 0":                            `line 5: .*at least 2`,
		"    max_executors: 4000":                         `line 5: .*at most 400`,
		"    min_executors: 20":                           `line 5: .*raise max_executors`,
		"    max_groups: 2\n    max_executors: 4":         `line 6: .*remove one`,
		"    suspend: 300":                                `line 5: .*with a unit`,
		"    interval: 1h":                                `line 5: .*use 100ms to 10m`,
		"    timeout: 0":                                  `line 5: .*use 100ms to 1m`,
		"    drain_hook: {timeout: 1s}":                   `line 5: .*either url or command`,
		"    drain_hook: {url: hunter2}":                  `line 5: .*write it like https`,
		"    drain_hook: {command: [x, hunter2]}":         `line 5: .*absolute path`,
		"    drain_hook: {command: /x -p hunter2}":        `line 5: .*no shell reads it: write it like`,
		"    drain_hook: {url: 'http://a:hunter2@ops/x'}": `line 5: .*use https`,
		"  - size: Small\n" + someSource:                  `line 5: .*name is missing`,
		"  - name: a/b\n":                                 `line 5: .*letters, digits`,
		"  - name: etl\n" + someTarget:                    `line 5: .*source: set one of trino`,
		"  - name: etl\n" + someSource:                    `line 5: .*target: set .*kubernetes`,
		"  - name: etl\n    source:\n      trino:\n        url: hunter2": `line 8: .*url`,
		"  - name: etl\n" + someSource + someTarget:                      `line 7: .*bi and etl would .* the same groups`,
		"  - name: bi\n" + someSource + someTarget + "  - name: another": `line 5: .*two warehouses are called bi: rename`,
	} {
		_, err := Parse([]byte(someWarehouse + more))
		if err == nil || !regexp.MustCompile(want).MatchString(err.Error()) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gives %v, want %s", more, err, want)
		}
	}
}

// completed puts an example of a source or a target alone into a warehouse.
func completed(example string) string {
	has := func(key string) bool { return regexp.MustCompile("(?m)^" + key + ":").MatchString(example) }
	if !has("source") && !has("target") {
		return example
	}
	text := "warehouses:\n  - name: bi\n    " + strings.ReplaceAll(example, "\n", "\n    ") + "\n"
	if !has("source") {
		text += someSource
	}
	if !has("target") {
		text += someTarget
	}
	return text
}

func manual(t *testing.T, page string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("../../docs", page+".md"))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestEachSourceAndTargetHasAPageWhoseExamplesLoad(t *testing.T) {
	sections := map[string][]reflect.Type{"warehouses": {reflect.TypeFor[scaler.Settings](), reflect.TypeFor[scaler.Hook]()}}
	for _, union := range []string{"source", "target"} {
		for kind, field := range fieldsOf(fieldsOf(reflect.TypeFor[scaler.Settings]())[union].Type) {
			sections[union+"s/"+kind] = []reflect.Type{field.Type.Elem()}
		}
	}
	for page, types := range sections {
		t.Run(page, func(t *testing.T) {
			text, shown := manual(t, page), []string{}
			for _, example := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(text, -1) {
				if strings.Contains(example[1], "apiVersion:") {
					continue
				}
				s, err := Parse([]byte(completed(example[1])))
				if err != nil {
					t.Fatalf("%s%v", example[1], err)
				}
				for _, w := range s.Warehouses {
					shown = append(shown, "warehouses", "sources/"+w.Source.Kind(), "targets/"+w.Target.Kind())
				}
			}
			if !slices.Contains(shown, page) {
				t.Error("the page has no example of its own")
			}
			for _, section := range types {
				for key, field := range fieldsOf(section) {
					// The keys that all sources share are on one page.
					if len(field.Index) == 1 && !regexp.MustCompile("[` ]"+key+"[`:]").MatchString(text) {
						t.Errorf("%s is not on the page", key)
					}
				}
			}
		})
	}
}
