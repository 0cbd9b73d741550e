package api

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// StripBOM drops a byte-order mark, and converts text that it marks as UTF-16 to UTF-8.
func StripBOM(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// ReadText reads up to limit bytes of a file's text, however an editor saved it.
func ReadText(path string, limit int64) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(StripBOM(f), limit))
	return string(text), err
}

// ReadToken reads a file that holds one token.
func ReadToken(path string) (string, error) {
	text, err := ReadText(path, 4096)
	if words := strings.Fields(text); err == nil && len(words) == 1 {
		return words[0], nil
	}
	return "", cmp.Or(err, fmt.Errorf("%s must hold one token and nothing else", path))
}

// TLSConfig trusts only the authorities in caFile, or the system's if that is empty.
func TLSConfig(caFile string) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if caFile == "" {
		return config, nil
	}
	pem, err := ReadText(caFile, 16*MiB)
	if err != nil {
		return nil, err
	}
	if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(pem)) {
		return nil, fmt.Errorf("%s holds no certificate in PEM form", caFile)
	}
	return config, nil
}

// NewHTTPClient follows no redirect. One could take credentials elsewhere, or turn a POST into a GET of a login page,
// whose 200 would pass for success.
func NewHTTPClient(config *tls.Config) *http.Client {
	return &http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, IdleConnTimeout: time.Minute},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}
