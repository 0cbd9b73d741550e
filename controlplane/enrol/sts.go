package enrol

import (
	"bytes"
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sts"

	"highwater/internal/api"
)

const (
	// maxSkew is how far from now a request may be dated. STS itself would take it for 15 minutes.
	maxSkew = 5 * time.Minute
	// stsTimeout leaves the time to answer a node, which waits for 20 s.
	stsTimeout     = 10 * time.Second
	stsConnections = 32
	maxSTSReply    = 16 << 10
)

// presigned is all that is kept of a node's URL.
type presigned struct {
	origin string
	query  url.Values
}

// parsePresigned builds the query anew from the parameters that it knows, and takes only a URL that says exactly the same.
// So no other action, and no extra, repeated or differently spelt parameter, can reach STS.
func parsePresigned(text string, now time.Time) (presigned, error) {
	malformed := refuse("the signed request is not a plain sts:GetCallerIdentity with Highwater's headers",
		"enrol with highwater-agent, of a release no later than the server's")
	u, err := url.Parse(text)
	if err != nil || u.User != nil || strings.Trim(u.Path, "/") != "" {
		return presigned{}, malformed
	}
	given, err := url.ParseQuery(u.RawQuery)
	query := url.Values{
		"Action": {"GetCallerIdentity"}, "Version": {"2011-06-15"}, "X-Amz-Algorithm": {"AWS4-HMAC-SHA256"},
		"X-Amz-SignedHeaders": {"host;" + api.EnrolmentHeader + ";" + api.ServerHeader},
	}
	for _, name := range []string{"X-Amz-Credential", "X-Amz-Date", "X-Amz-Expires", "X-Amz-Security-Token", "X-Amz-Signature"} {
		if given.Has(name) {
			query.Set(name, given.Get(name))
		}
	}
	signed, badDate := time.Parse("20060102T150405Z", query.Get("X-Amz-Date"))
	if err != nil || badDate != nil || query.Encode() != given.Encode() {
		return presigned{}, malformed
	}
	const cure = "set the clocks of the node and of the server right"
	if age := now.Sub(signed); age > maxSkew {
		return presigned{}, refuse(fmt.Sprintf("the signed request has expired: it is over %.0f minutes old", maxSkew.Minutes()), cure)
	} else if age < -maxSkew {
		return presigned{}, refuse(fmt.Sprintf("the signed request is dated over %.0f minutes ahead", maxSkew.Minutes()), cure)
	}
	return presigned{api.Origin(text), query}, nil
}

// stsClient asks STS who signed a request. It needs no credentials of its own.
type stsClient struct {
	// endpoint is empty for that of each region.
	endpoint   string
	http       *http.Client
	sessionARN *regexp.Regexp
}

func newSTSClient(endpoint string) *stsClient {
	client := api.NewHTTPClient(nil) // it follows no redirect
	transport := client.Transport.(*http.Transport)
	client.Timeout, transport.MaxConnsPerHost, transport.MaxIdleConnsPerHost = stsTimeout, stsConnections, stsConnections
	return &stsClient{
		api.Origin(cmp.Or(endpoint, os.Getenv("AWS_ENDPOINT_URL_STS"), os.Getenv("AWS_ENDPOINT_URL"))), client,
		regexp.MustCompile(`^arn:(aws[a-z-]*):sts::(\d{12}):assumed-role/([\w+=,.@-]+)/([\w+=,.@-]+)$`),
	}
}

// endpointFor is for a region that AWS has signed for.
func (c *stsClient) endpointFor(ctx context.Context, region string) (string, error) {
	if c.endpoint != "" {
		return c.endpoint, nil
	}
	e, err := sts.NewDefaultEndpointResolverV2().ResolveEndpoint(ctx, sts.EndpointParameters{Region: &region})
	return api.Origin(e.URI.String()), err
}

// whoSigned gives the role behind a request, and the name of its session.
func (c *stsClient) whoSigned(ctx context.Context, endpoint string, query url.Values, headers map[string]string) (role, string, error) {
	status, body, err := c.get(ctx, endpoint+"/?"+strings.ReplaceAll(query.Encode(), "+", "%20"), headers)
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err // without the URL, which has the session's token
	}
	var reply struct {
		XMLName xml.Name
		ARN     string `xml:"GetCallerIdentityResult>Arn"`
		// The message is not read, since it can repeat the request.
		Code string `xml:"Error>Code"`
	}
	// The decoder would skip any text before the first element.
	readable := bytes.HasPrefix(bytes.TrimSpace(body), []byte("<")) && xml.Unmarshal(body, &reply) == nil
	switch {
	case err != nil:
	case readable && status == http.StatusOK && reply.XMLName.Local == "GetCallerIdentityResponse":
		if m := c.sessionARN.FindStringSubmatch(reply.ARN); m != nil {
			return role{m[1], m[2], m[3]}, m[4], nil
		}
		return role{}, "", refuse(fmt.Sprintf("the request was signed by %.200q, which is not an instance's role", reply.ARN), ownRole)
	case readable && reply.Code == "Throttling":
		return role{}, "", api.Errorf(ErrBusy, "STS is throttling requests: try again shortly")
	case readable && reply.Code != "" && (status == http.StatusBadRequest || status == http.StatusForbidden):
		return role{}, "", refuse(fmt.Sprintf("STS refused the signed request with %.60s", reply.Code),
			"check the node's credentials and clock, and that the server's STS endpoint is in the node's region")
	default:
		err = fmt.Errorf("its answer, with the status %d, names no caller", status)
	}
	return role{}, "", api.Errorf(ErrUnavailable, "%s", api.WithCure(fmt.Sprintf("the server cannot ask STS at %s: %v", endpoint, err),
		"let the server reach that address, or set enrolment.sts_endpoint"))
}

func (c *stsClient) get(ctx context.Context, address string, headers map[string]string) (status int, body []byte, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return 0, nil, err
	}
	for name, value := range headers {
		req.Header.Set(name, value)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
	body, err = io.ReadAll(io.LimitReader(resp.Body, maxSTSReply))
	return resp.StatusCode, body, err
}
