package agent_test

import (
	"net/url"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"highwater/ebs"
	"highwater/internal/lab/fakeaws"
)

// callLog checks each call to EC2 as it is sent: nothing is ordered under observe_only, and a clone changes nothing
// of the instance that it was made from.
type callLog struct {
	t  *testing.T
	mu sync.Mutex
	// ordersEnd is the moment after which no order may be sent, or zero.
	ordersEnd time.Time
	// forbidden holds the IDs and the client tokens of another instance's volumes.
	forbidden    map[string]bool
	requestedGiB map[string]int
}

func (c *callLog) add(params url.Values) {
	action, volume := params.Get("Action"), params.Get("VolumeId")
	if strings.HasPrefix(action, "Describe") || params.Get("DryRun") == "true" {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if (action == "CreateVolume" || action == "ModifyVolume") && !c.ordersEnd.IsZero() && time.Now().After(c.ordersEnd) {
		c.t.Errorf("%s was sent under observe_only, at %s", action, time.Now().Format("15:04:05.0"))
	}
	for key := range params {
		if c.forbidden[params.Get(key)] {
			c.t.Errorf("a clone sent %s for the original's %s", action, params.Get(key))
		}
	}
	if size, err := strconv.Atoi(params.Get("Size")); action == "ModifyVolume" && err == nil {
		c.requestedGiB[volume] = max(c.requestedGiB[volume], size)
	}
}

// timeOnItsWay is how long a call that began before a reload may take to be sent. Under a fault, it can wait for
// credentials until its timeout.
func (m *model) timeOnItsWay() time.Duration {
	for _, f := range m.cloud.Faults() {
		if f.Kind == fakeaws.MetadataDown || f.Kind == fakeaws.ExpiredCredentials {
			return 15 * time.Second
		}
	}
	return time.Second
}

func (c *callLog) forbidOrders(after time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ordersEnd.IsZero() {
		c.ordersEnd = time.Now().Add(after)
	}
}

func (c *callLog) allowOrders() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ordersEnd = time.Time{}
}

func (c *callLog) forbidVolumes(volumes []fakeaws.Volume, instance string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.forbidden = map[string]bool{instance: true}
	for _, v := range volumes {
		if v.Tags[ebs.TagInstance] == instance {
			c.forbidden[v.ID], c.forbidden[v.Tags[ebs.TagToken]] = true, true
		}
	}
}

// largestRequest is the largest size, in GiB, that EC2 was asked to give a volume.
func (c *callLog) largestRequest(volume string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.requestedGiB[volume]
}
