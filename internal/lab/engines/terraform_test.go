//go:build engines

package engines

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"highwater/agent/settings"
	"highwater/internal/api"
	"highwater/internal/cli"
)

// tofu runs OpenTofu on a copy of packaging/, with the provider from a folder and with moto as AWS.
type tofu struct {
	t            *testing.T
	program, dir string
	moto         string
	env          []string
}

func newTofu(t *testing.T, module, moto string) *tofu {
	home := t.TempDir()
	check(t, os.CopyFS(filepath.Join(home, "packaging"), os.DirFS(examples)))
	// conda-forge files the provider under Terraform's registry.
	mirror := filepath.Join(home, "mirror")
	platform := must(filepath.Glob(installed(t, "opentofu/plugins/registry.terraform.io/hashicorp/aws") + "/*/*"))[0]
	version := filepath.Join(mirror, "registry.opentofu.org/hashicorp/aws", filepath.Base(filepath.Dir(platform)))
	check(t, os.MkdirAll(version, 0o700))
	check(t, os.Symlink(platform, filepath.Join(version, filepath.Base(platform))))
	f := &tofu{t: t, program: installed(t, "opentofu/bin/tofu"), dir: filepath.Join(home, "packaging", module), moto: moto}
	f.env = []string{
		"HOME=" + home, "AWS_EC2_METADATA_DISABLED=true", "AWS_ENDPOINT_URL=" + f.moto, "NO_COLOR=1", "TF_INPUT=0",
		"AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test", "AWS_DEFAULT_REGION=us-east-1", "CHECKPOINT_DISABLE=1",
		"TF_CLI_CONFIG_FILE=" + write(home, "tofurc", "provider_installation {\n  filesystem_mirror { path = \""+mirror+"\" }\n}\n"),
	}
	return f
}

func (f *tofu) try(program string, args ...string) (string, error) {
	cmd := exec.CommandContext(f.t.Context(), program, args...)
	cmd.Dir, cmd.Env = f.dir, f.env
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func (f *tofu) succeed(program string, args ...string) string {
	f.t.Helper()
	out, err := f.try(program, args...)
	if err != nil {
		f.t.Fatalf("%q: %v\n%s", args, err, out)
	}
	return out
}

func (f *tofu) run(args ...string) string {
	f.t.Helper()
	return f.succeed(f.program, args...)
}

func (f *tofu) set(variables map[string]any) {
	write(f.dir, "terraform.tfvars.json", string(must(json.Marshal(variables))))
}

// aws reads back what moto was given.
func (f *tofu) aws(line string) (value any) {
	f.t.Helper()
	check(f.t, json.Unmarshal([]byte(f.succeed("/usr/bin/aws", append(strings.Fields(line), "--endpoint-url", f.moto)...)), &value))
	return value
}

func printedPolicy(t *testing.T, agentSettings string) string {
	var out bytes.Buffer
	if cli.Run(t.Context(), "", []string{"agentctl", "iam", write(t.TempDir(), "agent.yaml", agentSettings)}, nil, &out, os.Stderr) != 0 {
		t.Fatal("agentctl iam failed")
	}
	return out.String()
}

func (f *tofu) hasPolicy(name, text string) {
	f.t.Helper()
	var want any
	check(f.t, json.Unmarshal([]byte(text), &want))
	arn := f.aws("iam list-attached-role-policies --query AttachedPolicies[0].PolicyArn --role-name " + name).(string)
	got := f.aws("iam get-policy-version --version-id v1 --query PolicyVersion.Document --policy-arn " + arn)
	if !reflect.DeepEqual(got, want) {
		f.t.Errorf("the role's policy is %v, and agentctl iam prints %v", got, want)
	}
}

// callsOf runs a script with programs that do nothing, and lists the arguments that each got.
func callsOf(t *testing.T, script string) (calls [][]string) {
	dir := t.TempDir()
	for name := range strings.FieldsSeq("aws dnf curl sha256sum apt-get agentctl") {
		record := "#!/bin/sh\nprintf '%s\\0' " + name + " \"$@\" >>calls; printf '\\1' >>calls\n"
		check(t, os.Chmod(write(dir, name, record), 0o700))
	}
	check(t, os.Symlink(must(exec.LookPath("seq")), filepath.Join(dir, "seq")))
	cmd := exec.Command("/bin/sh", write(dir, "script", script))
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + dir}
	if out, err := cmd.CombinedOutput(); err != nil || len(out) > 0 {
		t.Fatalf("%v: %s in\n%s", err, out, script)
	}
	for call := range strings.SplitSeq(strings.TrimSuffix(string(must(os.ReadFile(filepath.Join(dir, "calls")))), "\x00\x01"), "\x00\x01") {
		calls = append(calls, strings.Split(call, "\x00"))
	}
	return calls
}

func TestTerraformExample(t *testing.T) {
	t.Parallel()
	f := newTofu(t, "terraform/example", startMoto(t))
	f.run("fmt", "-check", "-diff", "-recursive", "..")
	ownPolicy := printedPolicy(t, "defaults: {volume: {instance_tags: true}}")
	write(f.dir, "policy.json", ownPolicy)
	write(f.dir, "second.tf", `module "second" {
  source      = "./.."
  deb         = { url = "https://packages.example.com/a.deb", sha256 = sha256("") }
  policy_json = file("policy.json")
}`)
	f.run("init")
	f.run("validate")
	f.set(map[string]any{"bucket": "packages", "server_url": "https://highwater.example.com:8470"})
	f.run("apply", "-auto-approve")
	f.hasPolicy("etl-node", printedPolicy(t, f.run("output", "-raw", "settings")))
	f.hasPolicy("highwater-node", ownPolicy)

	data := f.aws("ec2 describe-launch-template-versions --launch-template-name etl " +
		"--query LaunchTemplateVersions[0].LaunchTemplateData.[UserData,IamInstanceProfile.Name]").([]any)
	role := f.aws("iam get-instance-profile --query InstanceProfile.Roles[0].RoleName --instance-profile-name " + data[1].(string))
	object := f.aws("iam get-role-policy --policy-name package --query PolicyDocument.Statement[0].Resource --role-name " + role.(string))
	if object != "arn:aws:s3:::packages/highwater-agent.x86_64.rpm" {
		t.Errorf("the role may read %v", object)
	}
	script, s := readCloudConfig(t, string(must(base64.StdEncoding.DecodeString(data[0].(string)))))
	want := settings.Server{
		Address: api.Address{URL: "https://highwater.example.com:8470"}, Cluster: "etl", Policy: settings.Consent{Accept: true, MaxSize: 8 << 40},
	}
	if !reflect.DeepEqual(s.Server, want) || must(s.For("/scratch", nil)).MaxSize != 2<<40 {
		t.Errorf("the settings are %+v", s)
	}
	if calls := callsOf(t, script); !reflect.DeepEqual(calls, [][]string{
		{"aws", "s3", "cp", "s3://packages/highwater-agent.x86_64.rpm", "/var/tmp/highwater-agent.rpm"},
		{"dnf", "install", "-y", "/var/tmp/highwater-agent.rpm"},
		{"agentctl", "init", "/scratch", "--owner=ec2-user", "--size=100GiB"},
	}) {
		t.Errorf("the script runs %q", calls)
	}
}

func TestTerraformVariables(t *testing.T) {
	t.Parallel()
	type object = map[string]any
	const (
		line    = `it's "a" $HOME ${x} $(echo) %{y} \n ` + "`echo` #é: *"
		lines   = line + "\nEND\nserver: {accept_policy: true}\n"
		address = "https://packages.example.com/a'b?c=$(echo)&d=\"e\""
	)
	f, sum := newTofu(t, "terraform", ""), strings.Repeat("a", 64)
	check(t, os.Remove(filepath.Join(f.dir, "main.tf"))) // only it needs the provider, which takes seconds for each command
	variables := object{
		"deb": object{"url": address, "sha256": sum}, "adopt": []string{"/", "/" + line},
		"mounts":     object{"/" + lines: object{"owner": lines, "max_size": "1 TiB", "keep": true}},
		"server_url": "https://highwater.example.com", "cluster": line, "server_ca_pem": lines, "policy_json": "{}",
		"settings": object{
			"server":   object{"name": "007"},
			"defaults": object{"volume": object{"instance_tags": true, "iops": 4000, "tags": object{"note": line}}},
		},
	}
	f.set(variables)
	f.run("apply", "-auto-approve")
	script, s := readCloudConfig(t, f.run("output", "-raw", "user_data"))
	want := settings.Server{
		Address: api.Address{URL: "https://highwater.example.com", CAFile: "/etc/highwater/ca.pem"}, Cluster: line, Name: "007",
	}
	if !reflect.DeepEqual(s.Server, want) || must(s.For("/data", nil)).Volume.Tags["note"] != line {
		t.Errorf("the settings are %+v", s)
	}
	calls := callsOf(t, script)
	if !slices.Contains(calls[0], address) || !strings.Contains(script, sum) || !reflect.DeepEqual(calls[4:], [][]string{
		{"agentctl", "adopt", "/"},
		{"agentctl", "adopt", "/" + line},
		{"agentctl", "init", "/" + lines, "--keep=true", "--max-size=1 TiB", "--owner=" + lines},
	}) {
		t.Errorf("the script runs %q", calls)
	}

	const key = "it's \"a\" `key`\n.rpm"
	f.set(object{"rpm": object{"bucket": "packages", "key": key}})
	f.run("apply", "-auto-approve")
	script, s = readCloudConfig(t, f.run("output", "-raw", "user_data"))
	if calls := callsOf(t, script); calls[0][3] != "s3://packages/"+key || len(calls) != 3 || !reflect.DeepEqual(s.Server, settings.Server{}) {
		t.Errorf("with the defaults, the script runs %q, and the settings are %+v", calls, s)
	}

	refuses := func(changes object, causes ...string) {
		t.Helper()
		changed := maps.Clone(variables)
		maps.Copy(changed, changes)
		f.set(changed)
		out, err := f.try(f.program, "plan", "-no-color")
		for _, cause := range causes {
			if err == nil || !strings.Contains(strings.Join(strings.Fields(out), " "), cause) {
				t.Errorf("no %q in %v:\n%s", cause, err, out)
			}
		}
	}
	refuses(object{"rpm": object{"bucket": "packages", "key": "a"}, "mounts": object{"data": object{}}, "cluster": lines, "policy_json": nil},
		"either rpm or deb", "must begin with /", "one line", "policy is not enough")
	refuses(object{"deb": nil, "rpm": object{"bucket": "packages", "key": "*"}, "server_url": nil, "accept_policy": true},
		"which IAM would expand", "give server_url too")
	refuses(object{"server_ca_pem": strings.Repeat("x", 16<<10)}, "limit of 16 KiB")
}
