package uplink

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"time"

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

var errNoToken = errors.New("the server does not know this node, and no enrolment token can be read")

// enrol stores the secret before it is sent, so that a lost reply does not lose the node its name.
// The earlier secret stays until the new one is accepted.
func (u *Uplink) enrol(ctx context.Context, link Link) error {
	if link.TokenFile == "" {
		return errNoToken
	}
	token, err := api.ReadToken(link.TokenFile)
	if err != nil {
		return errors.Join(errNoToken, err)
	}
	if u.record.Get().Offered == "" {
		if err := u.record.Update(func(r *record) { r.Offered = rand.Text() + rand.Text() }); err != nil {
			return err
		}
	}
	r := u.record.Get()
	name := link.Name
	if name == "" {
		name = r.Instance
	}
	if err := link.As(token).Enrol(ctx, api.Enrolment{Name: name, Instance: r.Instance, Secret: r.Offered}); err != nil {
		return err
	}
	return u.record.Update(func(r *record) { r.Secret, r.Offered, r.Delivered = r.Offered, "", "" })
}

func (u *Uplink) raiseCondition(err error, lasted time.Duration) {
	switch status := api.StatusOf(err); {
	case errors.Is(err, errNoToken), status == http.StatusUnauthorized, status == http.StatusForbidden:
		u.agent.NoteServer("not-enrolled", err.Error(), "put a valid enrolment token in the file that server.token_file names")
	case status == http.StatusConflict:
		u.agent.NoteServer("not-enrolled", err.Error(), "remove the other node on the dashboard, or set another server.name")
	case lasted > unreachableAfter:
		u.agent.NoteServer("server-unreachable", err.Error(), "check server.url and the server; growth goes on, and reports are buffered")
	}
}
