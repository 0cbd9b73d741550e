package ebs

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
)

// LoadConfig reads the SDK's usual configuration, but never sends a request for instance metadata through a proxy.
// The SDK would, and a proxy that runs on EC2 answers with its own identity and role.
func LoadConfig(ctx context.Context, options ...func(*config.LoadOptions) error) (aws.Config, error) {
	client := awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) {
		t.Proxy = func(r *http.Request) (*url.URL, error) {
			// The address of instance metadata can be configured. Its paths cannot, and no AWS API that we call shares them.
			if strings.HasPrefix(r.URL.Path, "/latest/") {
				return nil, nil
			}
			return http.ProxyFromEnvironment(r)
		}
	})
	cfg, err := config.LoadDefaultConfig(ctx, append(options, config.WithHTTPClient(client))...)
	if err != nil {
		return cfg, fmt.Errorf("read the AWS configuration: %w", err)
	}
	return cfg, nil
}

// LoadNodeConfig is LoadConfig without ~/.aws, unless the environment names a profile or a file. Keys that
// someone left there for the AWS CLI would otherwise take the place of the instance's role.
func LoadNodeConfig(ctx context.Context) (aws.Config, error) {
	return LoadConfig(ctx, func(o *config.LoadOptions) error {
		if os.Getenv("AWS_PROFILE") != "" {
			return nil
		}
		if os.Getenv("AWS_CONFIG_FILE") == "" {
			o.SharedConfigFiles = []string{}
		}
		if os.Getenv("AWS_SHARED_CREDENTIALS_FILE") == "" {
			o.SharedCredentialsFiles = []string{}
		}
		return nil
	})
}

// CredentialSource says, for people, where the credentials in use come from. It holds no part of them.
func (c *Client) CredentialSource(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	found, err := c.config.Credentials.Retrieve(ctx)
	if err != nil {
		return "", &Error{"credentials", NoCredentials, err}
	}
	source := "from the SDK's " + found.Source
	if file, ok := strings.CutPrefix(found.Source, "SharedConfigCredentials: "); ok {
		source = "keys from " + file
	}
	switch found.Source {
	case ec2rolecreds.ProviderName:
		return "the instance's role", nil
	case config.CredentialsSourceName:
		source = "keys from AWS_ACCESS_KEY_ID"
	}
	return source + ", in place of the instance's role", nil
}
