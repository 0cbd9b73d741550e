package ebs

import (
	"context"
	"io"

	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// ProveIdentity gives what somebody else needs to check who this instance is: a presigned sts:GetCallerIdentity, whose
// signature covers the headers, and the identity document as AWS signed it. It calls only instance metadata.
func (c *Client) ProveIdentity(ctx context.Context, headers map[string]string) (request, document string, err error) {
	self, err := c.Instance(ctx)
	if err != nil {
		return "", "", err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	out, err := c.imds.GetDynamicData(ctx, &imds.GetDynamicDataInput{Path: "instance-identity/rsa2048"})
	if err != nil {
		return "", "", &Error{metadataAction, NoMetadata, err}
	}
	defer out.Content.Close()
	signed, err := io.ReadAll(out.Content)
	if err != nil {
		return "", "", &Error{metadataAction, NoMetadata, err}
	}
	if _, err := c.config.Credentials.Retrieve(ctx); err != nil {
		return "", "", &Error{"credentials", NoCredentials, err}
	}
	presigned, err := sts.NewPresignClient(sts.NewFromConfig(c.config, func(o *sts.Options) {
		o.Region = self.Region
		// A presigned URL must have this, though STS goes by 15 minutes whatever it says. The signer moves it to the query.
		o.APIOptions = append(o.APIOptions, smithyhttp.SetHeaderValue("X-Amz-Expires", "300"))
		for name, value := range headers {
			o.APIOptions = append(o.APIOptions, smithyhttp.SetHeaderValue(name, value))
		}
	})).PresignGetCallerIdentity(ctx, nil)
	if err != nil {
		return "", "", &Error{"GetCallerIdentity", Refused, err}
	}
	return presigned.URL, string(signed), nil
}
