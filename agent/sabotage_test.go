//go:build sabotage

package agent_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// TestModelCatchesSabotage builds the agent with one fault at a time, and expects the model test to name its effect.
func TestModelCatchesSabotage(t *testing.T) {
	for _, s := range []struct{ name, file, sound, broken, effect string }{
		{
			"takes a disk by its size, not its serial", "state/node.go",
			"d.Serial == ebs.Serial(p.ID) ||", "d.Serial == ebs.Serial(p.ID) || d.Size == int64(p.Order.GiB)<<30 ||",
			"was written to",
		},
		{
			"forgets an order whose reply was lost", "volumes/delivery.go",
			"if kind == ebs.NoAnswer {\n",
			"if kind == ebs.NoAnswer {\n_ = d.Record.Update(func(m *state.Mount) { m.Drop(p) })\n",
			"recovery",
		},
		{
			"plans without the maximum", "job/purchase.go",
			"+ pending, Max: v.Limit.Size -", "+ pending, Max: v.Limit.Size*2 -",
			"past the maximum",
		},
		{
			"goes on with a job under observe_only", "mount/runner.go",
			"case r.env.Node.ObserveOnly():", "case false:",
			"observe_only",
		},
		{
			"holds writers with no growth to come", "job/prospect.go",
			"return e.Prospect.room.Load()", "return true",
			"held at its maximum",
		},
		{
			"unmaps what the balloon does not durably hold", "balloon/shrink.go",
			"err := b.Node.Seal(b.Mount); err != nil", "false",
			"now or after a crash, is not mapped",
		},
		{
			"gives blocks back before they are mapped", "balloon/balloon.go",
			"\t} else if err := b.Node.Remap(",
			"\t}\n_ = b.Node.Free(b.Mount, s.extents.Offsets(fill))\nif err := b.Node.Remap(",
			"now or after a crash, is not mapped",
		},
	} {
		t.Run(s.name, func(t *testing.T) {
			source, err := os.ReadFile(s.file)
			if err != nil || strings.Count(string(source), s.sound) != 1 {
				t.Fatalf("%s does not hold %q once: %v", s.file, s.sound, err)
			}
			dir := t.TempDir()
			broken, overlay := filepath.Join(dir, "broken.go"), filepath.Join(dir, "overlay.json")
			mapping, _ := json.Marshal(map[string]any{"Replace": map[string]string{s.file: broken}})
			for path, text := range map[string]string{broken: strings.Replace(string(source), s.sound, s.broken, 1), overlay: string(mapping)} {
				if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			cmd := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-run", "TestModel$", ".")
			schedules := "300"
			if strings.HasPrefix(s.file, "balloon/") { // every shrink with a balloon shows these
				schedules = "40"
			}
			cmd.Env = append(os.Environ(), "HIGHWATER_SCHEDULES="+schedules)
			out, err := cmd.CombinedOutput()
			if err == nil || !strings.Contains(string(out), s.effect) {
				t.Fatalf("no schedule failed with %q: %v\n%.2000s", s.effect, err, out)
			}
			t.Logf("%d of %s schedules failed", strings.Count(string(out), "--- FAIL: TestModel/"), schedules)
		})
	}
}
