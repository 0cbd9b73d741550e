package enrol

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"highwater/internal/api"
)

// anyCluster in a rule lets the node choose.
const anyCluster = "*"

// Settings is the section enrolment.
type Settings struct {
	// Roles may enrol. The first that matches counts.
	Roles []Rule `yaml:"roles"`
	// ServerURLs are addresses at which nodes reach the server, besides public_url.
	ServerURLs []string `yaml:"server_urls"`
	// STSEndpoint, if empty, is the one in the SDK's variables, or else that of the instance's region.
	STSEndpoint string `yaml:"sts_endpoint"`
	// CertificateFile holds more certificates that sign instance identity documents.
	CertificateFile string `yaml:"certificate_file"`
}

// Rule maps a role to its clusters.
type Rule struct {
	// Role is an ARN. A * in the role's name stands for any text.
	Role     string   `yaml:"role"`
	Clusters []string `yaml:"clusters"`
}

// Validate reports the first setting at fault.
func (s Settings) Validate() error {
	for _, address := range s.ServerURLs {
		if err := (api.Address{URL: address, AllowHTTP: true}).Check(); err != nil {
			return fmt.Errorf("server_urls: %w", err)
		}
	}
	if s.STSEndpoint != "" && (api.Address{URL: s.STSEndpoint}).Check() != nil {
		return errors.New("sts_endpoint is not an https URL: write it like https://sts.us-east-1.amazonaws.com")
	}
	_, err := readCertificates(s.CertificateFile)
	return err
}

// CheckAddress refuses roles on a server that does not know its own address.
func (s Settings) CheckAddress(publicURL string) error {
	if len(s.Roles) > 0 && publicURL == "" && len(s.ServerURLs) == 0 {
		return errors.New("enrolment.roles needs public_url, the address that nodes sign their requests for")
	}
	return nil
}

// Validate reports what is wrong with the rule.
func (r Rule) Validate() error {
	switch _, ok := r.pattern(); {
	case strings.Contains(r.Role, ":instance-profile/"):
		return errors.New("role is an instance profile: name the role in it, like arn:aws:iam::123456789012:role/worker")
	case !ok:
		return errors.New("role is not the ARN of a role: write it like arn:aws:iam::123456789012:role/worker")
	case len(r.Clusters) == 0:
		return errors.New(`clusters is missing: name the role's cluster, or write "*" to let each node choose`)
	}
	for _, name := range r.Clusters {
		if name == "" || utf8.RuneCountInString(name) > api.MaxNameLength || strings.ContainsFunc(name, unicode.IsControl) {
			return fmt.Errorf("clusters: a name is one line of 1 to %d characters", api.MaxNameLength)
		}
		if name != anyCluster && strings.Contains(name, anyCluster) {
			return errors.New(`clusters takes no patterns: name each cluster, or write "*" for any`)
		}
	}
	return nil
}

// role is an IAM role. Its path is left out, as it is in what STS answers: a name is unique in its account.
type role struct{ partition, account, name string }

func (r role) String() string {
	return fmt.Sprintf("arn:%s:iam::%s:role/%s", r.partition, r.account, r.name)
}

func (r Rule) pattern() (role, bool) {
	m := regexp.MustCompile(`^arn:(aws[a-z-]*):iam::(\d{12}):role/(?:[^\s*]+/)?([\w+=,.@*-]+)$`).
		FindStringSubmatch(strings.ToLower(strings.TrimSpace(r.Role)))
	if m == nil {
		return role{}, false
	}
	return role{m[1], m[2], m[3]}, true
}

// covers ignores case, as IAM does when it keeps names unique.
func (r role) covers(other role) bool {
	matches, _ := path.Match(r.name, strings.ToLower(other.name)) // a name has no character that makes a bad pattern
	return matches && r.partition == other.partition && r.account == other.account
}

// ChooseCluster is the only cluster that is allowed, or else the one that the node asks for.
func ChooseCluster(allowed []string, asked string) (string, error) {
	switch {
	case slices.Contains(allowed, asked):
		return asked, nil
	case len(allowed) == 1:
		return allowed[0], nil
	}
	cause := fmt.Sprintf("the node may not join the cluster %.40q", asked)
	if asked == "" {
		cause = "the node may join several clusters, and names none"
	}
	return "", refuse(cause, "set server.cluster to one of "+strings.Join(allowed, ", "))
}
