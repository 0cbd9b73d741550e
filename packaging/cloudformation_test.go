package packaging

import (
	"maps"
	"os"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	agent "highwater/agent/settings"
)

// templateUserData works out the template's user data for some parameters, as CloudFormation would.
func templateUserData(t *testing.T, given map[string]string) string {
	var template struct {
		Parameters map[string]struct {
			Default string `yaml:"Default"`
		} `yaml:"Parameters"`
		Conditions map[string]yaml.Node `yaml:"Conditions"`
		Resources  map[string]struct {
			Properties struct {
				Data struct {
					UserData map[string]yaml.Node `yaml:"UserData"`
				} `yaml:"LaunchTemplateData"`
			} `yaml:"Properties"`
		} `yaml:"Resources"`
	}
	must(0, yaml.Unmarshal(must(os.ReadFile("cloudformation/highwater-node.yaml"))(t), &template))(t)
	values := map[string]string{}
	for name, p := range template.Parameters {
		values[name] = p.Default
	}
	maps.Copy(values, given)
	root := template.Resources["LaunchTemplate"].Properties.Data.UserData["Fn::Base64"]
	return stack{t, values, template.Conditions}.text(&root)
}

type stack struct {
	t          *testing.T
	values     map[string]string
	conditions map[string]yaml.Node
}

func (s stack) holds(n *yaml.Node) bool {
	if n.Tag == "!Not" {
		return !s.holds(n.Content[0])
	}
	return s.text(n.Content[0]) == s.text(n.Content[1])
}

func (s stack) text(n *yaml.Node) string {
	switch n.Tag {
	case "!Ref":
		return s.values[n.Value]
	case "!If":
		if condition := s.conditions[n.Content[0].Value]; s.holds(&condition) {
			return s.text(n.Content[1])
		}
		return s.text(n.Content[2])
	case "!Sub":
		text, values := n.Value, maps.Clone(s.values)
		if n.Kind == yaml.SequenceNode {
			text = n.Content[0].Value
			for pairs := n.Content[1].Content; len(pairs) > 0; pairs = pairs[2:] {
				values[pairs[0].Value] = s.text(pairs[1])
			}
		}
		return regexp.MustCompile(`\$\{.*?\}`).ReplaceAllStringFunc(text, func(name string) string {
			value, ok := values[strings.Trim(name, "${}")]
			if !ok {
				s.t.Errorf("%s is not defined", name)
			}
			return value
		})
	}
	return n.Value
}

// Any change would be a new version of the launch template, which can replace a stack's instances.
func TestAStackWithoutAServerKeepsItsUserData(t *testing.T) {
	const want = `#!/bin/sh
set -eu
aws s3 cp 's3://bucket/highwater-agent.x86_64.rpm' /var/tmp/highwater-agent.rpm
# At first boot, the SSM agent's update can hold rpm's lock, and dnf does not wait for it.
retry() { for _ in $(seq 30); do "$@" && return; sleep 10; done; "$@"; }
retry dnf install -y /var/tmp/highwater-agent.rpm
agentctl init '/scratch' --size '100GiB' --max-size '8TiB' --mode 1777
`
	if got := templateUserData(t, map[string]string{"PackageBucket": "bucket"}); got != want {
		t.Errorf("the user data is\n%s", got)
	}
}

func TestAStackAcceptsPolicyOnlyIfAsked(t *testing.T) {
	for want, given := range map[agent.Consent]map[string]string{
		{}:                               {},
		{Accept: true}:                   {"AcceptPolicy": "true", "Cluster": "007"},
		{Accept: true, MaxSize: 4 << 40}: {"AcceptPolicy": "true", "PolicyMaxSize": "4 T"},
	} {
		given["ServerUrl"], given["MaxSize"] = "https://highwater.example.com:8470", "2TiB"
		script := templateUserData(t, given)
		s := settingsIn(t, script)
		if got := s.Server; got.Policy != want || got.URL != given["ServerUrl"] || got.Cluster != given["Cluster"] || got.TokenFile != "" ||
			must(s.For("/scratch", nil))(t).MaxSize != 2<<40 {
			t.Errorf("%v gives %+v", given, s)
		}
		if out, err := runUserData(t, script, "0"); err != nil || !strings.HasSuffix(out, "agentctl init /scratch --size 100GiB --mode 1777\n") {
			t.Errorf("%v: %v\n%s", given, err, out)
		}
	}
}
