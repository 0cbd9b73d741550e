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

func TestCloudConfigExamples(t *testing.T) {
	const validate = "import json, sys, jsonschema, yaml; jsonschema.validate(yaml.safe_load(sys.stdin), json.load(open(sys.argv[1])))"
	schema := installed(t, "debian-cloud-init/usr/lib/python3/dist-packages/cloudinit/config/schemas/schema-cloud-config-v1.json")
	for _, name := range []string{"amazon-linux-2023.yaml", "ubuntu.yaml"} {
		text := must(os.ReadFile(filepath.Join(examples, "cloud-init", name)))
		passes(t, string(text), installed(t, "moto/bin/python"), "-c", validate, schema)
		var config struct {
			Files []struct{ Path, Content string } `yaml:"write_files"`
		}
		check(t, yaml.Unmarshal(text, &config))
		if !bytes.HasPrefix(text, []byte("#cloud-config\n")) || len(config.Files) == 0 {
			t.Errorf("%s lacks its header or its files", name)
		}
		for _, file := range config.Files {
			if file.Path == settings.DefaultPath {
				must(settings.Parse([]byte(file.Content)))
			} else {
				passes(t, file.Content, "sh", "-n")
			}
		}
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
