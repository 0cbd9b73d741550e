package packaging

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	agent "highwater/agent/settings"
)

func examples(t *testing.T) map[string]string {
	texts := map[string]string{}
	for _, file := range append(must(filepath.Glob("cloud-init/*"))(t), "kubernetes/karpenter-node-class.yaml") {
		texts[filepath.Base(file)] = string(must(os.ReadFile(file))(t))
	}
	return texts
}

// settingsIn parses the agent's settings that some user data writes, by a here-document or by write_files.
func settingsIn(t *testing.T, text string) *agent.Settings {
	t.Helper()
	found := regexp.MustCompile(`(?s)agent\.yaml(?: <<'END'\n(.*?)\n *END\n|\n +content: \|\n(.*?)\n  - path)`).FindStringSubmatch(text)
	if found == nil {
		t.Fatalf("no settings in:\n%s", text)
	}
	return must(agent.Parse([]byte(found[1] + found[2])))(t)
}

func TestExamplesEnrolByRoleAndShowHowToAcceptPolicy(t *testing.T) {
	for name, text := range examples(t) {
		t.Run(name, func(t *testing.T) {
			text = regexp.MustCompile(`(?m)^( *)#([a-zE-]|  )`).ReplaceAllString(text, "$1$2")
			if s := settingsIn(t, text).Server; s.URL == "" || s.TokenFile != "" || s.Policy.Accept {
				t.Errorf("uncommented, it gives %+v", s)
			}
			if !settingsIn(t, strings.ReplaceAll(text, "accept_policy: false", "accept_policy: true")).Server.Policy.Accept {
				t.Error("it does not show accept_policy")
			}
		})
	}
}

// At first boot, the SSM agent's update or unattended-upgrades can hold the package manager's lock.
func TestUserDataRetriesWhileThePackageLockIsHeld(t *testing.T) {
	texts := examples(t)
	texts["install.md"] = string(must(os.ReadFile("../docs/install.md"))(t))
	texts["cloudformation"] = templateUserData(t, nil)
	setsUp := regexp.MustCompile(`agentctl (init|adopt /)`)
	for name, text := range texts {
		t.Run(name, func(t *testing.T) {
			if out, err := runUserData(t, text, "3"); err != nil || !setsUp.MatchString(out) {
				t.Errorf("with a lock that is released: %v\n%s", err, out)
			}
			if out, err := runUserData(t, text, "1000"); err == nil || setsUp.MatchString(out) {
				t.Errorf("with a lock that is never released: %v\n%s", err, out)
			}
		})
	}
}

// runUserData runs a file's script in a temporary folder, with stand-ins for all programs but mkdir and seq.
// Each distinct command of a package manager fails so many times before it works.
func runUserData(t *testing.T, text, failures string) (string, error) {
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	const manager = `[ "$*" = "$(/bin/cat last)" ] || echo 0 >count; echo "$*" >last
read -r n <count; echo $((n + 1)) >count
[ "$n" -ge "$FAILURES" ] || { echo "the lock is held"; exit 1; }
case "$*" in *.rpm | *.deb) : >installed ;; esac`
	programs := map[string]string{
		"dnf": manager, "apt-get": manager, "agentctl": `[ -e installed ] && echo agentctl "$@"`,
		"mkdir": `exec /bin/mkdir "$@"`, "seq": `exec /usr/bin/seq "$@"`,
	}
	for name := range strings.FieldsSeq("aws cat cp curl install mv rm sha256sum sleep systemctl uname") {
		programs[name] = ""
	}
	for name, body := range programs {
		check(os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+body+"\n"), 0o755))
	}
	check(os.MkdirAll(filepath.Join(dir, "etc/highwater"), 0o755))

	found := regexp.MustCompile("(?ms)^( *)(#!/bin/sh.*?)(?:^(?:runcmd:|--==|```)|\\z)").FindStringSubmatch(text)
	if found == nil {
		t.Fatal("there is no script")
	}
	script := strings.NewReplacer("\n"+found[1], "\n", "/etc/", dir+"/etc/", "/var/", dir+"/var/").Replace(found[2])
	check(os.WriteFile(filepath.Join(dir, "user-data"), []byte(script), 0o755))
	cmd := exec.CommandContext(t.Context(), "./user-data")
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + dir, "FAILURES=" + failures}
	out, err := cmd.CombinedOutput()
	return string(out), err
}
