package ebs

import (
	"errors"
	"fmt"
	"strings"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// Kind is what a failed call means to its caller.
type Kind string

// The kinds of failure. Only after NoAnswer may the call have taken effect.
const (
	NoAnswer         Kind = "no-answer"
	Throttled        Kind = "throttled"
	Denied           Kind = "denied"
	NoCredentials    Kind = "no-credentials"
	NoMetadata       Kind = "no-metadata"
	Quota            Kind = "quota"
	NoCapacity       Kind = "no-capacity"
	NoSlot           Kind = "no-slot"
	NameTaken        Kind = "name-taken"
	NotFound         Kind = "not-found"
	WrongState       Kind = "wrong-state"
	InUse            Kind = "in-use"
	SpentToken       Kind = "spent-token"
	Modifying        Kind = "modifying"
	ModifiedTooOften Kind = "modified-too-often"
	Refused          Kind = "refused"
	OnOutpost        Kind = "on-outpost"
	Inconclusive     Kind = "inconclusive"
	dryRunPassed     Kind = "dry-run"
)

// Error is a failed call to EC2 or to instance metadata.
type Error struct {
	Action string
	Kind   Kind
	Err    error
}

func (e *Error) Error() string {
	if reply, ok := errors.AsType[smithy.APIError](e.Err); ok {
		// A denial ends in a long encoded blob that differs on every call.
		message, _, _ := strings.Cut(reply.ErrorMessage(), " Encoded authorization failure message")
		return fmt.Sprintf("%s: %s: %s", e.Action, reply.ErrorCode(), message)
	}
	if op, ok := errors.AsType[*smithy.OperationError](e.Err); ok {
		return fmt.Sprintf("%s: %v", e.Action, op.Err)
	}
	return fmt.Sprintf("%s: %v", e.Action, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// KindOf is the kind of err, or empty if err did not come from this package.
func KindOf(err error) Kind {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Kind
	}
	return ""
}

// Transient says whether the same call is likely to work in a few seconds.
func (k Kind) Transient() bool {
	return k == NoAnswer || k == Throttled || k == NoMetadata || k == NoCredentials || k == NotFound || k == WrongState
}

func classify(err error) Kind {
	reply, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		return NoAnswer
	}
	switch reply.ErrorCode() {
	case "DryRunOperation":
		return dryRunPassed
	case "RequestLimitExceeded", "Throttling", "ThrottlingException":
		return Throttled
	case "UnauthorizedOperation", "AccessDenied", "AccessDeniedException":
		return Denied
	case "RequestExpired", "AuthFailure", "ExpiredToken", "InvalidClientTokenId":
		return NoCredentials
	case "VolumeLimitExceeded", "MaxIOPSLimitExceeded", "VolumeIOPSLimit", "VolumeModificationSizeLimitExceeded":
		return Quota
	case "InsufficientVolumeCapacity":
		return NoCapacity
	case "AttachmentLimitExceeded":
		return NoSlot
	case "InvalidVolume.NotFound", "InvalidAttachment.NotFound", "InvalidVolumeModification.NotFound":
		return NotFound
	case "IncorrectState", "InvalidInstanceAttributeValue":
		return WrongState
	case "IncorrectModificationState":
		return Modifying
	case "VolumeModificationRateExceeded":
		return ModifiedTooOften
	case "VolumeInUse":
		return InUse
	case "IdempotentParameterMismatch":
		return SpentToken
	case "InvalidParameterValue":
		// No code marks a taken device name.
		if strings.Contains(reply.ErrorMessage(), "already in use") {
			return NameTaken
		}
	}
	if resp, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && resp.HTTPStatusCode() >= 500 {
		return NoAnswer
	}
	return Refused
}
