package fakeaws

import (
	"fmt"
	"slices"
	"time"
)

// The lifecycle states of an Auto Scaling group's instances.
const (
	Pending         = "Pending"
	InService       = "InService"
	TerminatingWait = "Terminating:Wait"
	Terminating     = "Terminating"
)

// relaunchAfter is how long a group waits after a failed launch.
const relaunchAfter = time.Minute

// ScalingGroupSpec describes an Auto Scaling group.
type ScalingGroupSpec struct {
	Name              string
	Min, Max, Desired int
	Instance          InstanceSpec  // of every instance that it launches
	Boot              time.Duration // Pending to InService; 0 = 40 s
	Shutdown          time.Duration // Terminating to gone; 0 = 30 s
	Protect           bool          // new instances are protected from scale-in
	// Hook names a lifecycle hook. It holds each instance in Terminating:Wait until Release or HookTimeout.
	Hook         string
	HookTimeout  time.Duration // 0 = 1 h
	CapacityType string        // only reported: capacity always counts instances
	Suspended    []string      // processes: Launch and Terminate take effect
}

// ScalingGroup is an Auto Scaling group.
type ScalingGroup struct {
	cloud        *Cloud
	spec         ScalingGroupSpec
	created      time.Time
	members      []*ScalingMember
	activities   []*activity // oldest first
	failure      string
	cancellation string
	backingOff   bool
}

// ScalingMember is an instance of an Auto Scaling group.
type ScalingMember struct {
	Instance              *Instance
	State                 string
	PrivateIP, PrivateDNS string
	Protected, Unhealthy  bool
}

type activity struct {
	ID          string `xml:"ActivityId"`
	Group       string `xml:"AutoScalingGroupName"`
	Description string
	Cause       string
	StartTime   string
	EndTime     string `xml:",omitempty"`
	StatusCode  string
	Message     string `xml:"StatusMessage,omitempty"`
}

// AddScalingGroup makes an Auto Scaling group, as an operator would. It panics if the name is taken.
func (c *Cloud) AddScalingGroup(spec ScalingGroupSpec) *ScalingGroup {
	spec.Boot, spec.Shutdown = orRealistic(spec.Boot, 40*time.Second), orRealistic(spec.Shutdown, 30*time.Second)
	spec.HookTimeout = orRealistic(spec.HookTimeout, time.Hour)
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, err := c.findScalingGroup(spec.Name); err == nil {
		panic(fmt.Sprintf("fakeaws: Auto Scaling group %q exists", spec.Name))
	}
	g := &ScalingGroup{cloud: c, spec: spec, created: time.Now()}
	c.scalingGroups = append(c.scalingGroups, g)
	g.converge()
	return g
}

func (c *Cloud) findScalingGroup(name string) (*ScalingGroup, error) {
	for _, g := range c.scalingGroups {
		if g.spec.Name == name {
			return g, nil
		}
	}
	return nil, refuse("ValidationError", "AutoScalingGroup name not found - %s", name)
}

// Desired returns the group's desired capacity.
func (g *ScalingGroup) Desired() int {
	g.cloud.mu.Lock()
	defer g.cloud.mu.Unlock()
	return g.spec.Desired
}

// Members lists the group's instances, oldest first.
func (g *ScalingGroup) Members() []ScalingMember {
	g.cloud.mu.Lock()
	defer g.cloud.mu.Unlock()
	var members []ScalingMember
	for _, m := range g.members {
		members = append(members, *m)
	}
	return members
}

// FailLaunches makes launches fail with the message, or succeed again if it is empty. The group tries once a minute.
func (g *ScalingGroup) FailLaunches(message string) {
	g.cloud.mu.Lock()
	defer g.cloud.mu.Unlock()
	g.failure = message
}

// CancelLaunches ends each new instance as it would have entered service, as an unusable KMS key or an abandoned launch
// hook does, or stops doing so if the message is empty. The group replaces it at once.
func (g *ScalingGroup) CancelLaunches(message string) {
	g.cloud.mu.Lock()
	defer g.cloud.mu.Unlock()
	g.cancellation = message
}

// Release completes the lifecycle action of an instance in Terminating:Wait.
func (g *ScalingGroup) Release(instanceID string) {
	g.cloud.mu.Lock()
	defer g.cloud.mu.Unlock()
	if m := g.member(instanceID); m != nil && m.State == TerminatingWait {
		g.shutDown(m)
	}
}

// Sicken fails an instance's health check. A minute later the group replaces it, protected or not.
func (g *ScalingGroup) Sicken(instanceID string) {
	g.cloud.mu.Lock()
	defer g.cloud.mu.Unlock()
	if m := g.member(instanceID); m != nil {
		m.Unhealthy = true
		g.cloud.after(time.Minute, func() {
			if m.counts() {
				g.retire(m)
				g.converge()
			}
		})
	}
}

func (g *ScalingGroup) member(instanceID string) *ScalingMember {
	for _, m := range g.members {
		if m.Instance.ID == instanceID {
			return m
		}
	}
	return nil
}

// counts reports whether the instance is a part of the group's capacity. One that is ending never comes back.
func (m *ScalingMember) counts() bool { return m.State == Pending || m.State == InService }

// converge launches or terminates instances to meet the desired capacity.
func (g *ScalingGroup) converge() {
	live := slices.DeleteFunc(slices.Clone(g.members), func(m *ScalingMember) bool { return !m.counts() })
	excess := len(live) - g.spec.Desired
	for ; excess < 0 && !g.backingOff && !slices.Contains(g.spec.Suspended, "Launch"); excess++ {
		g.launch()
	}
	if slices.Contains(g.spec.Suspended, "Terminate") {
		return
	}
	for _, m := range live {
		if excess > 0 && !m.Protected {
			g.retire(m)
			excess--
		}
	}
	if excess > 0 {
		g.record("Could not scale to desired capacity because all remaining instances are protected from scale-in.", "Cancelled")
	}
}

func (g *ScalingGroup) launch() {
	if g.failure != "" {
		g.record("Launching a new EC2 instance.  Status Reason: "+g.failure, "Failed").Message = g.failure
		g.backingOff = true
		g.cloud.after(relaunchAfter, func() {
			g.backingOff = false
			g.converge()
		})
		return
	}
	in := g.cloud.launch(g.spec.Instance)
	m := &ScalingMember{Instance: in, State: Pending, PrivateIP: in.PrivateIP(), PrivateDNS: in.PrivateDNS(), Protected: g.spec.Protect}
	g.members = append(g.members, m)
	a := g.record("Launching a new EC2 instance: "+in.ID, "PreInService")
	g.cloud.after(g.spec.Boot, func() {
		a.StatusCode, a.EndTime = "Cancelled", timestamp(time.Now())
		switch {
		case m.State != Pending:
		case g.cancellation != "":
			a.Message = g.cancellation
			g.shutDown(m)
			g.converge()
		default:
			m.State, a.StatusCode = InService, "Successful"
		}
	})
}

func (g *ScalingGroup) retire(m *ScalingMember) {
	if g.spec.Hook == "" {
		g.shutDown(m)
		return
	}
	m.State = TerminatingWait
	g.cloud.after(g.spec.HookTimeout, func() {
		if m.State == TerminatingWait {
			g.shutDown(m)
		}
	})
}

func (g *ScalingGroup) shutDown(m *ScalingMember) {
	m.State = Terminating
	a := g.record("Terminating EC2 instance: "+m.Instance.ID, "InProgress")
	g.cloud.after(g.spec.Shutdown, func() {
		m.Instance.terminate()
		a.StatusCode = "Successful"
		g.members = slices.DeleteFunc(g.members, func(other *ScalingMember) bool { return other == m })
	})
}

func (g *ScalingGroup) record(description, status string) *activity {
	a := &activity{
		ID: g.cloud.newID("activity"), Group: g.spec.Name, Description: description, StatusCode: status,
		Cause: "a difference between desired and actual capacity", StartTime: timestamp(time.Now()),
	}
	g.activities = append(g.activities, a)
	return a
}
