package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"highwater/internal/api"
)

func TestCommandLines(t *testing.T) {
	a := startAgent(t)
	made := api.Command{Verb: api.Init, Path: "/hw", Size: 20 * api.GiB, Filesystem: "ext4", Keep: true}
	for line, want := range map[string]api.Command{
		"init /hw --size 20GiB --fs ext4 --keep":  made,
		"init --keep --size=20G --fs EXT4 /hw/":   made,
		"init --size 20g --keep /hw -fs ext4":     made,
		"init --size 20G --keep --fs ext4 -- /hw": made,
		"expand /hw --by 1.5T --dry-run":          {Verb: api.Expand, Path: "/hw", By: 1536 * api.GiB, DryRun: true},
		"expand --to 1T /hw":                      {Verb: api.Expand, Path: "/hw", To: api.TiB},
		"shrink /hw --to 50G":                     {Verb: api.Shrink, Path: "/hw", To: 50 * api.GiB},
		"shrink --dry-run --to=1T /hw":            {Verb: api.Shrink, Path: "/hw", To: api.TiB, DryRun: true},
		"adopt --shrink /hw":                      {Verb: api.Adopt, Path: "/hw", Settings: map[string]string{"shrink": "true"}},
		"init /hw --stripes 4 --shrink=false":     {Verb: api.Init, Path: "/hw", Settings: map[string]string{"stripes": "4", "shrink": "false"}},
		"unshrink /hw --dry-run":                  {Verb: api.Unshrink, Path: "/hw", DryRun: true},
		"pause":                                   {Verb: api.Pause},
		"resume /hw":                              {Verb: api.Resume, Path: "/hw"},
		"keep /hw":                                {Verb: api.Keep, Path: "/hw"},
		"forget /hw":                              {Verb: api.Forget, Path: "/hw"},
		"destroy /hw -y":                          {Verb: api.Destroy, Path: "/hw"},
		"destroy /hw --yes --dry-run":             {Verb: api.Destroy, Path: "/hw", DryRun: true},
		"init --stripes AUTO --instance-store Scratch --shrink /hw": {
			Verb: api.Init, Path: "/hw",
			Settings: map[string]string{"stripes": "auto", "instance_store": "scratch", "shrink": "true", "shrinkable": "true"},
		},
		"adopt --max-size 1T /hw --set volume.tags.Team=a,b=c --set max_used=80%": {
			Verb: api.Adopt, Path: "/hw", Settings: map[string]string{"max_size": "1T", "max_used": "80%", "volume.tags.Team": "a,b=c"},
		},
	} {
		a.prints(a.run(line), 0, "a step\n", "the result\n")
		a.received(want)
	}
}

func TestTheSocketFlagWorksAnywhere(t *testing.T) {
	a := startAgent(t)
	socket := os.Getenv("HIGHWATER_SOCKET")
	t.Setenv("HIGHWATER_SOCKET", socket+".absent")
	for _, line := range []string{"--socket S pause /hw", "pause --socket=S /hw", "pause /hw --socket S"} {
		a.prints(a.run(strings.Replace(line, "S", socket, 1)), 0, "the result")
	}
	a.fails(a.run("pause"), "systemctl start highwater-agent")
}

func TestAPathIsSentAsTheKernelSpellsIt(t *testing.T) {
	a := startAgent(t)
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)
	if err := os.Symlink(dir, "link"); err != nil {
		t.Fatal(err)
	}
	for typed, want := range map[string]string{"link/my data": "/my data", "status": "/status", "help": "/help"} {
		a.typing("", "init", typed)
		a.received(api.Command{Verb: api.Init, Path: dir + want})
	}
}

func TestAMistakeGoesToStandardErrorAndSendsNothing(t *testing.T) {
	a := startAgent(t)
	for line, want := range map[string]string{
		"grow /hw": `no command "grow"`, "config chek": `no command "chek"`,
		"init": "path is missing", "destroy --yes": "path is missing", "init /hw /other": "too many", "init /hw --size 20 GiB": "too many",
		"init /hw --sise 1G": "--help", "init /hw --size": "needs an argument",
		"init /hw --size 20": "like 20GiB", "init /hw --size 0": "above zero",
		"adopt /hw --set max_used": "lacks a value", "expand /hw": "--by or --to", "expand /hw --by 1G --to 2G": "--by or --to",
		"expand /hw --by -1G": "not a size", "shrink /hw": "with --to", "shrink --to 1G": "path is missing", "shrink /hw --to 0": "above zero",
		"shrink /hw --by 1G": "--help", "adopt /hw --stripes 2": "--help",
	} {
		a.fails(a.run(line), want)
		a.received()
	}
	a.fails(a.typing("", "pause", ""), "path is missing") // an unset shell variable must not pause every mount
	a.received()
	a.refusal = "no slot is free"
	a.fails(a.run("expand /hw --by 1G"), a.refusal)
	a.fails(a.run("expand /hw --by 1G --json"), a.refusal)
}

func TestHelpSendsNothing(t *testing.T) {
	a := startAgent(t)
	for line, want := range map[string]string{
		"": "destroy", "--help": "destroy", "help init": "--size", "init --help": "--size", "--version": "1.2",
	} {
		a.prints(a.run(line), 0, want)
	}
	a.received()
}

func TestJSONIsAloneOnStandardOutput(t *testing.T) {
	a := startAgent(t)
	for _, line := range []string{"expand /hw --by 1G --json", "--json pause", "init --json /hw"} {
		var result api.Result
		o := a.run(line)
		if a.decode(o, &result); !result.Changed || !strings.Contains(o.err, "a step") {
			t.Errorf("%s: got %+v", line, o)
		}
	}
}

func TestDestroyAsksFirst(t *testing.T) {
	a := startAgent(t)
	plan := api.Command{Verb: api.Destroy, Path: "/hw", DryRun: true}
	for _, answer := range []string{"", "\n", "no\n", "y\n", "yes please\n"} {
		a.fails(a.typing(answer, "destroy", "/hw"), "nothing was deleted")
		a.received(plan)
	}
	for _, answer := range []string{"yes\n", " YES\r\n", "yes"} {
		o := a.typing(answer, "destroy", "/hw")
		if o.code != 0 || !strings.Contains(o.err, "the result") {
			t.Errorf("%q: got %+v, want the plan in the question", answer, o)
		}
		a.received(plan, api.Command{Verb: api.Destroy, Path: "/hw"})
	}
	a.refusal = "/hw is busy"
	a.fails(a.typing("yes\n", "destroy", "/hw"), a.refusal)
	a.received(plan)
}

func TestHelpAndStrayWords(t *testing.T) {
	a := startAgent(t)
	a.prints(a.run("init /hw --help"), 0, "--size")
	a.fails(a.run("config check a.yaml b.yaml"), "one file too many")
	a.fails(a.run("pause /hw --socket"), "needs an argument")
	if o := a.run("status --jsno"); o.code != 3 {
		t.Errorf("monitoring would misread %+v", o)
	}
}
