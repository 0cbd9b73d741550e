//go:build packages

package packaging

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"highwater/internal/lab/central"
)

// It installs what is committed, not what is in the working tree.
func TestInstallFromAClone(t *testing.T) {
	clone, prefix, staged := t.TempDir(), filepath.Join(t.TempDir(), "opt"), filepath.Join(t.TempDir(), "a stage")
	run(t, clone, "git", "clone", "file://"+must(filepath.Abs(".."))(t), ".")
	commit := run(t, clone, "git", "rev-parse", "HEAD")[:12]
	run(t, clone, "make", "install", "PREFIX="+prefix)
	run(t, clone, "make", "install", "DESTDIR="+staged)
	if out, err := try(t, clone, "make", "install", "PREFIX=relative"); err == nil || !strings.Contains(out, "absolute") {
		t.Errorf("a relative PREFIX: %v\n%s", err, out)
	}
	if err := os.RemoveAll(clone); err != nil {
		t.Fatal(err)
	}

	for _, pkg := range []string{"agent", "server"} {
		checkTree(t, prefix, prefix, pkg)
		checkTree(t, staged+"/usr/local", "/usr/local", pkg)
		for _, program := range programsOf(pkg) {
			contains(t, run(t, "/", prefix+"/bin/"+program, "--version"), "(commit "+commit+")")
			contains(t, run(t, "/", "man", "-M", prefix+"/share/man", program), program+" - ", "--version")
			if warnings := run(t, "/", "sh", "-c", `man --warnings=w -M "$0" "$1" >/dev/null`, prefix+"/share/man", program); warnings != "" {
				t.Errorf("man %s:\n%s", program, warnings)
			}
		}
	}
	contains(t, run(t, "/", "man", "-M", prefix+"/share/man", "agentctl"), "agentctl init PATH", "--max-size SIZE", "agentctl config check")
	verify := []string{"env", "SYSTEMD_UNIT_PATH=" + prefix + "/lib/systemd/system:", "systemd-analyze", "verify"}
	if out := run(t, "/",
		append(verify, "highwater-agent.service", "highwater-server.service", "highwater-mount@scratch.service")...); out != "" {
		t.Errorf("systemd-analyze verify:\n%s", out)
	}
	t.Run("completions", func(t *testing.T) { checkCompletions(t, prefix+"/share") })

	t.Chdir(t.TempDir())
	server := must(central.Start(t.Context(), prefix+"/bin"))(t)
	defer server.Close()
	for path, want := range map[string]string{
		"/login": "<form", "/static/lib/chart.js": "uPlot.esm.js",
		"/static/uplot/uPlot.esm.js": "function uPlot(", "/static/uplot/uPlot.min.css": ".uplot",
	} {
		reply, err := http.Get(server.URL + path)
		if err != nil {
			t.Fatal(err)
		}
		if body := string(must(io.ReadAll(reply.Body))(t)); reply.StatusCode != http.StatusOK || !strings.Contains(body, want) {
			t.Errorf("%s: %s, without %q", path, reply.Status, want)
		}
		reply.Body.Close()
	}
}

func checkCompletions(t *testing.T, share string) {
	// Each script gets the line as $1, and prints what Tab would offer for its last word.
	shells := map[string][]string{
		"bash": {"bash", "-c", `read -ra COMP_WORDS <<<"$1"; COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
			. "bash-completion/completions/$COMP_WORDS"; "_$COMP_WORDS"; printf '%s\n' "${COMPREPLY[@]}"`, "bash"},
		"zsh": {"zsh", "-fc", `words=(${=1}); CURRENT=$#words; fpath=(zsh/site-functions); autoload _$words[1]
			_files() { : }; _describe() { print -rl -- ${(M)${(P)2}:#$words[-1]*} }; _$words[1]`, "zsh"},
		"fish": {"fish", "--no-config", "-c", `for f in fish/*/*.fish; source $f; end; complete -C $argv[1]`},
	}
	for shell, args := range shells {
		for line, want := range map[string]string{
			"agentctl ini": "init", "agentctl config ch": "check", "agentctl --socket /s init /scratch --max-s": "--max-size",
			"agentctl manu": "", "agentctl status --max-s": "", "agentctl --socket ini": "",
			"highwater-server token create --ro": "--role", "highwater-agent --state": "--state-dir",
		} {
			got := strings.TrimSpace(run(t, share, append(args, line)...))
			if !strings.HasPrefix(got, want) || want == "" && got != "" {
				t.Errorf("%s offers %q for %q, want %q", shell, got, line, want)
			}
		}
	}
}
