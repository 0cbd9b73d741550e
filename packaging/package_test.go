//go:build packages

package packaging

import (
	"debug/elf"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestPackages(t *testing.T) {
	dist := t.TempDir()
	write(t, filepath.Join(dist, "highwater-agent_0.9_amd64.deb"), "an earlier build")
	commit := run(t, ".", "git", "rev-parse", "HEAD")[:12]
	run(t, "..", "make", "package", "VERSION=v1.2.3", "DIST="+dist)
	if sums, files := run(t, dist, "sha256sum", "--check", "SHA256SUMS"),
		must(filepath.Glob(dist+"/highwater-*"))(t); strings.Count(sums, ": OK") != 12 || len(files) != 12 {
		t.Errorf("want 2 packages for 2 processors in 3 formats, got %q and:\n%s", files, sums)
	}

	for arch, rpmArch := range map[string]string{"amd64": "x86_64", "arm64": "aarch64"} {
		owners := map[string]string{}
		for _, pkg := range []string{"agent", "server"} {
			t.Run(pkg+" "+arch, func(t *testing.T) {
				name := "highwater-" + pkg + "_1.2.3_" + arch
				deb, rpm := filepath.Join(dist, name+".deb"), filepath.Join(dist, "highwater-"+pkg+"-1.2.3-1."+rpmArch+".rpm")
				root := t.TempDir()
				run(t, root, "dpkg-deb", "--extract", deb, "deb")
				run(t, root, "tar", "-xf", filepath.Join(dist, name+".tar.gz"))
				run(t, root, "sh", "-ec", `mkdir rpm; rpm2archive - <"$0" | tar -xzC rpm`, rpm)
				for tree, prefix := range map[string]string{"deb/usr": "/usr", "rpm/usr": "/usr", name: "/usr/local"} {
					checkTree(t, filepath.Join(root, tree), prefix, pkg)
					checkStart(t, filepath.Join(root, tree), pkg, rpmArch, commit)
				}
				for file := range strings.Lines(run(t, root+"/deb", "find", ".", "-type", "f")) {
					if owners[file] != "" {
						t.Errorf("both packages hold %s", file)
					}
					owners[file] = pkg
				}
				contains(t, run(t, root, "dpkg-deb", "--field", deb), "Architecture: "+arch, "Version: 1.2.3\n", "ca-certificates")
				checkRPM(t, rpm, pkg, rpmArch)
			})
		}
	}
	t.Run("rpm scripts", func(t *testing.T) { playRPM(t, filepath.Join(dist, "highwater-agent-1.2.3-1.x86_64.rpm")) })
}

// checkTree checks the files of one package, which lie in dir and are meant for prefix.
func checkTree(t *testing.T, dir, prefix, pkg string) {
	t.Helper()
	if got := read(t, dir, "share/highwater", pkg+".yaml"); got != read(t, "settings", pkg+".yaml") {
		t.Errorf("the settings are:\n%s", got)
	}
	for _, program := range programsOf(pkg) {
		run(t, dir, "sh", "-ec", `ls share/man/man8/$0.8.gz share/bash-completion/completions/$0 share/zsh/*/_$0 share/fish/*/$0.fish`, program)
	}
	units := read(t, dir, "lib/systemd/system", "highwater-"+pkg+".service")
	if pkg == "agent" {
		units += read(t, dir, "lib/systemd/system/highwater-mount@.service")
	}
	contains(t, units, "ExecStart="+prefix+"/bin/highwater-"+pkg+"\n")
	for _, match := range regexp.MustCompile(
		`(?m)^(?:Exec\w+=[-@:+!]*|Documentation=file://)(\S*(?:highwater|agentctl)\S*)`).FindAllStringSubmatch(units, -1) {
		if _, err := try(t, dir, "test", "-f", "."+strings.TrimPrefix(match[1], prefix)); err != nil || !strings.HasPrefix(match[1], prefix) {
			t.Errorf("a unit for %s names %s, which is not installed", prefix, match[1])
		}
	}
	if loose := run(t, dir, "find", ".", "-perm", "/022", "-o", "!", "-perm", "-444"); loose != "" {
		t.Errorf("writable by others, or unreadable:\n%s", loose)
	}
}

func checkStart(t *testing.T, dir, pkg, arch, commit string) {
	t.Helper()
	for _, program := range programsOf(pkg) {
		path := filepath.Join(dir, "bin", program)
		binary := must(elf.Open(path))(t)
		defer binary.Close()
		if libraries := must(binary.ImportedLibraries())(t); len(libraries) > 0 {
			t.Errorf("%s needs %q", program, libraries)
		}
		// Each emulator refuses a program for another processor.
		contains(t, run(t, dir, "qemu-"+arch+"-static", path, "--version"), program+" version 1.2.3 (commit "+commit)
	}
	check := []string{"bin/agentctl", "config", "check"}
	if pkg == "server" {
		check = []string{"bin/highwater-server", "check"}
	}
	run(t, dir, append(append([]string{"qemu-" + arch + "-static"}, check...), "share/highwater/"+pkg+".yaml")...)
}

func TestBadChoicesAreRefused(t *testing.T) {
	for _, choice := range []string{"ARCHES=x86", "ARCHES=amd64,arm64", "FORMATS=", "PACKAGES=lab", "VERSION=latest"} {
		name, _, _ := strings.Cut(choice, "=")
		if out, err := try(t, "..", "make", "package", "DIST="+t.TempDir(), choice); err == nil || !strings.Contains(out, name) {
			t.Errorf("%s: %v\n%s", choice, err, out)
		}
	}
}

func TestVersionsSortByCommit(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/packaging/version.sh", read(t, "version.sh"))
	git := func(args ...string) {
		run(t, dir, append([]string{"git", "-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
	}
	git("init")
	last := "0"
	for _, tag := range []string{"", "", "v1.0.0-rc1", "", "v1.0.0", "", "", "v1.0.1"} {
		if git("commit", "--allow-empty", "-m", "next"); tag != "" {
			git("tag", tag)
		}
		version := strings.TrimSpace(run(t, dir, "packaging/version.sh"))
		if tag != "" && "v"+version != tag {
			t.Errorf("%s at the tag %s", version, tag)
		}
		version = strings.ReplaceAll(version, "-", "~")
		run(t, dir, "dpkg", "--compare-versions", last, "lt", version)
		contains(t, run(t, dir, "rpm", "--eval", `%{lua:print(rpm.vercmp("`+last+`", "`+version+`"))}`), "-1")
		last = version
	}
}
