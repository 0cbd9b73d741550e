package fakeaws

import (
	"encoding/xml"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// Auto Scaling shares EC2's endpoint here, and a call's version tells the two apart.
const scalingVersion = "2011-01-01"

func scalingActions() []string {
	return []string{
		"DescribeAutoScalingGroups", "DescribeScalingActivities", "DescribeLifecycleHooks", "SetDesiredCapacity", "SetInstanceProtection",
	}
}

func (q call) scaling() bool { return q.Get("Version") == scalingVersion }

func (q call) scalingHandler() func() (any, error) {
	switch q.action {
	case "DescribeAutoScalingGroups":
		return q.describeScalingGroups
	case "DescribeScalingActivities":
		return q.onScalingGroup(q.describeActivities)
	case "DescribeLifecycleHooks":
		return q.onScalingGroup((*ScalingGroup).describeHooks)
	case "SetDesiredCapacity":
		return q.onScalingGroup(q.setDesiredCapacity)
	case "SetInstanceProtection":
		return q.onScalingGroup(q.setInstanceProtection)
	}
	return nil
}

func (q call) onScalingGroup(handle func(*ScalingGroup) (any, error)) func() (any, error) {
	return func() (any, error) {
		g, err := q.cloud.findScalingGroup(q.Get("AutoScalingGroupName"))
		if err != nil {
			return nil, err
		}
		return handle(g)
	}
}

// scalingPage cuts out the page that the call asks for.
func scalingPage[T any](q call, items []T, usual int) (page []T, next string, err error) {
	size, from := usual, 0
	if q.Has("MaxRecords") {
		if size, err = strconv.Atoi(q.Get("MaxRecords")); err != nil || size < 1 || size > 100 {
			return nil, "", refuse("ValidationError", "MaxRecords must be between 1 and 100.")
		}
	}
	if q.Has("NextToken") {
		digits, ours := strings.CutPrefix(q.Get("NextToken"), "from-")
		if from, err = strconv.Atoi(digits); err != nil || !ours || from < 0 || from > len(items) {
			return nil, "", refuse("InvalidNextToken", "The token '%s' is invalid.", q.Get("NextToken"))
		}
	}
	if limit := q.cloud.opts.PageSize; limit > 0 {
		size = min(size, limit)
	}
	to := min(from+size, len(items))
	if to < len(items) {
		next = "from-" + strconv.Itoa(to)
	}
	return items[from:to], next, nil
}

type scalingGroupXML struct {
	Name                              string `xml:"AutoScalingGroupName"`
	MinSize, MaxSize, DesiredCapacity int
	DesiredCapacityType               string `xml:",omitempty"`
	CreatedTime                       string
	Protect                           bool               `xml:"NewInstancesProtectedFromScaleIn"`
	Instances                         []scalingMemberXML `xml:"Instances>member"`
	Suspended                         []processXML       `xml:"SuspendedProcesses>member"`
}

type processXML struct{ ProcessName string }

type scalingMemberXML struct {
	ID                                                           string `xml:"InstanceId"`
	InstanceType, AvailabilityZone, LifecycleState, HealthStatus string
	ProtectedFromScaleIn                                         bool
}

func (g *ScalingGroup) groupXML() scalingGroupXML {
	s := g.spec
	out := scalingGroupXML{
		Name: s.Name, MinSize: s.Min, MaxSize: s.Max, DesiredCapacity: s.Desired, DesiredCapacityType: s.CapacityType,
		CreatedTime: timestamp(g.created), Protect: s.Protect,
	}
	for _, name := range s.Suspended {
		out.Suspended = append(out.Suspended, processXML{name})
	}
	for _, m := range shuffled(g.cloud, slices.Clone(g.members)) {
		health := "Healthy"
		if m.Unhealthy {
			health = "Unhealthy"
		}
		out.Instances = append(out.Instances, scalingMemberXML{
			m.Instance.ID, m.Instance.kind.name, m.Instance.zone, m.State, health, m.Protected,
		})
	}
	return out
}

// describeScalingGroups passes over unknown names in silence, as AWS does.
func (q call) describeScalingGroups() (any, error) {
	names := q.list("AutoScalingGroupNames.member")
	limit, err := q.number("MaxRecords")
	if err != nil || len(names) > max(50, limit) {
		return nil, refuse("ValidationError", "The number of group names that may be passed in is limited to %d", max(50, limit))
	}
	groups := slices.DeleteFunc(slices.Clone(q.cloud.scalingGroups), func(g *ScalingGroup) bool {
		return names != nil && !slices.Contains(names, g.spec.Name)
	})
	var out struct {
		Groups    []scalingGroupXML `xml:"AutoScalingGroups>member"`
		NextToken string            `xml:",omitempty"`
	}
	groups, out.NextToken, err = scalingPage(q, groups, 50)
	for _, g := range groups {
		out.Groups = append(out.Groups, g.groupXML())
	}
	return out, err
}

func (q call) describeActivities(g *ScalingGroup) (_ any, err error) {
	var out struct {
		Activities []activity `xml:"Activities>member"`
		NextToken  string     `xml:",omitempty"`
	}
	for _, a := range slices.Backward(g.activities) {
		out.Activities = append(out.Activities, *a)
	}
	out.Activities, out.NextToken, err = scalingPage(q, out.Activities, 100)
	return out, err
}

func (g *ScalingGroup) describeHooks() (any, error) {
	type hookXML struct {
		LifecycleHookName, AutoScalingGroupName, LifecycleTransition string
		HeartbeatTimeout                                             int
	}
	var out struct {
		Hooks []hookXML `xml:"LifecycleHooks>member"`
	}
	if s := g.spec; s.Hook != "" {
		out.Hooks = []hookXML{{s.Hook, s.Name, "autoscaling:EC2_INSTANCE_TERMINATING", int(s.HookTimeout.Seconds())}}
	}
	return out, nil
}

func (q call) setDesiredCapacity(g *ScalingGroup) (any, error) {
	n, err := strconv.Atoi(q.Get("DesiredCapacity"))
	switch {
	case err != nil:
		return nil, refuse("ValidationError", "DesiredCapacity must be a number.")
	case n > g.spec.Max:
		return nil, refuse("ValidationError", "New SetDesiredCapacity value %d is above max value %d for the AutoScalingGroup.", n, g.spec.Max)
	case n < g.spec.Min:
		return nil, refuse("ValidationError", "New SetDesiredCapacity value %d is below min value %d for the AutoScalingGroup.", n, g.spec.Min)
	}
	g.spec.Desired = n
	g.converge()
	return struct{}{}, nil
}

func (q call) setInstanceProtection(g *ScalingGroup) (any, error) {
	ids := q.list("InstanceIds.member")
	if len(ids) == 0 || len(ids) > 50 {
		return nil, refuse("ValidationError", "Between 1 and 50 instance IDs must be given.")
	}
	for _, id := range ids {
		if m := g.member(id); m == nil {
			return nil, refuse("ValidationError", "The instance %s is not part of Auto Scaling group %s.", id, g.spec.Name)
		} else if m.State != InService {
			return nil, refuse("ValidationError", "The instance %s is not in InService or EnteringStandby or Standby.", id)
		}
	}
	for _, id := range ids {
		g.member(id).Protected = q.flag("ProtectedFromScaleIn")
	}
	g.converge()
	return struct{}{}, nil
}

// scalingReply wraps a result or a refusal as the Query protocol does.
func (q call) scalingReply(body any, err error) *reply {
	if err != nil {
		refusal := scalingRefusal(q.action, err)
		side := "Sender"
		if refusal.status >= http.StatusInternalServerError {
			side = "Receiver"
		}
		return xmlReply(refusal.status, "ErrorResponse", struct {
			Type      string `xml:"Error>Type"`
			Code      string `xml:"Error>Code"`
			Message   string `xml:"Error>Message"`
			RequestID string `xml:"RequestId"`
		}{side, refusal.code, refusal.message, requestID})
	}
	return xmlReplyIn("http://autoscaling.amazonaws.com/doc/"+scalingVersion+"/", http.StatusOK, q.action+"Response", struct {
		Result    named
		RequestID string `xml:"ResponseMetadata>RequestId"`
	}{named{q.action + "Result", body}, requestID})
}

// scalingRefusal gives the refusals that any action can meet in Auto Scaling's words.
func scalingRefusal(action string, err error) apiError {
	refusal := &apiError{http.StatusInternalServerError, "InternalFailure", err.Error()}
	errors.As(err, &refusal)
	switch refusal.code {
	case "RequestLimitExceeded":
		return apiError{http.StatusBadRequest, "Throttling", "Rate exceeded"}
	case "InternalError":
		return apiError{http.StatusInternalServerError, "ResourceContention", "You already have a pending update to an Auto Scaling resource."}
	case "RequestExpired":
		return apiError{http.StatusForbidden, "ExpiredToken", "The security token included in the request is expired"}
	case "UnauthorizedOperation":
		return apiError{http.StatusForbidden, "AccessDenied",
			"User: arn:aws:sts::" + Account + ":assumed-role/" + Role + " is not authorized to perform: autoscaling:" + action}
	}
	return *refusal
}

// named is an element whose name is known only at run time.
type named struct {
	name string
	body any
}

func (n named) MarshalXML(e *xml.Encoder, _ xml.StartElement) error {
	return e.EncodeElement(n.body, xml.StartElement{Name: xml.Name{Local: n.name}})
}
