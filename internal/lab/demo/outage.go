package demo

import (
	"context"
	"fmt"
	"time"

	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
	"highwater/internal/lab/load"
)

// playOutage has a writer run out of a second, small mount while EC2 refuses every call.
func (d *demo) playOutage(ctx context.Context) error {
	const path, rate, seconds = "/small", 400 * api.MiB, 25
	if _, err := d.node.Output(ctx, "agentctl", "init", path, "--size", "6GiB"); err != nil {
		return err
	} else if err := d.node.Cloud.Inject(fakeaws.Fault{Kind: fakeaws.Throttle, For: seconds * time.Second}); err != nil {
		return err
	}
	d.screen.say("\n%s Now EC2 refuses every call for %d s, while %s/s goes to %s, which has 6 GiB", d.clock(), seconds, api.Size(rate), path)
	w := d.node.StartWriter(ctx, load.Spec{Dir: path, Rate: rate, Total: rate * seconds, Pad: true})
	if err := d.watch(ctx, w, d.tellEvents); err != nil {
		return err
	} else if err := w.Verify(ctx); err != nil {
		return err
	}
	sum := w.Tally()
	d.screen.say("\nThrough the outage: %d of %d writes failed, and the longest waited %.0f s",
		sum.Failed, sum.Failed+sum.Files, sum.Longest.Seconds())
	if sum.Failed > 0 {
		return fmt.Errorf("a write failed: %s", sum.FirstFailure)
	}
	return nil
}
