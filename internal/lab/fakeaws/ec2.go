package fakeaws

import (
	"context"
	"encoding/xml"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/time/rate"
)

const (
	apiVersion = "2016-11-15"
	requestID  = "00000000-0000-4000-8000-000000000000"
)

// call is one EC2 request. Its handlers run under the Cloud's lock.
type call struct {
	endpoint
	params
	action string
}

// handler returns the method that carries out the call and builds its reply's body.
func (q call) handler() func() (any, error) {
	if q.scaling() {
		return q.scalingHandler()
	}
	switch q.action {
	case "CreateVolume":
		return q.createVolume
	case "AttachVolume":
		return q.attachVolume
	case "DetachVolume":
		return q.detachVolume
	case "DeleteVolume":
		return q.deleteVolume
	case "ModifyVolume":
		return q.modifyVolume
	case "ModifyInstanceAttribute":
		return q.modifyInstanceAttribute
	case "CreateTags":
		return q.createTags
	case "DescribeVolumes":
		return q.describeVolumes
	case "DescribeVolumesModifications":
		return q.describeVolumesModifications
	case "CreateSnapshot":
		return q.createSnapshot
	case "CreateSnapshots":
		return q.createSnapshots
	case "DescribeSnapshots":
		return q.describeSnapshots
	case "DescribeTags":
		return q.describeTags
	case "DescribeInstances":
		return q.describeInstances
	case "DescribeInstanceTypes":
		return q.describeInstanceTypes
	case "GetEbsDefaultKmsKeyId":
		return q.defaultKey
	}
	return nil
}

func (e endpoint) serveEC2(ctx context.Context, body []byte) *reply {
	form, err := url.ParseQuery(string(body))
	if err != nil {
		return errorReply(refuse("MalformedQueryString", "The query string contains a syntax error."))
	}
	q := call{e, params{form}, form.Get("Action")}
	hook, ok := q.arrive()
	if !ok {
		return nil
	}
	if hook != nil {
		hook(q.action, false)
	}
	if ctx.Err() != nil {
		return nil
	}

	out := q.execute()
	if out.hungUntil != nil {
		select {
		case <-out.hungUntil:
		case <-ctx.Done():
		case <-e.cloud.done:
		}
	}
	if hook != nil && out.body != nil {
		hook(q.action, true)
	}
	switch {
	case q.scaling() && !out.drop:
		return q.scalingReply(out.body, out.err)
	case out.err != nil:
		return errorReply(out.err)
	case out.drop:
		return nil
	}
	return xmlReply(http.StatusOK, q.action+"Response", out.body)
}

// arrive counts the call and returns the hook, unless the call cannot be made.
func (q call) arrive() (hook func(string, bool), ok bool) {
	c := q.cloud
	c.mu.Lock()
	defer c.mu.Unlock()
	if q.unreachable() {
		return nil, false
	}
	c.calls[q.action]++
	if q.caller != nil {
		q.caller.calls[q.action]++
	}
	return c.intercept, true
}

type outcome struct {
	body      any // set if the call took effect
	err       error
	drop      bool
	hungUntil <-chan struct{}
}

func (q call) execute() outcome {
	c := q.cloud
	c.mu.Lock()
	defer c.mu.Unlock()
	run := q.handler()
	switch {
	case q.unreachable():
		return outcome{drop: true}
	case run == nil:
		return outcome{err: refuse("InvalidAction", "The action %s is not valid for this web service.", q.action)}
	case q.Get("Version") != apiVersion && !q.scaling():
		return outcome{err: refuse("NoSuchVersion", "The requested version (%s) does not exist.", q.Get("Version"))}
	}
	if f := q.hit(Hang); f != nil {
		return outcome{drop: true, hungUntil: f.ended}
	}
	if id := q.Get("VolumeId"); c.opts.LookUpFirst && q.flag("DryRun") && id != "" && c.volumes[id] == nil {
		return outcome{err: refuse("InvalidVolume.NotFound", "The volume '%s' does not exist.", id)}
	}
	if err := q.admit(); err != nil {
		return outcome{err: err}
	}
	if q.flag("DryRun") {
		return outcome{err: q.dryRun()}
	}
	if !strings.HasPrefix(q.action, "Describe") && q.hit(Late) != nil {
		c.after(c.opts.Delays.Late, func() { _, _ = run() }) // nobody is left to hear the result
		return outcome{drop: true}
	}
	body, err := run()
	if err != nil {
		return outcome{err: err}
	}
	return outcome{body: body, drop: q.hit(LostReply) != nil}
}

func (q call) hit(kind FaultKind) *fault { return q.cloud.hit(kind, q.action) }

// admit returns the refusals that any action can meet.
func (q call) admit() error {
	switch {
	case q.hit(ExpiredCredentials) != nil:
		return refuse("RequestExpired", "Request has expired.")
	case q.hit(Throttle) != nil || q.cloud.opts.Throttle && !q.bucket().AllowN(time.Now(), 1):
		return &apiError{http.StatusServiceUnavailable, "RequestLimitExceeded", "Request limit exceeded."}
	case q.hit(ServerError) != nil:
		return &apiError{http.StatusInternalServerError, "InternalError", "An internal error has occurred."}
	case q.hit(Denied) != nil:
		return errDenied(q.action)
	case q.action == "CreateVolume" && q.Has("TagSpecification.1.Tag.1.Key") && q.cloud.hit(Denied, "CreateTags") != nil:
		return errDenied("CreateTags")
	}
	return q.authorize()
}

func errDenied(action string) error {
	return &apiError{http.StatusForbidden, "UnauthorizedOperation", "You are not authorized to perform this operation. " +
		"User: arn:aws:sts::" + Account + ":assumed-role/" + Role + " is not authorized to perform: ec2:" + action}
}

// dryRun looks no resource up, but does check a new volume's parameters.
func (q call) dryRun() error {
	if q.action == "CreateVolume" {
		if _, err := q.parseOrder(); err != nil {
			return err
		}
	}
	return &apiError{http.StatusPreconditionFailed, "DryRunOperation", "Request would have succeeded, but DryRun flag is set."}
}

// bucket returns the account's token bucket for the call.
func (q call) bucket() *rate.Limiter {
	name, burst, refill := q.action, 50, rate.Limit(5)
	narrowed := q.Has("Filter.1.Name") || q.Has("MaxResults") || q.Has("VolumeId.1") || q.Has("InstanceId.1")
	switch {
	case name == "CreateVolume" || name == "DeleteVolume":
		burst = 100
	case name == "CreateTags":
		burst, refill = 100, 10
	case (name == "DescribeVolumes" || name == "DescribeInstances") && !narrowed:
		name, refill = name+" of everything", 10
	case strings.HasPrefix(name, "Describe"):
		burst, refill = 100, 20
	}
	if q.cloud.buckets[name] == nil {
		q.cloud.buckets[name] = rate.NewLimiter(refill, burst)
	}
	return q.cloud.buckets[name]
}

func errorReply(err error) *reply {
	refusal := &apiError{http.StatusInternalServerError, "InternalError", err.Error()}
	errors.As(err, &refusal)
	return xmlReply(refusal.status, "Response", struct {
		Code      string `xml:"Errors>Error>Code"`
		Message   string `xml:"Errors>Error>Message"`
		RequestID string `xml:"RequestID"`
	}{refusal.code, refusal.message, requestID})
}

func xmlReply(status int, root string, body any) *reply {
	return xmlReplyIn("http://ec2.amazonaws.com/doc/"+apiVersion+"/", status, root, body)
}

func xmlReplyIn(space string, status int, root string, body any) *reply {
	var text strings.Builder
	text.WriteString(xml.Header)
	name := xml.Name{Local: root}
	if status == http.StatusOK {
		name.Space = space
	}
	if err := xml.NewEncoder(&text).EncodeElement(body, xml.StartElement{Name: name}); err != nil {
		return textReply(http.StatusInternalServerError, err.Error())
	}
	header := http.Header{"Content-Type": {"text/xml;charset=UTF-8"}, "X-Amzn-Requestid": {requestID}}
	return &reply{status, header, []byte(text.String())}
}
