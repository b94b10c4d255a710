package check

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/resilientmcp/resilientmcp/internal/redact"
)

const maxQuoted = 300

// clean makes a server's words fit for the report: one short line, with no
// control character and nothing that the request held in confidence.
func (c *checker) clean(text string) string {
	secrets := slices.Concat(c.secrets, c.tap.sessions())
	if printer, ok := c.Authorized.(interface{ Secrets() []string }); ok {
		secrets = secrets.WithValues(printer.Secrets()...)
	}
	text = secrets.Redact(redact.URLs(text))
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	return fmt.Sprintf("%.*s", maxQuoted, strings.Join(words, " "))
}
