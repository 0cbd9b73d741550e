package fakeaws_test

import (
	"fmt"
	"testing"

	"highwater/internal/lab/fakeaws"
)

func TestPolicyConditionsFollowIAM(t *testing.T) {
	a := fakeaws.Access{Action: "ec2:CreateTags", Resource: "volume/1", Context: map[string][]string{
		"one": {"a"}, "same": {"a"}, "star": {"*"}, "many": {"a", "b"},
	}}
	for condition, want := range map[string]bool{
		`"StringEquals": {"ONE": ["b", "a"]}`:                    true,
		`"StringEquals": {"one": "A"}`:                           false,
		`"StringEquals": {"one": "*"}`:                           false,
		`"StringEquals": {"one": "a", "same": "b"}`:              false,
		`"StringEquals": {"one": "${same}"}`:                     true,
		`"StringEquals": {"absent": "${absent}"}`:                false,
		`"StringLike": {"one": "*${absent}"}`:                    false,
		`"StringLike": {"one": "${star}"}`:                       false,
		`"StringLike": {"one": "?"}`:                             true,
		`"StringEqualsIfExists": {"absent": "a"}`:                true,
		`"StringNotEquals": {"absent": "a"}`:                     true,
		`"StringNotEqualsIgnoreCase": {"one": ["b", "A"]}`:       false,
		`"ForAllValues:StringEquals": {"many": "a"}`:             false,
		`"ForAllValues:StringEquals": {"many": ["a", "b", "c"]}`: true,
		`"ForAllValues:StringEquals": {"absent": "a"}`:           true,
		`"ForAnyValue:StringEquals": {"many": "b"}`:              true,
		`"ForAnyValue:StringNotEquals": {"absent": "b"}`:         false,
		`"Null": {"absent": "true", "one": "false"}`:             true,
	} {
		const everything = `{"Effect": "Allow", "Action": "*", "Resource": "*"}, {"Effect": "Deny"`
		for start, want := range map[string]bool{`{"Effect": "Allow"`: want, everything: !want} {
			p, err := fakeaws.ParsePolicy(fmt.Appendf(nil,
				`{"Version": "2012-10-17", "Statement": [%s, "Action": "EC2:create*", "Resource": "volume/*", "Condition": {%s}}]}`, start, condition))
			if err != nil || p.Allows(a) != want {
				t.Errorf("%s with %s: want %t (%v)", start, condition, want, err)
			}
		}
	}
}

func TestPolicyThatCannotBeEnforcedIsRefused(t *testing.T) {
	for _, rest := range []string{
		`"NotResource": "*"`, `"Resource": []`, `"Resource": "*", "Condition": {"IpAddress": {"aws:SourceIp": "10.0.0.0/8"}}`,
	} {
		text := `{"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", ` + rest + `}]}`
		if _, err := fakeaws.ParsePolicy([]byte(text)); err == nil {
			t.Errorf("%s was taken", rest)
		}
	}
}
