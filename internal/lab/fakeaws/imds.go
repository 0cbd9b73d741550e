package fakeaws

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	sessionHeader    = "X-Aws-Ec2-Metadata-Token"
	sessionTTLHeader = "X-Aws-Ec2-Metadata-Token-Ttl-Seconds"
	maxSessionTTL    = 21600
)

func (e endpoint) serveMetadata(r *http.Request) *reply {
	c, in := e.cloud, e.caller
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.unreachable() {
		return nil
	}
	in.metadataCalls++
	if c.hit(MetadataDown, "") != nil {
		return nil
	}

	path := strings.TrimSuffix(strings.TrimPrefix(r.URL.Path, "/latest/"), "/")
	switch {
	case path == "api/token" && r.Method == http.MethodPut:
		return in.openSession(r.Header)
	case path == "api/token" || r.Method != http.MethodGet:
		return textReply(http.StatusMethodNotAllowed, "method not allowed")
	case !time.Now().Before(in.sessions[r.Header.Get(sessionHeader)]):
		return textReply(http.StatusUnauthorized, "unauthorized")
	}
	if text := in.metadata(path); text != "" {
		return textReply(http.StatusOK, text)
	}
	return textReply(http.StatusNotFound, "not found")
}

func (in *Instance) openSession(header http.Header) *reply {
	if header.Get("X-Forwarded-For") != "" {
		return textReply(http.StatusForbidden, "forbidden")
	}
	ttl, err := strconv.Atoi(header.Get(sessionTTLHeader))
	if err != nil || ttl < 1 || ttl > maxSessionTTL {
		return textReply(http.StatusBadRequest, "bad request")
	}
	now := time.Now()
	maps.DeleteFunc(in.sessions, func(_ string, expiry time.Time) bool { return expiry.Before(now) })
	token := fmt.Sprintf("%s.%d", in.ID, in.metadataCalls)
	in.sessions[token] = now.Add(time.Duration(ttl) * time.Second)
	rep := textReply(http.StatusOK, token)
	rep.header.Set(sessionTTLHeader, strconv.Itoa(ttl))
	return rep
}

// metadata returns the text at a path under /latest/, or "" if there is none.
func (in *Instance) metadata(path string) string {
	switch path {
	case "dynamic/instance-identity/document":
		return in.identityDocument()
	case "dynamic/instance-identity/rsa2048":
		return in.cloud.signer().sign(in.identityDocument())
	case "meta-data/instance-id":
		return in.ID
	case "meta-data/instance-type":
		return in.kind.name
	case "meta-data/hibernation/configured":
		return strconv.FormatBool(in.hibernates)
	case "meta-data/outpost-arn":
		return in.outpost
	case "meta-data/instance-life-cycle":
		if in.spotDeadline.IsZero() {
			return "on-demand"
		}
		return "spot"
	case "meta-data/placement/availability-zone":
		return in.zone
	case "meta-data/placement/availability-zone-id":
		return zoneIDs()[in.zone]
	case "meta-data/placement/region":
		return Region
	case "meta-data/iam/security-credentials":
		return in.role
	case "meta-data/iam/security-credentials/" + in.role:
		s := in.cloud.assumeRole(in.account, in.role, in.ID)
		return jsonText(map[string]string{
			"Code": "Success", "Type": "AWS-HMAC", "AccessKeyId": s.AccessKey, "SecretAccessKey": s.SecretKey, "Token": s.Token,
			"LastUpdated": rfc3339(time.Now()), "Expiration": rfc3339(s.expires),
		})
	case "meta-data/network/interfaces/macs":
		var macs []string
		for n := range in.enis {
			macs = append(macs, in.mac(n)+"/")
		}
		return strings.Join(macs, "\n")
	case "meta-data/block-device-mapping": // volumes attached after launch never appear
		return "ami\nroot"
	case "meta-data/block-device-mapping/ami":
		return strings.TrimPrefix(rootDevice, "/dev/")
	case "meta-data/block-device-mapping/root":
		return rootDevice
	case "meta-data/spot/instance-action":
		if !in.spotDeadline.IsZero() {
			return jsonText(map[string]string{"action": "terminate", "time": rfc3339(in.spotDeadline)})
		}
	}
	return ""
}

func (in *Instance) mac(eni int) string {
	return fmt.Sprintf("02:00:%02x:%02x:%02x:%02x", in.seq>>16&0xff, in.seq>>8&0xff, in.seq&0xff, eni)
}

func rfc3339(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func jsonText(fields map[string]string) string {
	text, _ := json.MarshalIndent(fields, "", "  ") // strings always encode
	return string(text)
}
