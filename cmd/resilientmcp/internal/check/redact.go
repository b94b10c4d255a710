package check

import (
	"fmt"
	"net/url"
	"strings"
	"unicode"
)

const (
	minSecretSize = 8 // a shorter string occurs in any text
	maxQuoted     = 300
)

// clean makes a server's words fit for the report: one short line, with no
// control character and nothing that the request held in confidence.
func (c *checker) clean(text string) string {
	secrets := append(c.tap.sessions(), c.secrets...)
	for _, secret := range secrets {
		if len(secret) >= minSecretSize {
			text = strings.ReplaceAll(text, secret, "[redacted]")
		}
	}
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	return fmt.Sprintf("%.*s", maxQuoted, strings.Join(words, " "))
}

// userSecrets returns what may be secret in the URL's query and the user's headers.
func userSecrets(o Options) []string {
	secrets := []string{o.URL.RawQuery}
	for _, values := range o.URL.Query() {
		for _, value := range values {
			secrets = append(secrets, value, url.QueryEscape(value))
		}
	}
	for _, values := range o.Header {
		for _, value := range values {
			secrets = append(secrets, strings.FieldsFunc(value, func(r rune) bool { return r == ' ' || r == ';' || r == '=' })...)
		}
	}
	return secrets
}

// publicURL returns u without its query and userinfo.
func publicURL(u *url.URL) string {
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}).String()
}
