package settings

import (
	"reflect"
	"regexp"
	"strings"
	"testing"

	"highwater/controlplane/store"
	"highwater/internal/api"
)

const withSignIn = `public_url: http://localhost:8470
sign_in:
  issuer: https://id.example.com/
  client_id: highwater
  client_secret_file: /etc/highwater/client-secret
  groups:
    - {name: Data Team, role: Admin, clusters: "etl, ml"}
    - {name: support, role: viewer, clusters: [etl, ci]}
    - {name: finance, role: viewer}
`

func TestGroupsAddUp(t *testing.T) {
	s, err := Parse([]byte(withSignIn))
	if err != nil {
		t.Fatal(err)
	}
	const admin, viewer = api.RoleAdmin, api.RoleViewer
	for groups, want := range map[string]api.Access{
		"support,Data Team": {Clusters: map[string]api.Role{"etl": admin, "ml": admin, "ci": viewer}},
		"finance,Data Team": {Role: viewer, Clusters: map[string]api.Role{"etl": admin, "ml": admin}},
		"data team,Data":    {},
	} {
		got := s.SignIn.Access(store.Person{Issuer: "https://id.example.com/", Groups: strings.Split(groups, ",")})
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, want %v", groups, got, want)
		}
	}
}

func TestFaultsOfSignIn(t *testing.T) {
	for _, c := range [][3]string{
		{"public_url: http://localhost:8470", "", `line 2: sign_in: .*set public_url`},
		{"https://id.", "http://id.", `line 3: sign_in: issuer`},
		{".com/", ".com/.well-known/openid-configuration", `line 3: .*without /.well-known`},
		{"client_id: highwater", "client_id:", `line 4: sign_in: client_id`},
		{"/etc/highwater/client-secret", "hunter2", `line 5: .*absolute path`},
		{"client_secret_file: /etc/highwater/client-secret", "client_secret: hunter2", `line 5: .*client_secret_file`},
		{"Admin", "enrol", `line 7: .*viewer or admin`},
		{"[etl, ci]", "[]", `line 8: .*clusters: it is empty`},
		{"name: finance, ", "", `line 9: .*name: it is missing`},
	} {
		_, err := Parse([]byte(strings.Replace(withSignIn, c[0], c[1], 1)))
		if err == nil || !regexp.MustCompile(c[2]).MatchString(err.Error()) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("with %q: %v", c[1], err)
		}
	}
}
