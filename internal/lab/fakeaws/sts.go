package fakeaws

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

const (
	stsVersion = "2011-06-15"
	stsSpace   = "https://sts.amazonaws.com/doc/" + stsVersion + "/"
	// signatureLife holds whatever X-Amz-Expires says, as it does at STS.
	signatureLife = 15 * time.Minute
	sessionLife   = 6 * time.Hour
)

// Session is the temporary credentials of a role.
type Session struct {
	AccessKey, SecretKey, Token string

	account, role, name string
	expires             time.Time
}

// AssumeRole starts a session under any name, as whoever a role trusts can.
func (c *Cloud) AssumeRole(account, role, name string) Session {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.assumeRole(account, role, name)
}

func (c *Cloud) assumeRole(account, role, name string) Session {
	// A real token is base64 too, and so needs escaping.
	s := Session{"ASIA" + rand.Text()[:16], rand.Text(), rand.Text() + "/+==", account, role, name, time.Now().Add(sessionLife)}
	c.sessions[s.AccessKey] = s
	return s
}

// serveSTS answers a presigned GetCallerIdentity.
func (e endpoint) serveSTS(r *http.Request) *reply {
	q := call{e, params{r.URL.Query()}, r.URL.Query().Get("Action")}
	if _, ok := q.arrive(); !ok {
		return nil
	}
	s, err := q.callerIdentity(r)
	if refusal, ok := errors.AsType[*apiError](err); ok {
		return xmlReplyIn(stsSpace, refusal.status, "ErrorResponse", struct {
			Code    string `xml:"Error>Code"`
			Message string `xml:"Error>Message"`
		}{refusal.code, refusal.message})
	}
	return xmlReplyIn(stsSpace, http.StatusOK, "GetCallerIdentityResponse", struct {
		ARN       string `xml:"GetCallerIdentityResult>Arn"`
		UserID    string `xml:"GetCallerIdentityResult>UserId"`
		Account   string `xml:"GetCallerIdentityResult>Account"`
		RequestID string `xml:"ResponseMetadata>RequestId"`
	}{fmt.Sprintf("arn:aws:sts::%s:assumed-role/%s/%s", s.account, s.role, s.name), "AROAFAKEAWS:" + s.name, s.account, requestID})
}

func (q call) callerIdentity(r *http.Request) (Session, error) {
	q.cloud.mu.Lock()
	defer q.cloud.mu.Unlock()
	key, scope, _ := strings.Cut(q.Get("X-Amz-Credential"), "/")
	s, known := q.cloud.sessions[key]
	signed, err := time.Parse("20060102T150405Z", q.Get("X-Amz-Date"))
	forbid := func(code, message string) error { return &apiError{http.StatusForbidden, code, message} }
	switch {
	case q.hit(Throttle) != nil:
		return s, refuse("Throttling", "Rate exceeded")
	case q.hit(ServerError) != nil:
		return s, &apiError{http.StatusInternalServerError, "InternalFailure", "An internal error has occurred."}
	case err != nil || q.Get("X-Amz-Algorithm") != "AWS4-HMAC-SHA256" || !slices.Contains(signedHeaders(r), "host"):
		return s, refuse("IncompleteSignature", "The request signature does not conform to AWS standards.")
	case !known || q.Get("X-Amz-Security-Token") != s.Token:
		return s, forbid("InvalidClientTokenId", "The security token included in the request is invalid.")
	case time.Now().After(s.expires) || q.hit(ExpiredCredentials) != nil:
		return s, forbid("ExpiredToken", "The security token included in the request is expired")
	case scope != signed.Format("20060102")+"/"+Region+"/sts/aws4_request":
		return s, forbid("SignatureDoesNotMatch", "Credential should be scoped to a valid region.")
	case time.Since(signed).Abs() > signatureLife:
		return s, forbid("SignatureDoesNotMatch", "Signature expired.")
	case q.Get("X-Amz-Signature") != signature(r, s.SecretKey, scope):
		return s, forbid("SignatureDoesNotMatch", "The request signature we calculated does not match the signature you provided.")
	case q.action != "GetCallerIdentity":
		return s, refuse("InvalidAction", "Could not find operation %s for version %s", q.action, stsVersion)
	}
	return s, nil
}

func signedHeaders(r *http.Request) []string {
	return strings.Split(r.URL.Query().Get("X-Amz-SignedHeaders"), ";")
}

// signature is Signature Version 4 of a presigned GET. It shares no code with the SDK's signer, which it checks.
func signature(r *http.Request, secret, scope string) string {
	query := r.URL.Query()
	query.Del("X-Amz-Signature")
	lines := []string{r.Method, r.URL.EscapedPath(), strings.ReplaceAll(query.Encode(), "+", "%20")}
	for _, name := range signedHeaders(r) {
		value := strings.Join(r.Header.Values(name), ",")
		if name == "host" {
			value = r.Host
		}
		lines = append(lines, name+":"+strings.Join(strings.Fields(value), " "))
	}
	lines = append(lines, "", query.Get("X-Amz-SignedHeaders"), fmt.Sprintf("%x", sha256.Sum256(nil)))
	text := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", query.Get("X-Amz-Date"), scope, sha256.Sum256([]byte(strings.Join(lines, "\n"))))
	key := []byte("AWS4" + secret)
	for _, part := range append(strings.Split(scope, "/"), text) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(part))
		key = mac.Sum(nil)
	}
	return hex.EncodeToString(key)
}
