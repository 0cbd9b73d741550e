package enrol

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"pgregory.net/rapid"

	"highwater/ebs"
	"highwater/internal/api"
	"highwater/internal/lab/fakeaws"
)

const (
	here   = "https://highwater.test"
	worker = "arn:aws:iam::123456789012:role/highwater-node"
)

// inMemory is a verifier with no STS endpoint set, whose calls reach the stand-in, and an instance's enrolment for it.
func inMemory(t *testing.T) (*Verifier, *fakeaws.Cloud, api.Enrolment) {
	cloud := fakeaws.New(fakeaws.Options{})
	t.Cleanup(cloud.Close)
	v := New(Settings{Roles: []Rule{{worker, []string{"etl"}}}}, "HTTPS://Highwater.test:443/")
	v.sts.endpoint, v.sts.http = "", cloud.Client()
	in := cloud.Launch(fakeaws.InstanceSpec{})
	config := aws.Config{HTTPClient: in.Client()}
	config.Credentials = ec2rolecreds.New(func(o *ec2rolecreds.Options) { o.Client = imds.NewFromConfig(config) })
	e := api.Enrolment{Name: "n", Instance: in.ID, Proof: &api.RoleProof{Server: here}}
	var err error
	e.Proof.Request, e.Proof.Document, err = ebs.New(config, nil).ProveIdentity(t.Context(), e.SignedHeaders())
	if err := errors.Join(err, v.certificates.add(cloud.IdentityCertificate())); err != nil {
		t.Fatal(err)
	}
	return v, cloud, e
}

func address(n int) netip.Prefix {
	return netip.PrefixFrom(netip.AddrFrom4([4]byte{192, 0, 2, byte(n)}), 32)
}

func TestLimitsBoundTheCostAndKeepNobodyElseOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v, cloud, e := inMemory(t)
		if !strings.HasPrefix(e.Proof.Request, "https://sts.us-east-1.amazonaws.com/") {
			t.Errorf("the request is %s", e.Proof.Request)
		}
		notBusy := func(from, tries int, e api.Enrolment) (n int) {
			for range tries {
				if _, err := v.Verify(t.Context(), address(from), e); !errors.Is(err, ErrBusy) {
					n++
				}
			}
			return n
		}
		if n := notBusy(0, 2000, api.Enrolment{}); n != 1000 {
			t.Errorf("%d of a stranger's requests were looked at", n)
		}
		for from := range 30 {
			if n := notBusy(1+from, 25, e); from < 25 && n != 20 {
				t.Errorf("%d of one instance's requests were looked at", n)
			}
		}
		if n := cloud.Calls()["GetCallerIdentity"]; n != 500 {
			t.Errorf("STS was asked %d times", n)
		}
		time.Sleep(time.Second)
		if a, err := v.Verify(t.Context(), address(1), e); err != nil || a.Role != worker {
			t.Errorf("a second later: %v, %v", a, err)
		}
	})
}

func TestTheStandInRefusesAnExpiredSignature(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v, _, e := inMemory(t)
		request, _ := parsePresigned(e.Proof.Request, time.Now())
		for _, wantRefusal := range []bool{false, true} {
			time.Sleep(10 * time.Minute)
			if _, _, err := v.sts.whoSigned(t.Context(), request.origin, request.query, e.SignedHeaders()); (err != nil) != wantRefusal {
				t.Errorf("at %s: %v", time.Now(), err)
			}
		}
	})
}

func TestChangedProofsNeverSayAnythingElse(t *testing.T) {
	v, _, e := inMemory(t)
	der, _ := base64.StdEncoding.DecodeString(e.Proof.Document)
	want, _ := v.certificates.verify(e.Proof.Document)
	rapid.Check(t, func(t *rapid.T) {
		changed := bytes.Clone(der)
		for range rapid.IntRange(1, 3).Draw(t, "changes") {
			changed[rapid.IntRange(0, len(der)-1).Draw(t, "at")] = rapid.Byte().Draw(t, "byte")
		}
		if got, err := v.certificates.verify(base64.StdEncoding.EncodeToString(changed)); err == nil && got != want {
			t.Fatalf("accepted %+v", got)
		}
		name := rapid.OneOf(rapid.SampledFrom([]string{"Action", "action", "X-Amz-Credential", "X-Amz-Date"}), rapid.String()).Draw(t, "name")
		extra := url.Values{name: {rapid.String().Draw(t, "value")}}.Encode()
		if _, err := parsePresigned(e.Proof.Request+rapid.SampledFrom([]string{"&", ";"}).Draw(t, "joint")+extra, time.Now()); err == nil {
			t.Fatalf("accepted %s", extra)
		}
	})
}

func TestACertificateSignsOnlyForItsRegion(t *testing.T) {
	v, _, e := inMemory(t)
	v.certificates["cn-north-1"], v.certificates[""] = v.certificates[""], nil
	if _, err := v.certificates.verify(e.Proof.Document); !errors.Is(err, ErrRefused) {
		t.Errorf("got %v", err)
	}
}

// Each is signed by its own key, so a wrong byte would show.
func TestBuiltInCertificatesAreWhole(t *testing.T) {
	all, err := readCertificates("")
	if err != nil || len(all) < 31 || len(all[""]) > 0 {
		t.Fatal(len(all), err)
	}
	for region, list := range all {
		c := list[0]
		if err := c.CheckSignature(x509.SHA256WithRSA, c.RawTBSCertificate, c.Signature); err != nil || c.NotAfter.Year() < 2100 {
			t.Errorf("%s: %v, until %s", region, err, c.NotAfter)
		}
	}
}

func TestSettingsNameTheirFault(t *testing.T) {
	file := filepath.Join(t.TempDir(), "aws.pem")
	if err := os.WriteFile(file, []byte("-----BEGIN CERTIFICATE----- MIIC -----END CERTIFICATE-----"), 0o600); err != nil {
		t.Fatal(err)
	}
	etl := []string{"etl"}
	for want, err := range map[string]error{
		"not the ARN of a role": Rule{"worker", etl}.Validate(),
		"write it like arn":     Rule{"arn:aws:iam::*:role/worker", etl}.Validate(),
		"role is not":           Rule{"arn:aws:iam::123456789012:role/*/worker", etl}.Validate(),
		"instance profile":      Rule{"arn:aws:iam::123456789012:instance-profile/worker", etl}.Validate(),
		"clusters is missing":   Rule{worker, nil}.Validate(),
		"no patterns":           Rule{worker, []string{"etl-*"}}.Validate(),
		"not an https URL":      Settings{STSEndpoint: "http://sts.test"}.Validate(),
		"server_urls":           Settings{ServerURLs: []string{"highwater.test"}}.Validate(),
		"absolute path":         Settings{CertificateFile: "aws.pem"}.Validate(),
		"no such file":          Settings{CertificateFile: file + "x"}.Validate(),
		"lines of their own":    Settings{CertificateFile: file}.Validate(),
		"needs public_url":      New(Settings{Roles: []Rule{{worker, etl}}}, "").Fault(),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
