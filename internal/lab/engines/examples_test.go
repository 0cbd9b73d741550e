//go:build engines

package engines

import (
	"bytes"
	"io"
	"mime"
	"mime/multipart"
	"net/mail"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"highwater/agent/settings"
)

const examples = "../../../packaging/"

func passes(t *testing.T, input, program string, args ...string) {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Stdin = strings.NewReader(input)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%s: %v\n%s", program, err, out)
	}
}

func TestAlertRules(t *testing.T) {
	promtool := installed(t, "debian-prometheus/usr/bin/promtool")
	passes(t, "", promtool, "check", "rules", examples+"prometheus/alerts.yaml")
	passes(t, "", promtool, "test", "rules", examples+"prometheus/alerts_test.yaml")
}

// readCloudConfig checks a cloud-config file against cloud-init's schema, and returns its script and the agent's settings.
func readCloudConfig(t *testing.T, text string) (script string, s *settings.Settings) {
	t.Helper()
	const validate = "import json, sys, jsonschema, yaml; jsonschema.validate(yaml.safe_load(sys.stdin), json.load(open(sys.argv[1])))"
	schema := installed(t, "debian-cloud-init/usr/lib/python3/dist-packages/cloudinit/config/schemas/schema-cloud-config-v1.json")
	passes(t, text, installed(t, "moto/bin/python"), "-c", validate, schema)
	var config struct {
		Files  []struct{ Path, Content string } `yaml:"write_files"`
		Runcmd [][]string
	}
	check(t, yaml.Unmarshal([]byte(text), &config))
	for _, file := range config.Files {
		switch file.Path {
		case settings.DefaultPath:
			s = must(settings.Parse([]byte(file.Content)))
		case config.Runcmd[0][0]:
			script = file.Content
		}
	}
	if !strings.HasPrefix(text, "#cloud-config\n") || script == "" {
		t.Fatalf("it lacks its header or its script:\n%s", text)
	}
	passes(t, script, "sh", "-n")
	return script, s
}

func TestCloudConfigExamples(t *testing.T) {
	for _, name := range []string{"amazon-linux-2023.yaml", "ubuntu.yaml"} {
		readCloudConfig(t, string(must(os.ReadFile(filepath.Join(examples, "cloud-init", name)))))
	}
}

func TestBatchExampleIsMultipartAndNeverWaitsForECS(t *testing.T) {
	message := must(mail.ReadMessage(bytes.NewReader(must(os.ReadFile(examples + "cloud-init/aws-batch.mime")))))
	_, params, err := mime.ParseMediaType(message.Header.Get("Content-Type"))
	check(t, err)
	script := string(must(io.ReadAll(must(multipart.NewReader(message.Body, params["boundary"]).NextPart()))))
	passes(t, script, "sh", "-n")
	if !strings.HasPrefix(script, "#!") || strings.Count(script, "systemctl start") != 1 ||
		!strings.Contains(script, "systemctl start --no-block") {
		t.Errorf("the script is\n%s", script)
	}
}
