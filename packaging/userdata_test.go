package packaging

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// At first boot, the SSM agent's update or unattended-upgrades can hold the package manager's lock.
func TestUserDataRetriesWhileThePackageLockIsHeld(t *testing.T) {
	files, _ := filepath.Glob("cloud-init/*") // the pattern is valid
	setsUp := regexp.MustCompile(`agentctl (init|adopt /)`)
	for _, file := range append(files, "cloudformation/highwater-node.yaml", "kubernetes/karpenter-node-class.yaml", "../docs/install.md") {
		t.Run(filepath.Base(file), func(t *testing.T) {
			if out, err := runUserData(t, file, "3"); err != nil || !setsUp.MatchString(out) {
				t.Errorf("with a lock that is released: %v\n%s", err, out)
			}
			if out, err := runUserData(t, file, "1000"); err == nil || setsUp.MatchString(out) {
				t.Errorf("with a lock that is never released: %v\n%s", err, out)
			}
		})
	}
}

// runUserData runs a file's script in a temporary folder, with stand-ins for all programs but mkdir and seq.
// Each distinct command of a package manager fails so many times before it works.
func runUserData(t *testing.T, file, failures string) (string, error) {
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

	text, err := os.ReadFile(file)
	check(err)
	found := regexp.MustCompile("(?ms)^( *)(#!/bin/sh.*?)(?:^(?:runcmd:|Outputs:|--==|```)|\\z)").FindStringSubmatch(string(text))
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
