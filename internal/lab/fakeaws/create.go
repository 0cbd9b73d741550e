package fakeaws

import (
	"cmp"
	"net/http"
	"strings"
	"time"
	"unicode"
)

const (
	tokenMemory    = 12 * time.Hour
	maxTokenLength = 64
)

type clientToken struct {
	request string  // every parameter as sent, the order of tags included
	volume  *volume // nil = spent by a fault
	expiry  time.Time
}

// volumeOrder is a valid CreateVolume request.
type volumeOrder struct {
	shape
	zone, kmsKey, token string
	tags                map[string]string
}

func (q call) createVolume() (any, error) {
	c := q.cloud
	order, err := q.parseOrder()
	if err != nil {
		return nil, err
	}
	// EC2 checks the quota before the token, so a replay can fail though its volume exists.
	if q.hit(Quota) != nil || c.overQuota(order.shape) {
		return nil, refuse("VolumeLimitExceeded", "You have exceeded your maximum %s storage limit in this region.", order.volumeType)
	}
	if known := c.tokens[order.token]; time.Now().Before(known.expiry) {
		return q.replay(known)
	}
	if q.hit(NoCapacity) != nil {
		return nil, &apiError{http.StatusInternalServerError, "InsufficientVolumeCapacity",
			"There is not enough capacity to fulfill your EBS volume provision request."}
	}
	token := clientToken{request: q.Encode(), expiry: time.Now().Add(tokenMemory)}
	if order.token != "" && q.hit(SpentToken) != nil {
		c.tokens[order.token] = token
		return q.replay(token)
	}

	v := c.newVolume(order.zone, order.kmsKey != "", order.kmsKey, order.shape, order.tags)
	v.snapshot = q.Get("SnapshotId")
	c.created++
	if order.token != "" {
		token.volume = v
		c.tokens[order.token] = token
	}
	next := available
	if q.hit(Vanish) != nil || !q.mayUseKey(order.kmsKey) {
		next = deleted
	}
	c.after(c.opts.Delays.Create, func() { c.edit(v).state = next })
	return c.volumeXML(&v.view), nil
}

func (q call) defaultKey() (any, error) {
	return struct {
		Key string `xml:"kmsKeyId"`
	}{cmp.Or(q.cloud.opts.CustomerKey, "alias/aws/ebs")}, nil
}

func (q call) replay(token clientToken) (any, error) {
	switch {
	case token.request != q.Encode():
		return nil, refuse("IdempotentParameterMismatch", "The client token was already used with different parameters.")
	case token.volume == nil || !token.volume.live():
		return nil, refuse("IdempotentParameterMismatch",
			"The client token you have provided is associated with a resource that is already deleted. Please use a different client token.")
	}
	return q.cloud.volumeXML(&token.volume.view), nil
}

func (c *Cloud) overQuota(sh shape) bool {
	if c.opts.QuotaGiB == 0 {
		return false
	}
	total := sh.sizeGiB
	for _, v := range c.all {
		if v.live() && v.volumeType == sh.volumeType {
			total += v.sizeGiB
		}
	}
	return total > c.opts.QuotaGiB
}

func (q call) parseOrder() (order volumeOrder, err error) {
	order.token = q.Get("ClientToken")
	if len(order.token) > maxTokenLength || strings.ContainsFunc(order.token, func(r rune) bool { return r > unicode.MaxASCII }) {
		return order, invalid("A client token must be at most %d ASCII characters.", maxTokenLength)
	}
	source := q.cloud.snapshot(q.Get("SnapshotId"))
	if q.Has("SnapshotId") && source == nil {
		return order, refuse("InvalidSnapshot.NotFound", "The snapshot '%s' does not exist.", q.Get("SnapshotId"))
	}
	if order.zone, err = q.parseZone(); err != nil {
		return order, err
	}
	if err = q.require("Size"); err != nil && source == nil {
		return order, err
	}
	if order.shape, err = q.shape(); err != nil {
		return order, err
	}
	if source != nil {
		if order.sizeGiB = cmp.Or(order.sizeGiB, source.GiB); order.sizeGiB < source.GiB {
			return order, invalid("Volume of %dGiB is smaller than snapshot %s, expect size >= %dGiB", order.sizeGiB, source.ID, source.GiB)
		}
	}
	order.volumeType = cmp.Or(order.volumeType, "gp2")
	if order.shape, err = order.resolve(); err != nil {
		return order, err
	}
	if order.kmsKey, err = q.cloud.encryptionKey(q.flag("Encrypted"), q.Get("KmsKeyId")); err != nil {
		return order, err
	}
	order.tags, err = q.parseTagSpecification()
	return order, err
}

func (q call) parseZone() (string, error) {
	name, id := q.Get("AvailabilityZone"), q.Get("AvailabilityZoneId")
	switch {
	case name != "" && id != "":
		return "", conflict("The parameter AvailabilityZone cannot be used with the parameter AvailabilityZoneId")
	case name == "" && id == "":
		return "", q.require("AvailabilityZone")
	}
	for zone, zoneID := range zoneIDs() {
		if zone == name || zoneID == id {
			return zone, nil
		}
	}
	return "", refuse("InvalidZone.NotFound", "The zone '%s' does not exist.", name+id)
}

func (q call) parseTagSpecification() (map[string]string, error) {
	const spec = "TagSpecification.1"
	kind, tagged := q.Get(spec+".ResourceType"), q.Has(spec+".Tag.1.Key")
	switch {
	case q.Has("TagSpecification.2.ResourceType"):
		return nil, invalid("The same resource type may not be specified more than once in tag specifications")
	case kind != "" && !tagged:
		return nil, invalid("Tag specification must have at least one tag")
	case kind != "volume" && tagged:
		return nil, invalid("'%s' is not a valid taggable resource type for this operation.", kind)
	}
	return q.tags(spec + ".Tag")
}
