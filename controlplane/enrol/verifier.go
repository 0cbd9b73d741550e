// Package enrol proves which instance a node is, by its IAM role.
//
// STS says which role signed a request, but whoever can assume the role chooses the session's name. An identity document says
// which instance it is of, but never expires and can be copied. So a node needs both, and they must name the same instance.
package enrol

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"time"

	"highwater/controlplane/store"
	"highwater/internal/api"
)

// The kinds of error, for errors.Is. Their text is fit to show to the caller.
var (
	ErrRefused = errors.New("refused")
	// ErrBusy passes by itself. ErrUnavailable is the server's fault, or that of its way to STS.
	ErrBusy        = errors.New("busy")
	ErrUnavailable = errors.New("unavailable")
)

const ownRole = "let the agent use the instance's own role: remove AWS_PROFILE and AWS_ACCESS_KEY_ID from its environment"

func refuse(cause, cure string) error { return api.Errorf(ErrRefused, "%s", api.WithCure(cause, cure)) }

type rule struct {
	role
	clusters []string
}

// Verifier checks proofs. It is safe for concurrent use.
type Verifier struct {
	rules []rule
	// origins are this server's addresses.
	origins      []string
	certificates certificates
	sts          *stsClient
	limits       limits
	instanceID   *regexp.Regexp
	fault        error
}

// New takes valid settings, and makes no call.
func New(s Settings, publicURL string) *Verifier {
	v := &Verifier{sts: newSTSClient(s.STSEndpoint), limits: newLimits(), instanceID: regexp.MustCompile(`^i-[0-9a-f]{17}$`)}
	for _, r := range s.Roles {
		pattern, _ := r.pattern()
		v.rules = append(v.rules, rule{pattern, r.Clusters})
	}
	for _, address := range append([]string{publicURL}, s.ServerURLs...) {
		if address != "" {
			v.origins = append(v.origins, api.Origin(address))
		}
	}
	if v.fault = s.CheckAddress(publicURL); v.fault == nil {
		v.certificates, v.fault = readCertificates(s.CertificateFile)
	}
	return v
}

// Fault is why no proof can pass, or nil.
func (v *Verifier) Fault() error { return v.fault }

// Verify gives the terms on which a node may enrol. It asks STS last, once all that it can check by itself has passed.
func (v *Verifier) Verify(ctx context.Context, from netip.Prefix, e api.Enrolment) (a store.Admission, err error) {
	if !v.limits.addresses.allow(from) {
		return a, api.Errorf(ErrBusy, "too many enrolments from this address: try again shortly")
	}
	if err := v.checkServer(e.Proof); err != nil {
		return a, err
	}
	request, err := parsePresigned(e.Proof.Request, time.Now())
	if err != nil {
		return a, err
	}
	d, err := v.checkDocument(e)
	if err != nil {
		return a, err
	}
	endpoint, err := v.sts.endpointFor(ctx, d.Region)
	if err != nil {
		return a, err
	}
	if request.origin != endpoint {
		return a, refuse(fmt.Sprintf("the request is signed for STS at %.100q, and the server asks only %s", request.origin, endpoint),
			"make AWS_ENDPOINT_URL_STS in the agent's environment agree with the server's enrolment.sts_endpoint")
	}
	if !v.limits.instances.allow(instanceAt{d.Instance, from}) || !v.limits.sts.Allow() {
		return a, api.Errorf(ErrBusy, "too many enrolments at once: try again shortly")
	}
	headers := e.SignedHeaders()
	signer, session, err := v.sts.whoSigned(ctx, endpoint, request.query, headers)
	if err != nil {
		return a, err
	}
	if signer.account != d.Account || session != d.Instance {
		return a, refuse(fmt.Sprintf("the request was signed by the session %s of %s, but the identity document is that of %s in the account %s",
			session, signer, d.Instance, d.Account), ownRole)
	}
	i := slices.IndexFunc(v.rules, func(r rule) bool { return r.covers(signer) })
	if i < 0 {
		return a, refuse(fmt.Sprintf("the role %s may not enrol", signer), "add it to the server's enrolment.roles, and restart the server")
	}
	cluster := e.Cluster
	if allowed := v.rules[i].clusters; !slices.Contains(allowed, anyCluster) {
		cluster, err = ChooseCluster(allowed, e.Cluster)
	}
	return store.Admission{Cluster: &cluster, Role: signer.String(), Proof: headers[api.EnrolmentHeader]}, err
}

func (v *Verifier) checkServer(p *api.RoleProof) error {
	switch {
	case len(v.rules) == 0:
		return refuse("the server lets no IAM role enrol", "add the node's role to the server's enrolment.roles, or set server.token_file")
	case v.fault != nil:
		return api.Errorf(ErrUnavailable, "%s", api.WithCure(v.fault.Error(), "correct the server's settings, and restart it"))
	case p == nil:
		return refuse("the enrolment has no proof", "send one, or send a token to /api/v1/enrolments")
	case !slices.Contains(v.origins, api.Origin(p.Server)):
		return refuse(fmt.Sprintf("the request was made for another server, %.100q", api.Origin(p.Server)),
			"set server.url to this server's public_url, or add the address to its enrolment.server_urls")
	}
	return nil
}

func (v *Verifier) checkDocument(e api.Enrolment) (document, error) {
	d, err := v.certificates.verify(e.Proof.Document)
	switch {
	case err != nil:
		return d, err
	case d.Instance != e.Instance:
		return d, refuse(fmt.Sprintf("the node claims the instance %.40q, but its identity document is that of %s", e.Instance, d.Instance),
			"restart the agent, and check that no proxy answers for instance metadata")
	case e.Name != d.Instance && v.instanceID.MatchString(e.Name): // it would keep that instance from its default name
		return d, refuse(fmt.Sprintf("the name %s is another instance's ID", e.Name), "remove server.name, or set another")
	case !slices.ContainsFunc(v.rules, func(r rule) bool { return r.account == d.Account }):
		return d, refuse(fmt.Sprintf("no role of the account %s may enrol", d.Account),
			"add the node's role to the server's enrolment.roles, and restart the server")
	}
	return d, nil
}
