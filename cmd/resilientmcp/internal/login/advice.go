package login

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/resilientmcp/resilientmcp/cmd/resilientmcp/internal/urls"
	"github.com/resilientmcp/resilientmcp/internal/redact"
)

// This file words the commands that errors tell the user to run.

const headerRefused = "It refused the Authorization header that was given. Give a valid one, or leave it out and log in. "

// AdviceAfter401 is Advice, for a request that no [Transport] has seen.
func (o Options) AdviceAfter401() string {
	if o.Header.Get("Authorization") != "" {
		return headerRefused + o.Advice()
	}
	return o.Advice()
}

// Advice returns the sentences that tell the user to log in with o. They hold no secret.
func (o Options) Advice() string {
	advice := "Run `" + o.loginCommand() + "` to log in."
	if o.Server.RawQuery != "" {
		advice += " Put the URL's query back, which is left out here: a login is for one query."
	}
	if len(redact.PathKeys(o.Server)) > 0 {
		advice += " Put back the part of its path that " + urls.Omitted + " stands for, which may be a secret."
	}
	if o.ClientSecret != "" {
		advice += " Give it the client's secret in $" + SecretVariable + "."
	}
	if o.HeaderCommand != "" || len(o.Header) > len(o.Header["Authorization"]) {
		advice += " Add any other headers that the server needs."
	}
	// A host may start the command with another environment than the user's shell has.
	dir, err := storeDirectory()
	if err != nil {
		return advice + " But " + err.Error() + "."
	}
	return advice + " Logins are looked for in " + dir + "."
}

func (o Options) loginCommand() string {
	c := o.command("login")
	c.add("--client-id", o.ClientID)
	c.add("--client-key", o.ClientKey)
	c.addIf("--client-credentials", o.ClientCredentials)
	c.addIf("--device", o.Device)
	c.add("--issuer", o.Issuer)
	c.add("--scope", o.Scopes...)
	c.add("--redirect-url", o.RedirectURL)
	if o.CallbackPort != 0 {
		c.add("--callback-port", strconv.Itoa(int(o.CallbackPort)))
	}
	c.add("--authorize-param", o.AuthorizeParams...)
	c.addIf("--assume-pkce", o.AssumePKCE)
	c.addIf("--no-resource", o.NoResource)
	c.addIf("--private-network", o.PrivateNetwork)
	return append(c, o.ConnectionFlags...).String()
}

func (o Options) logoutCommand() string {
	c := o.command("logout")
	if o.Server.RawQuery != "" {
		c[2] += "?QUERY"
	}
	return c.String()
}

// command returns the subcommand, with what says which login it is about.
func (o Options) command(subcommand string) commandLine {
	c := commandLine{"resilientmcp", subcommand, urls.Shown(o.Server)}
	c.add("--account", o.Account)
	c.add("--resource", urls.WithoutKeysOf(o.Server, o.Resource))
	return c
}

type commandLine []string

// add adds flag once for each value that is not empty.
func (c *commandLine) add(flag string, values ...string) {
	for _, value := range values {
		if value != "" {
			*c = append(*c, flag, value)
		}
	}
}

func (c *commandLine) addIf(flag string, set bool) {
	if set {
		*c = append(*c, flag)
	}
}

var plainArgument = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// String quotes the arguments as a POSIX shell wants them.
func (c commandLine) String() string {
	words := make([]string, len(c))
	for i, word := range c {
		if !plainArgument.MatchString(word) {
			word = "'" + strings.ReplaceAll(printable(word), "'", `'\''`) + "'"
		}
		words[i] = word
	}
	return strings.Join(words, " ")
}

// printable returns text, in quotes and escaped if it could steer a terminal.
func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) || r == unicode.ReplacementChar }) {
		return strconv.Quote(text)
	}
	return text
}
