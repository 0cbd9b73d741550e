package api

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
)

// Enrolment trades an enrolment token, or a proof of an IAM role, for a node's own credential. The node makes the
// secret, so that it can ask again after a reply was lost.
type Enrolment struct {
	// Name is unique in the fleet, and belongs to the first node that claims it.
	Name string `json:"name"`
	// Instance is the EC2 instance, fixed from here on. Reports cannot change it.
	Instance string `json:"instance"`
	// Secret is the node's bearer token from here on.
	Secret string `json:"secret"`
	// Cluster is the node's choice, where its role or token allows several.
	Cluster string `json:"cluster,omitempty"`
	// Proof takes the place of a token.
	Proof *RoleProof `json:"proof,omitempty"`
}

// RoleProof shows which IAM role a node has, and which instance it is.
type RoleProof struct {
	// Server is the address of the server that the proof was made for.
	Server string `json:"server"`
	// Nonce is random, and new in each proof.
	Nonce string `json:"nonce"`
	// Request is a presigned URL of sts:GetCallerIdentity, whose signature covers SignedHeaders.
	Request string `json:"request"`
	// Document is the instance identity document with its RSA-2048 signature, as instance metadata gives it.
	Document string `json:"document"`
}

// The headers that bind a proof to one server and to one enrolment.
const (
	ServerHeader    = "x-highwater-server"
	EnrolmentHeader = "x-highwater-enrolment"
)

// SignedHeaders are never sent to the server: it works them out too, and STS checks that they are the ones that the node signed.
func (e Enrolment) SignedHeaders() map[string]string {
	fields, _ := json.Marshal([]string{e.Name, e.Instance, e.Secret, e.Cluster, e.Proof.Nonce}) // strings cannot fail
	return map[string]string{ServerHeader: Origin(e.Proof.Server), EnrolmentHeader: fmt.Sprintf("%x", sha256.Sum256(fields))}
}

// Origin is the scheme, host and port of a URL in one spelling, or empty if it has none.
func Origin(address string) string {
	u, err := url.Parse(strings.ToLower(address))
	if err != nil || u.Host == "" {
		return ""
	}
	return u.Scheme + "://" + strings.TrimSuffix(u.Host, map[string]string{"http": ":80", "https": ":443"}[u.Scheme])
}

const cureMark = ". To fix it, "

// WithCure is the text of a refused enrolment.
func WithCure(cause, cure string) string { return cause + cureMark + cure }

// Cure takes the text of WithCure apart. The cure is empty if the server gave none.
func (r *Refusal) Cure() (cause, cure string) {
	if i := strings.LastIndex(r.Detail, cureMark); i >= 0 {
		return r.Detail[:i], r.Detail[i+len(cureMark):]
	}
	return r.Detail, ""
}

// Enrol needs an enrolment token, unless there is a proof.
func (s *Server) Enrol(ctx context.Context, e Enrolment) error {
	route := "enrolments"
	if e.Proof != nil {
		route += "/iam"
	}
	_, err := send[struct{}](ctx, s, http.MethodPost, route, e)
	return err
}
