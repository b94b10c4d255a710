package upstream

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
)

var (
	variable  = regexp.MustCompile(`\$\{[A-Za-z_][A-Za-z0-9_]*\}`)
	otherForm = regexp.MustCompile(`\$\{\w+:[^}]*\}`) // an editor's ${env:VAR}, or a shell's ${VAR:-default}
)

// expand replaces each ${VAR} in text by what use makes of its value. Unlike os.Expand it
// leaves a bare $, which a password may hold.
func expand(text string, use func(value string) string) (string, error) {
	if otherForm.MatchString(text) {
		return "", errors.New("only the form ${VAR} is expanded, with no colon")
	}
	var err error
	expanded := variable.ReplaceAllStringFunc(text, func(reference string) string {
		name := strings.Trim(reference, "${}")
		value := strings.TrimSpace(os.Getenv(name))
		if value == "" {
			err = fmt.Errorf("the environment variable %s is empty or not set", name)
		}
		return use(value)
	})
	return expanded, err
}
