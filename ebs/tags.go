package ebs

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// The tags of every volume that Highwater creates. They are set in the call that creates it.
const (
	// TagManaged is "true". IAM policies are scoped by it.
	TagManaged = "highwater:managed"
	// TagInstance is the instance that bought the volume.
	TagInstance = "highwater:instance"
	// TagOwner is that instance's ARN, which an IAM policy can compare with the caller's.
	TagOwner = "highwater:owner"
	// TagFrom is the instance that a volume was recovered from.
	TagFrom = "highwater:from"
	// TagMount is the mount point, for people to read.
	TagMount = "highwater:mount"
	// TagGroup is the name of the volume group.
	TagGroup = "highwater:vg"
	// TagSet is the same on the volumes that were bought together as stripes.
	TagSet = "highwater:set"
	// TagLifecycle is Scratch or Keep.
	TagLifecycle = "highwater:lifecycle"
	// TagToken is the client token, by which a volume is found if the reply to its creation was lost.
	TagToken = "highwater:token"
)

// TagGrow is "true" on a volume that an operator's IAM policy lets nodes enlarge. Highwater never sets it.
const TagGrow = "highwater:grow"

// The values of TagLifecycle.
const (
	Scratch = "scratch"
	Keep    = "keep"
)

const (
	// MaxUserTags leaves ten of EC2's 50 tags to Highwater.
	MaxUserTags = 40
	// MaxTagValue is the length limit of a value, in characters.
	MaxTagValue = 256
	maxTagKey   = 127
)

// CheckTag reports why an operator cannot put this tag on a new volume.
func CheckTag(key, value string) error {
	switch lower := strings.ToLower(key); {
	case key == "":
		return errors.New("a tag needs a key")
	case strings.HasPrefix(lower, "aws:"), strings.HasPrefix(lower, "highwater:"):
		return fmt.Errorf("the tag %q has a reserved prefix: rename it", key)
	case utf8.RuneCountInString(key) > maxTagKey:
		return fmt.Errorf("a tag key has at most %d characters: shorten it", maxTagKey)
	case utf8.RuneCountInString(value) > MaxTagValue:
		return fmt.Errorf("the value of the tag %q has more than %d characters: shorten it", key, MaxTagValue)
	}
	return nil
}
