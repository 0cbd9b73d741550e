package iam

import (
	"fmt"
	"regexp"
	"strings"
)

// allowKeys lets EC2, and not the node itself, use the keys on the node's behalf.
func (p *Policy) allowKeys(keys []string) error {
	pattern := regexp.MustCompile(`^(?:(arn:[a-z-]+:kms:[a-z0-9-]+:[0-9]{12}:)(?:key/)?)?(?:(alias/[\w/-]+)|((?:mrk-)?[0-9a-f-]{32,36}))$`)
	var named []string
	aliases := 0
	for _, key := range set(keys) {
		parts := pattern.FindStringSubmatch(key)
		if parts == nil {
			return fmt.Errorf("%q is not a KMS key: give its ID, its ARN, or an alias such as alias/scratch", key)
		}
		account, alias, id := parts[1], parts[2], parts[3]
		if account == "" {
			account = "arn:*:kms:*:*:"
		}
		switch {
		case id != "":
			named = append(named, account+"key/"+id)
		case !strings.HasPrefix(alias, "alias/aws/"): // an AWS managed key's own policy admits the whole account
			// An alias in Resource would stand for the alias itself, and not for its key.
			aliases++
			p.allowKey(fmt.Sprint("Alias", aliases), list(account+"key/*"), alias)
		}
	}
	if named != nil {
		p.allowKey("Keys", named, "")
	}
	return nil
}

func (p *Policy) allowKey(name string, keys []string, alias string) {
	use := Condition{"StringLike": {"kms:ViaService": "ec2.*.amazonaws.com"}}
	grant := Condition{"StringLike": use["StringLike"], "Bool": {"kms:GrantIsForAWSResource": "true"}}
	if alias != "" {
		use["ForAnyValue:StringEquals"] = map[string]any{"kms:ResourceAliases": alias}
		grant["ForAnyValue:StringEquals"] = use["ForAnyValue:StringEquals"]
	}
	p.allow("Use"+name, list("kms:Decrypt", "kms:DescribeKey", "kms:GenerateDataKeyWithoutPlaintext", "kms:ReEncrypt*"), keys, use)
	p.allow("Grant"+name, list("kms:CreateGrant"), keys, grant)
}
