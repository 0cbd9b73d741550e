package uplink

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"time"

	"highwater/agent/health"
	"highwater/ebs"
	"highwater/internal/api"
)

// connect waits for the instance's identity, so that a clone never reports as the instance that it was copied from.
func (u *Uplink) connect(ctx context.Context, link Link) (Server, error) {
	instance := u.agent.Status().Instance.ID
	if instance == "" {
		return nil, errors.New("the instance has not named itself yet")
	}
	if u.record.Get().Instance != instance {
		if err := u.record.Update(func(r *record) { *r = record{Instance: instance} }); err != nil {
			return nil, err
		}
	}
	if u.record.Get().Secret == "" {
		if err := u.enrol(ctx, link); err != nil {
			return nil, err
		}
	}
	return link.As(u.record.Get().Secret), nil
}

const (
	notEnrolled = "not-enrolled"
	tokenCure   = "put a valid enrolment token in the file that server.token_file names, or remove that key to enrol by IAM role"
)

// enrol stores the secret before it is sent, so that a lost reply does not lose the node its name.
// The earlier secret stays until the new one is accepted.
func (u *Uplink) enrol(ctx context.Context, link Link) error {
	if u.record.Get().Offered == "" {
		if err := u.record.Update(func(r *record) { r.Offered = rand.Text() + rand.Text() }); err != nil {
			return err
		}
	}
	r, send := u.record.Get(), enrolByToken
	if link.TokenFile == "" {
		send = enrolByRole
	}
	e := api.Enrolment{Name: cmp.Or(link.Name, r.Instance), Instance: r.Instance, Secret: r.Offered, Cluster: link.Cluster}
	if err := send(ctx, link, e); err != nil {
		return err
	}
	return u.record.Update(func(r *record) { r.Secret, r.Offered, r.Delivered = r.Offered, "", "" })
}

func enrolByToken(ctx context.Context, link Link, e api.Enrolment) error {
	token, err := api.ReadToken(link.TokenFile)
	if err != nil {
		return health.Fault(notEnrolled, "the server does not know this node, and no enrolment token can be read: "+err.Error(), tokenCure)
	}
	err = link.As(token).Enrol(ctx, e)
	switch api.StatusOf(err) {
	case http.StatusUnauthorized, http.StatusForbidden:
		return explain(err, tokenCure)
	case http.StatusConflict:
		return explain(err, "remove the other node on the dashboard, or set another server.name")
	}
	return explain(err, "")
}

// enrolByRole makes a new proof each time, since the server takes each only once.
func enrolByRole(ctx context.Context, link Link, e api.Enrolment) (err error) {
	e.Proof = &api.RoleProof{Server: link.URL, Nonce: rand.Text()}
	if e.Proof.Request, e.Proof.Document, err = link.Prove(ctx, e.SignedHeaders()); err != nil {
		cure := "check that the agent reaches instance metadata, and its AWS_ settings"
		if ebs.KindOf(err) == ebs.NoCredentials {
			cure = "give the instance an IAM role"
		}
		return health.Fault(notEnrolled, "the node cannot prove its IAM role: "+err.Error(), cure+", or set server.token_file")
	}
	err = link.As("").Enrol(ctx, e)
	switch api.StatusOf(err) {
	case http.StatusUnauthorized, http.StatusNotFound:
		return health.Fault(notEnrolled, "the server does not offer enrolment by IAM role: it is an earlier release, or a proxy is in the way",
			"upgrade the server and let /api/v1/enrolments/iam through, or set server.token_file")
	case http.StatusForbidden:
		return explain(err, "check server.url, and any proxy before the server")
	}
	return explain(err, "")
}

// explain makes a problem of a refusal that has a cure: the server's, or else the one given.
func explain(err error, otherwise string) error {
	if r, ok := errors.AsType[*api.Refusal](err); ok {
		if cause, cure := r.Cure(); cure != "" {
			return health.Fault(notEnrolled, cause, cure)
		} else if otherwise != "" {
			return health.Fault(notEnrolled, err.Error(), otherwise)
		}
	}
	return err
}

func (u *Uplink) raiseCondition(err error, lasted time.Duration) {
	if p, ok := errors.AsType[*health.Problem](err); ok {
		u.agent.NoteServer(p.Name, p.Cause, p.Cure)
	} else if lasted > unreachableAfter {
		u.agent.NoteServer("server-unreachable", err.Error(), "check server.url and the server; growth goes on, and reports are buffered")
	}
}
