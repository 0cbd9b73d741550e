package fakeaws

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"strings"
	"time"

	"github.com/smallstep/pkcs7"
)

// identitySigner signs instance identity documents, as each Region does with a key of its own.
type identitySigner struct {
	key         *rsa.PrivateKey
	certificate *x509.Certificate
}

// must is for steps that fail only if the stand-in is at fault.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newIdentitySigner() identitySigner {
	key := must(rsa.GenerateKey(rand.Reader, 2048))
	template := &x509.Certificate{
		Subject: pkix.Name{Organization: []string{"fakeaws"}}, NotBefore: time.Unix(0, 0), NotAfter: time.Now().AddDate(100, 0, 0),
	}
	return identitySigner{key, must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))))}
}

// sign gives PKCS #7 in lines of base64, with no PEM frame. AWS leaves the certificate out; it is here, so that
// a verifier that trusts what a document brings along is caught.
func (s identitySigner) sign(document string) string {
	signed := must(pkcs7.NewSignedData([]byte(document)))
	signed.SetDigestAlgorithm(pkcs7.OIDDigestAlgorithmSHA256)
	if err := signed.AddSigner(s.certificate, s.key, pkcs7.SignerInfoConfig{}); err != nil {
		panic(err)
	}
	lines := strings.Fields(string(pem.EncodeToMemory(&pem.Block{Type: "PKCS7", Bytes: must(signed.Finish())})))
	return strings.Join(lines[2:len(lines)-2], "\n")
}

// IdentityCertificate is the PEM certificate that this Cloud's instance identity documents are checked with.
func (c *Cloud) IdentityCertificate() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.signer().certificate.Raw})
}

func (in *Instance) identityDocument() string {
	return jsonText(map[string]string{
		"accountId": in.account, "region": Region, "availabilityZone": in.zone, "architecture": "x86_64",
		"instanceId": in.ID, "instanceType": in.kind.name, "pendingTime": rfc3339(in.launchTime), "version": "2017-09-30",
	})
}
