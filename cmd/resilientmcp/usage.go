package main

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// This file words the mistakes in a call. Hosts show and keep such an error,
// and an argument may hold a secret, so no message quotes more of one than a name.

const commandNames = "stdio, proxy, login, logout, logins or check"

var (
	plainWord = regexp.MustCompile(`^[\w-]*$`)

	// These find the harmless start of the flag parser's messages that quote a whole argument.
	unknownFlag      = regexp.MustCompile(`^(?:unknown flag|bad flag syntax): [\w-]*`)
	unknownShorthand = regexp.MustCompile(`^unknown shorthand flag: '.+?'`)
)

// wantedValues describes the values of flags, by the parser's name for their type.
var wantedValues = map[string]string{
	"duration": "a duration with a unit, such as 30s or 2m",
	"int":      "a whole number",
	"uint16":   "a port",
	"bool":     "true, false or no value",
}

// A usageError is a mistake in how the command was called.
type usageError struct{ error }

func usageErrorf(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}

func refuseFlag(cmd *cobra.Command, err error) error {
	text := err.Error()
	start, shorthand := unknownFlag.FindString(text), unknownShorthand.FindString(text)
	name := strings.TrimPrefix(start, "unknown flag: ")
	var invalid *pflag.InvalidValueError
	switch {
	case errors.As(err, &invalid):
		flag := invalid.GetFlag()
		return usageErrorf("invalid argument for --%s: want %s", flag.Name, cmp.Or(wantedValues[flag.Value.Type()], "another value"))
	case refusedFlags[name] != "":
		return usageErrorf("%s is a flag of mcp-remote's: %s", name, refusedFlags[name])
	case npxArgument.MatchString(name), strings.HasSuffix(text, "'y' in -y"):
		return usageErrorf(npxAdvice)
	case !cmd.HasParent() && (start != "" || shorthand != ""):
		return usageErrorf("%s; flags go after the subcommand", cmp.Or(start, shorthand))
	case shorthand != "":
		return usageErrorf("%s; a flag's long name has two dashes", shorthand)
	case start == "":
		return usageError{err}
	case strings.HasPrefix(text, start+" "):
		return usageErrorf("%s with more after a space; a flag and its value are two arguments", start)
	}
	return usageErrorf("%s", start)
}

func refuseUnknownCommand(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		return usageErrorf("missing command: %s", commandNames)
	}
	name := args[0]
	if npxArgument.MatchString(name) {
		return usageErrorf(npxAdvice)
	}
	if !plainWord.MatchString(name) {
		return usageErrorf("unknown command: the first argument must be just one of %s, or a URL that starts with https://", commandNames)
	}
	near := root.SuggestionsFor(name)
	if len(near) > 0 {
		return usageErrorf("unknown command %q; did you mean %q?", name, near[0])
	}
	return usageErrorf("unknown command %q: want %s", name, commandNames)
}

// oneURL does not quote the arguments: a header that lacks its quotes leaves its secret among them.
func oneURL(_ *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
		return usageErrorf("missing the server's URL")
	case isCallbackPort(args):
		return usageErrorf("a port after the URL is mcp-remote's form: use --callback-port PORT")
	case len(args) > 1:
		return usageErrorf("want one URL, but got %d arguments; put quotes around a value that has spaces", len(args))
	}
	return nil
}

func noArguments(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return usageErrorf("%s takes no arguments", cmd.Name())
	}
	return nil
}
