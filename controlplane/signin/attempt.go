package signin

import (
	"crypto/rand"
	"net/url"

	"golang.org/x/oauth2"
)

// maxNext keeps an attempt within the 4,096 bytes of a cookie.
const maxNext = 3000

// Attempt is one sign-in, from the link until the provider's answer. Only its own browser holds it.
type Attempt struct {
	state, nonce, verifier string
	// Next is where the person wanted to go.
	Next string
}

// NewAttempt has new random values.
func NewAttempt(next string) Attempt {
	if len(url.QueryEscape(next)) > maxNext {
		next = "/"
	}
	return Attempt{rand.Text(), rand.Text(), oauth2.GenerateVerifier(), next}
}

// String is fit for a cookie.
func (a Attempt) String() string {
	return url.Values{"state": {a.state}, "nonce": {a.nonce}, "verifier": {a.verifier}, "next": {a.Next}}.Encode()
}

// ParseAttempt reads what String wrote. Any other text gives an attempt that cannot be finished.
func ParseAttempt(text string) Attempt {
	v, _ := url.ParseQuery(text)
	return Attempt{v.Get("state"), v.Get("nonce"), v.Get("verifier"), v.Get("next")}
}
