package signin

import (
	"cmp"
	"strings"
)

// claims are what a provider says of a person.
type claims map[string]any

// name prefers the address, by which colleagues know each other, unless the provider doubts it. It may be empty.
func (c claims) name() string {
	email, _ := c["email"].(string)
	if verified := c["email_verified"]; verified == false || verified == "false" {
		email = ""
	}
	username, _ := c["preferred_username"].(string)
	return cmp.Or(email, username)
}

// list reads a claim that is a list or one text. A name that is no claim's may be a path with dots. It is nil if there is none.
func (c claims) list(name string) []string {
	switch value := c[name].(type) {
	case string:
		return []string{value}
	case []any:
		texts := []string{}
		for _, entry := range value {
			if text, ok := entry.(string); ok {
				texts = append(texts, text)
			}
		}
		return texts
	}
	first, rest, _ := strings.Cut(name, ".")
	if inner, ok := c[first].(map[string]any); ok {
		return claims(inner).list(rest)
	}
	return nil
}
