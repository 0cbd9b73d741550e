// Package ebs is one instance's view of EBS and of its own metadata, with EC2's quirks kept inside.
package ebs

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
)

// callTimeout ends a call that hangs. The SDK sets no limit of its own.
const callTimeout = 15 * time.Second

// Client calls EC2 for the instance that it runs on. It never retries: after a lost reply only the
// caller knows whether a call is safe to repeat.
type Client struct {
	ec2     actions
	imds    *imds.Client
	config  aws.Config
	observe func(action string, failure Kind)

	instance   atomic.Pointer[Instance]
	hibernates atomic.Pointer[bool]
	limits     atomic.Pointer[typeLimits]
}

// New makes no call. observe is told of every EC2 call, with an empty failure if it worked.
func New(cfg aws.Config, observe func(action string, failure Kind)) *Client {
	return &Client{
		ec2:     newActions(cfg),
		imds:    imds.NewFromConfig(cfg, func(o *imds.Options) { o.Retryer, o.EnableFallback = aws.NopRetryer{}, aws.FalseTernary }),
		config:  cfg,
		observe: observe,
	}
}

// call runs one EC2 action in the instance's own region.
func call[In, Out any](ctx context.Context, c *Client, action string,
	do func(context.Context, *In, ...func(*ec2.Options)) (*Out, error), input func(Instance) *In,
) (*Out, error) {
	self, err := c.Instance(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// Asked for first, so that a request that was never sent is not mistaken for one whose reply was lost.
	if _, err := c.config.Credentials.Retrieve(ctx); err != nil {
		return nil, &Error{action, NoCredentials, err}
	}
	out, err := do(ctx, input(self), func(o *ec2.Options) { o.Region = self.Region })
	if err == nil {
		c.observe(action, "")
		return out, nil
	}
	kind := classify(err)
	c.observe(action, kind)
	if cache, ok := c.config.Credentials.(*aws.CredentialsCache); ok && kind == NoCredentials {
		cache.Invalidate()
	}
	return nil, &Error{action, kind, err}
}

// eachPage follows an action's tokens to the end, since an empty page may not be the last.
func eachPage(action string, read func(token *string) (next *string, err error)) (err error) {
	var token *string
	for range maxPages {
		if token, err = read(token); err != nil || aws.ToString(token) == "" {
			return err
		}
	}
	return &Error{action, NoAnswer, errors.New("the pages do not end")}
}

func optional[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}
