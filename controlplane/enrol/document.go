package enrol

import (
	"bytes"
	"crypto/rsa"
	"crypto/x509"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/smallstep/pkcs7"
)

// maxDocument is over twice the length of a real one.
const maxDocument = 4096

//go:embed aws.pem
var awsCertificates []byte

// certificates are those that sign instance identity documents, by region. Those of the empty region sign for any.
type certificates map[string][]*x509.Certificate

// readCertificates gives AWS's, and those in the file if there is one.
func readCertificates(file string) (certificates, error) {
	all := certificates{}
	if err := all.add(awsCertificates); err != nil || file == "" {
		return all, err
	}
	if !filepath.IsAbs(file) {
		return nil, errors.New("certificate_file is not an absolute path: write it like /etc/highwater/aws.pem")
	}
	f, err := os.Open(file)
	if err != nil {
		return nil, fmt.Errorf("certificate_file: %w", err)
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, 1<<20))
	if err == nil {
		err = all.add(bytes.TrimPrefix(text, []byte("\ufeff")))
	}
	if err != nil {
		return nil, fmt.Errorf("certificate_file: %w", err)
	}
	return all, nil
}

func (c certificates) add(text []byte) error {
	block, rest := pem.Decode(text)
	if block == nil {
		return errors.New("it holds no PEM certificate: put the BEGIN and END lines on lines of their own")
	}
	for ; block != nil; block, rest = pem.Decode(rest) {
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return err
		}
		if key, ok := certificate.PublicKey.(*rsa.PublicKey); !ok || key.N.BitLen() < 2048 {
			return errors.New("it holds a certificate of another kind: of the three that AWS lists for a region, take RSA-2048")
		}
		region := block.Headers["Region"]
		c[region] = append(c[region], certificate)
	}
	return nil
}

// document is what AWS says of an instance.
type document struct {
	Account  string `json:"accountId"`
	Instance string `json:"instanceId"`
	Region   string `json:"region"`
}

// verify reads a document from inside its signature, so that what is checked is what is used.
func (c certificates) verify(text string) (d document, err error) {
	unreadable := refuse("the instance identity document cannot be read", "check that the node's instance metadata is EC2's own")
	der, err := base64.StdEncoding.DecodeString(text)
	if err != nil || len(text) > maxDocument {
		return d, unreadable
	}
	signed, err := pkcs7.Parse(der)
	if err != nil || len(signed.Signers) != 1 || json.Unmarshal(signed.Content, &d) != nil || d.Instance == "" || d.Region == "" {
		return d, unreadable
	}
	signed.Certificates = slices.Concat(c[d.Region], c[""]) // in place of any that came with it
	if signed.Verify() != nil {
		return d, refuse(fmt.Sprintf("the server has no certificate for the region %.40q that signed the instance identity document", d.Region),
			"put the region's RSA-2048 certificate from AWS in the server's enrolment.certificate_file")
	}
	return d, nil
}
